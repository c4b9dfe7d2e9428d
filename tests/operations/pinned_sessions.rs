//! A publisher that pins its session id is killed and starts again, while a remote Archive still records its last life.

use crate::fixture::*;
use support::streams::crash;

/// Gives the stream, once its first life has had 100 messages recorded and has been killed.
fn kill_first_life(archive: &RemoteArchive, site: &Site, pins: &str) -> Value {
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|session-id=7{pins}", endpoint());
    let stream = with(&site.external(), json!({"channel": channel, "archive": archive.control(), "reconnect": false}));
    let driver = site.c_driver(json!({}));
    let mut first = recorder(&stream);
    first.send_and_flush(0..100);
    crash(site, driver);
    stream
}

#[test]
fn the_new_life_is_recorded() {
    let (archive, site) = (RemoteArchive::new(), Site::new());
    let stream = kill_first_life(&archive, &site, "");
    let _driver = site.c_driver(json!({}));
    let patient = json!({"archive": {"timeoutMillis": PATIENCE.as_millis() as u64}});
    let mut second = recorder(&with(&stream, patient));
    second.send_and_flush(100..110);
    assert_eq!(second.close(), Ok(()));
    let all = json!({"recordings": "ALL", "replayChannel": ANY_PORT});
    assert_numbers(&read_to(&mut source(&archived(&stream, all)), ACONN_EVENT_REPLAY_ENDED), 0..110);
}

#[test]
fn a_new_life_that_the_archive_takes_for_the_old_is_refused() {
    let (archive, site) = (RemoteArchive::new(), Site::new());
    let stream = kill_first_life(&archive, &site, "|init-term-id=5|term-id=5|term-offset=0|term-length=64k");
    let _driver = site.c_driver(json!({}));
    let refused = try_sink(&with(&stream, json!({"record": true, "archive": {"timeoutMillis": 4000}}))).err().unwrap();
    assert_eq!(refused.status, Status::ArchiveFailed);
    assert_mentions(&refused.message, &["recording 0", "another publisher", "session-id"]);
}

#[test]
fn a_producer_goes_on_from_its_last_value() {
    let (archive, site) = (RemoteArchive::new(), Site::new());
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|session-id=7", endpoint());
    let patient = with(&archive.control(), json!({"timeoutMillis": PATIENCE.as_millis() as u64}));
    let stream = with(&site.external(), json!({"channel": channel, "archive": patient, "reconnect": false}));
    for (resume, values) in [(None, 0..100), (Some(99), 100..110), (Some(109), 110..120)] {
        let driver = site.c_driver(json!({}));
        let mut life = support::sink(&with(&stream, json!({"record": true, "producerId": "pinned"})));
        assert_eq!(life.resume_value(), resume);
        values.for_each(|value| _ = life.offer_value(&numbered(value, 8), value as i64).unwrap());
        assert_eq!(life.flush(PATIENCE), Ok(()));
        crash(&site, driver);
    }
    let _driver = site.c_driver(json!({}));
    let all = json!({"recordings": "ALL", "replayChannel": ANY_PORT});
    assert_numbers(&read_messages(&mut source(&archived(&stream, all)), 120), 0..120);
}
