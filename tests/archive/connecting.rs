//! The ways to reach an Archive, and those that cannot work.

use crate::fixture::*;
use aconn_shm::Cnc;

/// Records, replays and catches up, with `reading` added for the sources.
#[track_caller]
fn round_trip(stream: &Value, reading: Value) {
    let mut sink = recorder(stream);
    send_recorded(&mut sink, 0..1500);
    assert_numbers(&replay(stream, reading.clone()), 0..1500);
    let mut source = source(&catching_up(stream, reading));
    let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    send(&mut sink, 1500..1600);
    read_through(&mut source, &mut seen, 1599);
    assert_numbers(&seen, 0..1600);
    sink.close().unwrap();
}

fn every_transport(mut stream: impl FnMut(&str) -> Value, udp_control: &Value) {
    let fixed_port = with(udp_control, json!({"controlResponseChannel": udp()}));
    let cases = [
        (SMALL_IPC, &json!({}), "aeron:ipc"),
        (SMALL_IPC, udp_control, ANY_PORT),
        (SMALL_IPC, &fixed_port, "aeron:ipc"),
        (&small_udp(), &json!({}), &udp()),
        (&small_udp(), udp_control, "aeron:ipc"),
    ];
    for (channel, archive, replay_channel) in cases {
        round_trip(&with(&stream(channel), json!({"archive": archive})), json!({"replayChannel": replay_channel}));
    }
}

#[test]
fn every_transport_works_on_the_java_driver() {
    every_transport(stream, &udp_control());
}

#[test]
fn every_transport_works_attached_to_the_embedded_driver() {
    let (site, control) = (Site::new(), endpoint());
    let _driver = source(&site.embedded());
    let _archive = site.archive(&["--attach", "--udp", &control]);
    let mut ids = 2000..;
    every_transport(
        |channel| with(&site.embedded(), json!({"channel": channel, "streamId": ids.next()})),
        &json!({"controlRequestChannel": format!("aeron:udp?endpoint={control}"), "controlResponseChannel": ANY_PORT}),
    );
}

#[test]
fn an_archive_on_another_driver_records_a_multi_destination_stream() {
    let site = Site::new();
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|fc=min|term-length=256k", endpoint());
    let here = with(&site.embedded(), json!({"archive": udp_control()}));
    let remote = with(&stream(&channel), here);
    let _driver = source(&site.embedded());
    round_trip(&remote, json!({"replayChannel": ANY_PORT}));

    assert_mentions(
        &refusal(&archived(&remote, json!({})), Status::InvalidConfig),
        &["another media driver", "replayChannel"],
    );
    for channel in ["aeron:ipc", &udp()] {
        let error = try_sink(&with(&remote, json!({"record": true, "channel": channel}))).err();
        assert_mentions(&expect_error(error, Status::InvalidConfig), &["another media driver", "control-mode=dynamic"]);
    }
}

#[test]
fn a_missing_archive_is_named() {
    let site = Site::new();
    let config = with(&site.embedded(), json!({"archive": {"timeoutMillis": 300}}));
    let of_sink = expect_error(try_sink(&with(&config, json!({"record": true}))).err(), Status::ArchiveFailed);
    for error in [of_sink, refusal(&archived(&config, json!({})), Status::ArchiveFailed)] {
        assert_mentions(&error, &["no Archive answered on aeron:ipc stream 10", "300 ms"]);
    }
}

#[test]
fn credentials_are_checked_and_never_shown() {
    let site = Site::new();
    let _archive =
        site.archive(&["-Daeron.archive.authenticator.supplier=io.aeron.samples.archive.SampleAuthenticatorSupplier"]);
    let login = |archive: Value| with(&site.external(), json!({"channel": SMALL_IPC, "archive": archive}));
    let plain = login(json!({"credentials": "admin:admin"}));
    round_trip(&plain, json!({}));
    let challenged = login(json!({"credentials": "admin:adminC", "challengeResponse": "admin:CSadmin"}));
    round_trip(&with(&challenged, json!({"streamId": 1002})), json!({}));

    let mut shown = Vec::new();
    let wrong = [
        json!({}),
        json!({"credentials": "admin:hunter2"}),
        json!({"credentials": "admin:adminC"}),
        json!({"credentials": "admin:adminC", "challengeResponse": "admin:hunter2"}),
    ];
    for config in wrong.map(login) {
        shown.push(refusal(&archived(&config, json!({})), Status::ArchiveFailed));
        shown.push(expect_error(try_sink(&with(&config, json!({"record": true}))).err(), Status::ArchiveFailed));
    }
    shown.iter().for_each(|error| assert_mentions(error, &["rejected", "archive.credentials"]));
    let mistyped = [
        json!({"credential": "admin:hunter2"}),
        json!({"credentials": ["admin:hunter2"]}),
        json!({"credentials": {"password": "admin:hunter2"}}),
        json!({"credentials": "admin:hunter2".repeat(1000)}),
    ];
    shown.extend(mistyped.map(|archive| refusal(&archived(&login(archive), json!({})), Status::InvalidConfig)));

    let _open = (recorder(&challenged), source(&archived(&plain, json!({}))));
    shown.extend(Cnc::open(&site.directory()).unwrap().counters().map(|counter| counter.label()));
    shown.extend(logged(""));
    assert_eq!(shown.iter().find(|text| text.contains("admin:") || text.contains("hunter2")), None);
}

#[test]
fn the_request_stream_is_refused_for_every_handle() {
    let defaults = with(&stream("aeron:ipc"), json!({"streamId": 10}));
    for defaults in [&defaults, &with(&defaults, json!({"archive": udp_control()}))] {
        let of_sink = expect_error(try_sink(&with(defaults, json!({"record": true}))).err(), Status::InvalidConfig);
        let of_sources = [archived, catching_up].map(|mode| refusal(&mode(defaults, json!({})), Status::InvalidConfig));
        for error in of_sources.into_iter().chain([of_sink]) {
            assert_mentions(
                &error,
                &["aeron:ipc stream 10", "another streamId", "aeron.archive.local.control.stream.id"],
            );
        }
    }
    let error = expect_error(try_sink(&defaults).err(), Status::InvalidConfig);
    assert_mentions(&error, &["takes its requests", "another streamId"]);
}

#[test]
fn stream_10_works_once_the_request_stream_is_moved() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.local.control.stream.id=11"]);
    round_trip(&with(&site.external(), json!({"streamId": 10, "archive": {"controlRequestStreamId": 11}})), json!({}));
}

#[test]
fn data_can_use_the_stream_on_which_other_clients_take_answers() {
    round_trip(&with(&stream(SMALL_IPC), json!({"streamId": 20})), json!({}));
}
