//! A container mounts the driver's volume at another path than the driver does.

use crate::{in_namespaces, run};
use support::abi::{connected_sink, recorder, source};
use support::*;

/// Gives this thread, and those that it starts, the volume of `site` at another path only. Gives a handle's config.
fn enter_container(site: &Site) -> Value {
    // SAFETY: only this thread's view of the mounts changes.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNS) }, 0);
    let (directory, inside) = (site.directory(), site.file("volume"));
    let volume = directory.parent().unwrap().display();
    std::fs::create_dir(&inside).unwrap();
    run(&format!("mount --bind {volume} {}", inside.display()));
    run(&format!("mount -t tmpfs tmpfs {volume}"));
    with(&site.external(), json!({"aeronDirectoryName": inside.join("driver")}))
}

fn in_container(site: &Site, test: impl FnOnce(&Value) + Send) {
    std::thread::scope(|scope| _ = scope.spawn(|| test(&enter_container(site))));
}

fn live_handles_work(config: &Value) {
    for channel in ["aeron:ipc", &udp()] {
        let stream = with(config, json!({"channel": channel}));
        let (mut source, mut sink) = (source(&stream), connected_sink(&stream));
        sink.send(0..100);
        let seen = read_messages(&mut source, 100);
        assert_numbers(&seen, 0..100);
        assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_JOINED]);
        poll(&mut source, 0).unwrap();
        assert_eq!(sink.close(), Ok(()));
    }
}

#[test]
fn live_handles_use_the_c_driver_at_their_own_path() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _driver = site.c_driver(json!({}));
        in_container(&site, live_handles_work);
    });
}

#[test]
fn every_mode_uses_the_java_driver_and_its_archive_at_its_own_path() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _archive = site.archive(&[]);
        in_container(&site, |config| {
            let stream = with(config, json!({"streamId": 2002}));
            let mut sink = recorder(&stream);
            sink.send_and_flush(0..100);
            assert_numbers(&read_to(&mut source(&archived(&stream, json!({}))), ACONN_EVENT_REPLAY_ENDED), 0..100);
            let mut source = source(&catching_up(&stream, json!({})));
            let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
            sink.send_and_flush(100..200);
            read_through(&mut source, &mut seen, 199);
            assert_numbers(&seen, 0..200);
            live_handles_work(config);
        });
    });
}
