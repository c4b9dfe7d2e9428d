//! `clusterLog`, on clusters that run a service of their own.

use crate::log_checks::*;
use aconn_base::ids::EpochNanos;
use std::ops::Range;
use support::*;

const SEGMENT: i64 = 1 << 20;
const SHORT_SEGMENTS: &str = "aeron.archive.segment.file.length=1m";

fn log_of(cluster: &Cluster, ids: impl IntoIterator<Item = usize>) -> Value {
    json!({"launchEmbeddedDriver": true, "clusterLog": cluster.consensus_endpoints_of(ids)})
}

/// Sends numbered messages of mixed lengths in a session of their own, and waits until they are committed.
fn commit(cluster: &Cluster, numbers: Range<u64>) -> i64 {
    let mut session = Session::open(&cluster.config());
    for first in numbers.clone().step_by(200) {
        let some = first..numbers.end.min(first + 200);
        some.clone().for_each(|number| _ = session.sink.offer(&numbered(number, mixed_length(number))).unwrap());
        read_messages(&mut session.source, some.count());
    }
    session.id
}

fn await_left(log: &Value, session_id: i64) {
    let has_left = |seen: &Seen| seen.kind == ACONN_EVENT_SESSION_LEFT && i64::from(seen.session_id) == session_id;
    read_until(&mut abi::source(log), has_left);
}

#[test]
fn a_log_is_read_whole_by_token_and_by_time_until_it_is_purged_or_rebuilt() {
    let began = EpochNanos::now().0 / 1_000_000 * 1_000_000;
    let mut cluster = Cluster::single(&[SHORT_SEGMENTS]);
    let log = log_of(&cluster, [0]);
    let first = commit(&cluster, 0..6000);
    await_left(&log, first);
    let second = commit(&cluster, 6000..12_000);
    await_left(&log, second);

    let all = replay(&log, json!({}));
    assert_numbers(&all, 0..12_000);
    let (joined, left) = (ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_SESSION_LEFT);
    assert_eq!(notices(&all), [joined, left, joined, left]);
    let sessions = all.chunk_by(|one, next| one.session_id == next.session_id);
    assert_eq!(
        Vec::from_iter(sessions.map(|it| (i64::from(it[0].session_id), it.len()))),
        [(first, 6002), (second, 6002)]
    );
    assert!(all.is_sorted_by(|one, next| one.position < next.position));
    assert!(all.iter().all(|seen| (began..EpochNanos::now().0).contains(&seen.value) && seen.recording_id == -1));
    assert!(messages(&all).all(|seen| seen.flags == ACONN_FLAG_REPLAYED));

    assert_tokens_resume(&log, &all);
    assert_ranges_select(&log, &all);
    assert_ranges_select(&with(&log, json!({"valuesRise": true})), &all);
    assert_other_keys_work(&log, &all);
    assert_nothing_is_allocated(&log, 9000);
    let (early, late) = (token_after(&log, 10), token_after(&log, all.len() - 10));
    let (host, port) = log["clusterLog"].as_str().unwrap().rsplit_once(':').unwrap();
    let sequencer = json!({"clusterLog": null, "sequencer": format!("{host}:{}", port.parse::<u16>().unwrap() - 1)});
    assert_refused(&log, sequencer, Status::ClusterFailed, &["not one that aconn sequencer runs", "use clusterLog"]);
    assert_refused(
        &json!({"launchEmbeddedDriver": true}),
        json!({"mode": "ARCHIVE", "streamId": 1001, "checkpoint": early}),
        Status::BadCheckpoint,
        &["has neither"],
    );

    // Two sources are without their driver during the purge.
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let attached = with(&with(&log, site.external()), json!({"launchEmbeddedDriver": false}));
    let [mut failing, mut skipping] =
        [false, true].map(|it| abi::source(&archived(&attached, json!({"skipMissing": it}))));
    driver.terminate();

    // What is kept begins in the middle of a term of leadership, so nothing in it names the unit of its times.
    purge(&cluster.members[0].site, 2 * SEGMENT);
    let kept = &all[all.partition_point(|seen| seen.position <= 2 * SEGMENT)..];
    assert!(facts(&replay(&log, json!({}))) == facts(kept));
    assert_eq!(facts(&replay(&log, json!({"checkpoint": late}))), facts(&all[all.len() - 10..]));
    assert_refused(&log, json!({"checkpoint": early}), Status::NoRecording, &["purged", "skipMissing"]);
    assert_refused(&log, json!({"from": began}), Status::NoRecording, &["before the oldest entry", "skipMissing"]);
    for (start, bytes) in [(json!({"checkpoint": early}), 2 * SEGMENT - all[9].position), (json!({"from": began}), -1)]
    {
        let seen = replay(&with(&log, start), json!({"skipMissing": true}));
        assert_eq!((seen[0].kind, seen[0].value), (ACONN_EVENT_GAP, bytes));
        assert!(facts(&seen[1..]) == facts(kept));
    }
    let _driver = site.c_driver(json!({}));
    assert_eq!(read_to_failure(&mut failing).1, Status::NoRecording);
    let before_gap = read_to(&mut skipping, ACONN_EVENT_GAP);
    assert_numbers(&before_gap, 0..numbers(&before_gap).len() as u64);
    assert_eq!(before_gap.last().unwrap().position, 2 * SEGMENT);
    assert!(numbers(&read_to(&mut skipping, ACONN_EVENT_REPLAY_ENDED)) == numbers(kept));
    drop((failing, skipping));
    let last_time = all.last().unwrap().value;
    let passed = replay(&log, json!({"checkpoint": early, "from": last_time}));
    assert_eq!(facts(&passed), facts(all.iter().filter(|seen| seen.value >= last_time)));

    // A source that is live, and asleep on its descriptor, outlasts the cluster but does not take a new one for it.
    let mut live = abi::source(&with(&log, json!({"checkpoint": late})));
    read_asleep_until(&mut live, |seen| seen.kind == ACONN_EVENT_CAUGHT_UP);
    assert_eq!(live.metrics().state, ACONN_STATE_LIVE);
    commit(&cluster, 12_000..12_010);
    let seen = read_asleep_until(&mut live, |seen| seen.kind == left);
    assert_numbers(&seen, 12_000..12_010);
    assert!(seen.iter().all(|seen| seen.flags == 0));
    cluster.wipe(0);
    let cluster = cluster.started();
    let (seen, status) = read_to_failure(&mut live);
    assert_eq!((numbers(&seen), status), (vec![], Status::BadCheckpoint), "{}", live.last_error());
    assert_refused(&log, json!({"checkpoint": early}), Status::BadCheckpoint, &["rebuilt", "this ends at"]);
    // The same messages lie at the same positions, and only their times differ.
    commit(&cluster, 0..100);
    assert_refused(&log, json!({"checkpoint": early}), Status::BadCheckpoint, &["rebuilt", "another entry"]);
}

#[test]
fn the_oldest_aeron_is_read_through_both_authenticators_and_across_restarts() {
    let properties = [
        "aeron.cluster.authenticator.supplier=Echo$Door",
        "aeron.archive.authenticator.supplier=Echo$ArchiveDoor",
        "aeron.cluster.consensus.stream.id=208",
    ];
    let mut cluster = Cluster::of(1, "1.42.0", &properties).started();
    let open = |cluster: &Cluster| Session::open(&with(&cluster.config(), json!({"credentials": "open:sesame"})));
    open(&cluster).assert_echoes(0..100);
    let log = with(&log_of(&cluster, [0]), json!({"consensusStreamId": 208}));
    assert_refused(&log, json!({"clusterCredentials": "open:barley"}), Status::ClusterFailed, &["clusterCredentials"]);
    let challenged = with(&log, json!({"clusterCredentials": "ask:me", "clusterChallengeResponse": "answer:42"}));
    assert_numbers(&replay(&challenged, json!({})), 0..100);

    let log = with(&log, json!({"clusterCredentials": "open:sesame"}));
    let wrong = json!({"archive": {"credentials": "open:barley"}});
    assert_refused(&log, wrong, Status::ArchiveFailed, &["archive.credentials"]);

    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let archive = json!({"credentials": "ask:me", "challengeResponse": "answer:42", "timeoutMillis": 3000});
    let impatient = with(&with(&log, site.external()), json!({"launchEmbeddedDriver": false, "archive": archive}));
    let mut source = wait_for("a source", || abi::try_source(&impatient).ok());
    let mut seen = read_messages(&mut source, 50);
    driver.terminate();
    let _driver = site.c_driver(json!({}));
    seen.extend(read_to(&mut source, ACONN_EVENT_RECONNECTED));

    let mut finishing = wait_for("a source", || abi::try_source(&with(&impatient, json!({"reconnect": false}))).ok());
    cluster.kill(0);
    let silence = ["member 0", "has not answered", "consensus endpoints"];
    assert_refused(&log, json!({"archive": {"timeoutMillis": 300}}), Status::ClusterFailed, &silence);
    assert_eq!(read_to_failure(&mut finishing).1, Status::ClusterFailed);
    seen.extend(read_to(&mut source, ACONN_EVENT_DISCONNECTED));
    assert_eq!(source.metrics().state, ACONN_STATE_RECONNECTING);
    let cluster = cluster.started();
    open(&cluster).assert_echoes(100..200);
    read_through(&mut source, &mut seen, 199);
    assert_numbers(&seen, 0..200);
    assert_no_loss(&seen);
    let changes =
        notices(&seen).into_iter().filter(|kind| [ACONN_EVENT_DISCONNECTED, ACONN_EVENT_RECONNECTED].contains(kind));
    assert!(Vec::from_iter(changes).chunks(2).all(|pair| pair == [ACONN_EVENT_DISCONNECTED, ACONN_EVENT_RECONNECTED]));
}

#[test]
fn a_source_passes_over_an_orphan_and_moves_from_a_member_that_is_killed_or_purged() {
    let properties = [
        "aeron.cluster.log.channel=aeron:udp?term-length=8m",
        "aeron.archive.segment.file.length=8m",
        "aeron.cluster.ingress.channel=aeron:udp",
        "aeron.archive.max.concurrent.replays=4",
    ];
    let mut cluster = Cluster::of(3, AERON_VERSION, &[STEADY_ELECTIONS, &properties].concat()).started();
    let (log, leader) = (log_of(&cluster, 0..3), cluster.await_leader());
    let followers = [(leader + 1) % 3, (leader + 2) % 3];
    let long_ingress = json!({"ingressChannel": "aeron:udp?term-length=8m"});
    let mut session = Session::open(&with(&cluster.config(), long_ingress.clone()));
    session.assert_echoes(0..100);
    let mut source = abi::source(&log);
    let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    wait_until("a follower to be read", || replays(&cluster.members[leader].site) == 0);

    // The followers get only a window of the message. They commit that much once one of them leads.
    let before = operator_of(&cluster.members[leader].site).recorded(LOG_RECORDING);
    followers.iter().for_each(|&id| streams::freeze(cluster.members[id].process.as_ref().unwrap()));
    session.sink.offer(&numbered(999_999, 1_000_000)).unwrap();
    wait_until("the leader to send a part", || sent(&cluster.members[leader].site) > before + 10_000);
    cluster.kill(leader);
    followers.iter().for_each(|&id| cluster.signal(id, libc::SIGCONT));
    drop(session);
    cluster.await_leader();
    commit(&cluster, 100..200);
    read_through(&mut source, &mut seen, 199);
    assert_numbers(&seen, 0..200);
    let after = messages(&seen).nth(100).unwrap().position;
    assert!((before + 10_000..before + 1_000_000).contains(&after), "no orphan lies between {before} and {after}");

    cluster.verify_log(leader);
    cluster.start(leader);
    cluster.await_leader();
    let is_read = |cluster: &Cluster, id: usize| replays(&cluster.members[id].site) > 0;
    let only_follower_read = |cluster: &Cluster| match Vec::from_iter((0..3).filter(|&id| is_read(cluster, id)))[..] {
        [id] if id != cluster.await_leader() => Some(id),
        _ => None,
    };
    let victim = wait_for("a follower to be read again", || only_follower_read(&cluster));
    cluster.kill(victim);
    commit(&cluster, 200..300);
    read_through(&mut source, &mut seen, 299);
    assert_numbers(&seen, 0..300);
    assert_no_loss(&seen);
    assert!(moves(&seen).last().is_some_and(|&last| last != victim));

    // The only follower has no replay to spare.
    let (token, leader) = (source.checkpoint(u32::MAX).unwrap(), cluster.await_leader());
    let follower = 3 - leader - victim;
    drop(source);
    wait_until("the source's replay to end", || replays(&cluster.members[follower].site) == 0);
    let holder = abi::source(&with(&cluster.members[follower].site.external(), json!({"streamId": 7})));
    let others = operator_of(&cluster.members[follower].site).follow(LOG_RECORDING, 7, 4);
    let mut source = abi::source(&log);
    assert_numbers(&read_to(&mut source, ACONN_EVENT_CAUGHT_UP), 0..300);
    assert!(is_read(&cluster, leader));
    drop((others, holder));
    assert_eq!(read_to(&mut source, ACONN_EVENT_ARCHIVE_CHANGED).pop().unwrap().value, follower as i64);
    drop(source);

    // Only the leader still has what follows the token.
    let mut session = Session::open(&with(&cluster.config(), long_ingress));
    (300..390).for_each(|number| _ = session.sink.offer(&numbered(number, 100_000)).unwrap());
    assert_numbers(
        &read_messages(&mut abi::source(&with(&log_of(&cluster, [follower]), json!({"checkpoint": token}))), 90),
        300..390,
    );
    purge(&cluster.members[follower].site, 8 * SEGMENT);
    assert_refused(&log_of(&cluster, [follower]), json!({"checkpoint": token}), Status::NoRecording, &["purged"]);
    assert_numbers(&replay(&log, json!({"checkpoint": token})), 300..390);
    assert_numbers(&replay(&log, json!({})), 0..390);
}

#[test]
fn a_cluster_of_more_than_three_is_refused() {
    let mut cluster = Cluster::of(4, AERON_VERSION, &["aeron.cluster.startup.canvass.timeout=2s"]);
    (0..3).for_each(|id| cluster.start(id));
    cluster.await_leader();
    assert_refused(&log_of(&cluster, 0..1), json!({}), Status::ClusterFailed, &["4 members", "1.50", "rolled back"]);
}
