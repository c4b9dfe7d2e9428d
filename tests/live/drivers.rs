//! The embedded driver's sharing and manners, and a driver's refusals.

use aconn_base::error::Error;
use aconn_base::ids::RingPosition;
use aconn_shm::Cnc;
use std::fs;
use support::*;

fn refusal(config: &Value) -> Error {
    try_source(config).err().expect("it should be refused")
}

#[test]
fn handles_with_no_directory_share_a_private_driver() {
    let config = json!({"launchEmbeddedDriver": true});
    let first = source(&config);
    let (mut second, mut sink) = (source(&config), connected_sink(&config));
    drop(first);
    send(&mut sink, 0..10);
    assert_numbers(&read_messages(&mut second, 10), 0..10);
    drop(second);
    assert_eq!(sink.close(), Ok(()));
}

#[test]
fn a_named_driver_is_shared_however_spelt_and_goes_with_its_last_handle() {
    let site = Site::new();
    let mut source = source(&with(&site.embedded(), json!({"driver": {"mtuLength": 4096}})));
    let respelt = with(&site.embedded(), json!({"aeronDirectoryName": format!("{}/./", site.directory().display())}));
    let error = refusal(&with(&respelt, json!({"driver": {"mtuLength": 8192}})));
    assert_eq!(error.status, Status::InvalidConfig);
    assert_mentions(&error.message, &["driver.mtuLength", "8192", "4096"]);
    let mut sink = connected_sink(&respelt);
    send(&mut sink, 0..1);
    assert_numbers(&read_messages(&mut source, 1), 0..1);
    drop(source);
    assert!(site.directory().join("cnc.dat").exists());
    sink.close().unwrap();
    assert!(!site.directory().exists());
}

#[test]
fn a_directory_with_other_files_is_refused_and_untouched() {
    for file in ["notes.txt", ".hidden", "images/cat.png", "publications/deep/1.logbuffer"] {
        let site = Site::new();
        let path = site.directory().join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, "mine")).unwrap();
        let error = refusal(&site.embedded());
        assert_eq!((error.status, fs::read_to_string(&path).unwrap().as_str()), (Status::DriverRefused, "mine"));
        assert_mentions(&error.message, &[file.split('/').next().unwrap(), "aeronDirectoryName"]);
    }
}

#[test]
fn an_external_driver_works_and_its_directory_is_refused_to_an_embedded_one() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let mut source = source(&site.external());
    assert_mentions(&refusal(&site.embedded()).message, &["a live driver", "launchEmbeddedDriver"]);
    let mut sink = connected_sink(&site.external());
    send(&mut sink, 0..100);
    assert_numbers(&read_messages(&mut source, 100), 0..100);
    drop(source);
    assert_eq!(sink.close(), Ok(()));
}

#[test]
fn a_missing_driver_is_named_with_the_fix() {
    let site = Site::new();
    let error = refusal(&with(&site.external(), json!({"driverTimeoutMillis": 50})));
    assert_eq!(error.status, Status::DriverLost);
    assert_mentions(&error.message, &[site.directory().to_str().unwrap(), "launchEmbeddedDriver"]);
}

#[test]
fn what_either_driver_refuses_is_explained() {
    let (embedded, java) = (Site::new(), Site::new());
    let _driver = java.java_driver(&[]);
    let taken = std::net::UdpSocket::bind(endpoint()).unwrap();
    let busy = format!("aeron:udp?endpoint={}", taken.local_addr().unwrap());
    for config in [embedded.embedded(), java.external()] {
        let error = refusal(&with(&config, json!({"channel": busy})));
        assert_eq!(error.status, Status::DriverRefused, "{error}");
        assert_mentions(&error.message, &[&busy, "already in use", "choose another"]);
        for channel in ["aeron:ipc?term-length=1000", "aeron:udp?endpoint=127.0.0.1"] {
            let error = try_sink(&with(&config, json!({"channel": channel}))).err().unwrap();
            assert_eq!(error.status, Status::DriverRefused, "{error}");
            assert_mentions(&error.message, &[channel]);
        }
    }
}

#[test]
fn a_port_can_be_used_again_at_once() {
    let site = Site::new();
    let (_keeper, config) = (source(&site.embedded()), with(&site.embedded(), json!({"channel": udp()})));
    for _ in 0..20 {
        assert_eq!(
            (try_source(&config).err().map(|error| error.message), try_sink(&config).err().map(|error| error.message)),
            (None, None)
        );
    }
}

#[test]
fn a_program_that_the_host_starts_does_not_hold_its_ports() {
    let site = Site::new();
    let configs = [udp(), format!("aeron:udp?control={}|control-mode=dynamic", endpoint())];
    let [listening, sending] = configs.map(|channel| with(&site.embedded(), json!({"channel": channel})));
    let handles = (source(&listening), sink(&sending));
    let _child = Process::spawn(std::process::Command::new("cat").stdin(std::process::Stdio::piped()));
    drop(handles);
    let errors = [try_source(&listening).err(), try_sink(&sending).err()];
    assert_eq!(errors.map(|error| error.map(|error| error.message)), [None, None]);
}

#[test]
fn either_driver_shows_that_it_has_responded() {
    for is_java in [false, true] {
        let site = Site::new();
        let _driver = if is_java { site.java_driver(&[]) } else { site.c_driver(json!({})) };
        let cnc = Cnc::open(&site.directory()).unwrap();
        assert_eq!(cnc.response_position(), RingPosition(0));
        let _source = source(&site.external());
        assert!(cnc.response_position() > RingPosition(0));
    }
}
