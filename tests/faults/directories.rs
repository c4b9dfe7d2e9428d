//! Drivers' directories that are stale, damaged, in use, or not a driver's at all.

use std::fs;
use std::path::PathBuf;
use support::isolation::{rerun, role};
use support::streams::*;
use support::*;

#[test]
fn an_embedded_driver_takes_over_from_one_just_killed() {
    let site = Site::new();
    drop(site.c_driver(json!({})));
    let (mut source, mut sink) = pair(&with(&site.embedded(), json!({"driverTimeoutMillis": 3000})));
    assert_carries(&mut sink, &mut source, 0..10);
}

#[test]
fn an_embedded_driver_leaves_a_live_one_alone() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&site.external());
    let error = try_sink(&site.embedded()).err().unwrap();
    assert_eq!(error.status, Status::DriverRefused);
    assert_mentions(&error.message, &["live driver", &driver.0.id().to_string()]);
    assert_eq!(notices(&assert_carries(&mut sink, &mut source, 0..10)), [0; 0]);
}

#[test]
fn an_embedded_driver_leaves_other_files_alone() {
    for name in ["notes.txt", "images/holiday.png"] {
        let site = Site::new();
        let file = site.directory().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "precious").unwrap();
        let error = try_sink(&site.embedded()).err().unwrap();
        assert_eq!(error.status, Status::DriverRefused);
        assert_mentions(&error.message, &[name]);
        assert_eq!(fs::read_to_string(file).unwrap(), "precious");
    }
}

#[test]
fn a_truncated_cnc_file_is_an_error_and_an_embedded_driver_replaces_it() {
    let site = Site::new();
    drop(site.c_driver(json!({})));
    let file = fs::File::options().write(true).open(site.directory().join("cnc.dat")).unwrap();
    for length in [1 << 20, 4096, 100, 0] {
        file.set_len(length).unwrap();
        let error = try_source(&with(&site.external(), json!({"driverTimeoutMillis": 100}))).err().unwrap();
        assert_eq!(error.status, Status::DriverLost);
        assert_mentions(&error.message, &["incomplete", site.directory().to_str().unwrap()]);
    }
    let (mut source, mut sink) = pair(&site.embedded());
    assert_carries(&mut sink, &mut source, 0..10);
}

#[test]
fn an_embedded_driver_whose_files_are_deleted_is_started_again() {
    let site = Site::new();
    let (mut source, mut sink) = pair(&site.embedded());
    let _finished = self::source(&with(&site.embedded(), json!({"reconnect": false, "streamId": 5})));
    fs::rename(site.directory(), site.directory().with_file_name("gone")).unwrap();
    read_to(&mut source, ACONN_EVENT_RECONNECTED);
    wait_until("the sink to reconnect", || sink.metrics().reconnect_count > 0);
    assert_carries(&mut sink, &mut source, 0..10);
}

fn private_directory_of(host: &Process) -> PathBuf {
    wait_for("a private driver", || {
        let maps = fs::read_to_string(format!("/proc/{}/maps", host.0.id())).unwrap();
        let log = maps.split_whitespace().find(|word| word.ends_with(".logbuffer"))?;
        Some(PathBuf::from(log).ancestors().nth(3)?.to_owned())
    })
}

#[test]
fn the_private_directory_of_a_crashed_host_is_reclaimed() {
    let private = json!({"launchEmbeddedDriver": true});
    if role().is_some() {
        let _sink = sink(&private);
        return std::thread::sleep(3 * PATIENCE);
    }
    let start = || Process::spawn(rerun(&[], &Value::Null).stdout(std::process::Stdio::null()));
    let (crashed, living) = (start(), start());
    let (abandoned, in_use) = (private_directory_of(&crashed), private_directory_of(&living));
    drop(crashed);
    drop(sink(&private));
    wait_until("the directory to go", || !abandoned.exists());
    assert!(in_use.exists());
    drop(living);
    drop(sink(&private));
    wait_until("the directory to go", || !in_use.exists());
}
