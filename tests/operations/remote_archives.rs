//! An Archive that is reached over UDP.

use crate::fixture::*;
use crate::holes::*;

#[test]
fn an_archive_with_the_id_of_the_local_one_is_still_remote() {
    let (near, far, control) = (Site::new(), Site::new(), endpoint());
    let _near = near.archive(&["-Daeron.archive.id=1"]);
    let _far = far.archive(&["-Daeron.archive.id=1", "--udp", &control]);
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|fc=min", endpoint());
    let remote = json!({"channel": channel, "archive": with(&control_at(&control), json!({"timeoutMillis": 8000}))});
    let stream = with(&near.external(), remote);
    let mut sink = recorder(&stream);
    sink.send_and_flush(0..1000);
    assert_eq!([&near, &far].map(|site| Operator::of(&site.external()).recordings().len()), [0, 1]);

    assert_mentions(&refusal(&archived(&stream, json!({})), Status::InvalidConfig), &["replayChannel"]);
    let unicast = try_sink(&with(&stream, json!({"channel": udp(), "record": true}))).err().unwrap();
    assert_eq!(unicast.status, Status::InvalidConfig, "{}", unicast.message);
    for mut reader in Reader::both(&with(&stream, json!({"replayChannel": ANY_PORT})), OnMissing::Fail, 1) {
        reader.assert_whole(0..1000);
    }
}

#[test]
fn the_local_archive_is_local_when_it_is_reached_over_udp() {
    let stream = with(&SHARED.stream(SHORT_IPC), json!({"archive": SHARED.udp_control()}));
    record(&stream, 0..100);
    Reader::both(&stream, OnMissing::Fail, 1).into_iter().for_each(|mut reader| reader.assert_whole(0..100));
}

fn replays_over_a_response_channel(answers_on: impl Fn(&str) -> String) {
    let stream = SHARED.stream(SHORT_IPC);
    record_series::<2>(&stream);
    let response = format!("aeron:udp?control-mode=response|control={}", endpoint());
    let archive = with(&SHARED.udp_control(), json!({"controlResponseChannel": answers_on(&response)}));
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let config =
        with(&stream, json!({"aeronDirectoryName": site.directory(), "archive": archive, "replayChannel": response}));
    for mut reader in Reader::both(&config, OnMissing::Fail, 100) {
        reader.assert_whole(0..2 * PER_RECORDING);
    }
}

#[test]
fn replays_and_answers_can_share_a_response_channel() {
    replays_over_a_response_channel(str::to_owned);
}

#[test]
fn replays_alone_can_use_a_response_channel() {
    replays_over_a_response_channel(|_| ANY_PORT.to_owned());
}
