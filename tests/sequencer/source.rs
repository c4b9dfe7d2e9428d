//! A source with `sequencer`, on real members.

use crate::log_checks::*;
use std::ops::Range;
use support::run::{fs, run, start};
use support::sequencer::*;
use support::*;

fn sink_of(sequencer: &Sequencer, changes: Value) -> abi::Sink {
    abi::sink(&with(&sequencer.config(), changes))
}

/// Sends numbered messages of mixed lengths, each with its number for its value, and waits until they are committed.
#[track_caller]
fn commit(sink: &mut abi::Sink, numbers: Range<u64>) {
    for number in numbers {
        sink.offer_value(&numbered(number, mixed_length(number)), number as i64).unwrap();
    }
    assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.last_error());
}

#[test]
fn streams_are_read_in_one_order_by_token_and_by_time_and_from_a_snapshot() {
    let sequencer = Sequencer::of(1).with(&[SHORT_SEGMENTS[0], "-Daconn.snapshots=false"]).started();
    let (site, one) = (&sequencer.members[0].site, sequencer.config());
    let both = with(&one, json!({"streamIds": [1002, 1001]}));
    let producer = json!({"producerId": "gateway"});
    let (mut named, mut other) =
        (sink_of(&sequencer, producer.clone()), sink_of(&sequencer, json!({"streamId": 1002})));
    let mut unread = sink_of(&sequencer, json!({"streamId": 1003}));
    let mut stranger = Session::open(&json!({
        "launchEmbeddedDriver": true, "ingressEndpoints": sequencer.members(), "egressChannel": ANY_PORT,
    }));
    for round in 0..6 {
        commit(&mut named, round * 1000..round * 1000 + 500);
        commit(&mut other, round * 1000 + 500..round * 1000 + 1000);
        stranger.sink.send(0..3);
        commit(&mut unread, round * 10..round * 10 + 10);
        if round % 2 == 1 {
            sequencer.snapshot();
        }
        if round == 2 {
            drop(named);
            named = sink_of(&sequencer, producer.clone());
        }
    }
    drop(stranger);

    let all = replay(&both, json!({}));
    assert_numbers(&all, 0..6000);
    assert_eq!(notices(&all), [0; 0]);
    assert!(all.is_sorted_by(|one, next| one.position < next.position && one.value <= next.value));
    for seen in &all {
        let first = &all[seen.number() as usize % 1000 / 500 * 500];
        assert_eq!((seen.stream_id, seen.session_id), (first.stream_id, first.session_id));
    }
    assert!((all[0].stream_id, all[500].stream_id) == (1001, 1002) && all[0].session_id != all[500].session_id);
    assert!(facts(&replay(&one, json!({}))) == facts(all.iter().filter(|seen| seen.stream_id == 1001)));

    let mut counting = abi::source(&one);
    read_to(&mut counting, ACONN_EVENT_CAUGHT_UP);
    assert!((1..=18).contains(&counting.metrics().malformed_count));
    drop(counting);

    // The messages of one batch have the same time.
    let within_batch = (4000..6000).find(|&index| all[index - 1].value == all[index].value).unwrap();
    let token = token_after(&both, within_batch);
    assert!(facts(&replay(&both, json!({"checkpoint": token}))) == facts(&all[within_batch..]));
    assert_tokens_resume(&both, &all);
    assert_ranges_select(&both, &all);
    assert_other_keys_work(&both, &all);
    assert_nothing_is_allocated(&with(&both, json!({"checkpoint": token_after(&both, 4000)})), 600);
    assert_refused(
        &both,
        json!({"checkpoint": token, "streamIds": [1001, 1003]}),
        Status::BadCheckpoint,
        &["stream 1003"],
    );
    let as_log = json!({"sequencer": null, "clusterLog": sequencer.consensus_endpoints(), "checkpoint": token});
    assert_refused(&one, as_log, Status::BadCheckpoint, &["of a source with sequencer"]);

    // The log now begins before the oldest snapshot that it goes on from, with messages in between.
    (6000..6090).for_each(|number| _ = named.offer_value(&numbered(number, 100_000), number as i64).unwrap());
    commit(&mut named, 6090..6100);
    let (before_quiet, in_between) = (token_after(&one, 3100), token_after(&one, 3095));
    let oldest = sequencer.snapshot();
    commit(&mut named, 6100..6200);
    purge(site, SHORT_SEGMENT);
    let kept = replay(&one, json!({}));
    assert_numbers(&kept, 6100..6200);
    assert_eq!(kept[0].session_id, all[0].session_id);
    assert!(facts(&replay(&one, json!({"checkpoint": before_quiet}))) == facts(&kept));
    assert!(facts(&replay(&one, json!({"from": kept[0].value}))) == facts(&kept));
    assert_refused(&both, json!({"checkpoint": token}), Status::NoRecording, &["purged", "skipMissing"]);
    assert_refused(&both, json!({"from": all[0].value}), Status::NoRecording, &["oldest entry"]);
    let (seen, status) = read_to_failure(&mut abi::source(&with(&one, json!({"checkpoint": in_between}))));
    assert_eq!((seen.len(), status), (0, Status::NoRecording));
    for token in [token, in_between] {
        let seen = replay(&one, json!({"checkpoint": token, "skipMissing": true}));
        assert!(seen[0].kind == ACONN_EVENT_GAP && seen[0].value > 0 && seen[0].position == oldest);
        assert!(facts(&seen[1..]) == facts(&kept));
    }
}

#[test]
fn nothing_is_read_of_the_tail_of_a_leader_that_is_cut_off() {
    in_own_network(|| {
        // The leader must go on for long enough to take a tail, also on a busy machine.
        let timeouts = ["-Daeron.cluster.leader.heartbeat.timeout=3s", "-Daeron.cluster.startup.canvass.timeout=6s"];
        let mut sequencer = Sequencer::of(3).with(&timeouts).started();
        let [leader, follower, _] = sequencer.leader_and_followers();
        let only = |id: usize| json!({"sequencer": format!("{id}={}", sequencer.members[id].address)});
        let (config, only_leader) = (sequencer.config(), only(leader));
        let leaders_log =
            json!({"sequencer": null, "clusterLog": format!("{leader}={}", sequencer.endpoint(leader, 1))});
        let mut sink = sink_of(&sequencer, json!({}));
        let mut stranger = Session::open(&json!({
            "launchEmbeddedDriver": true, "ingressEndpoints": sequencer.members(), "egressChannel": ANY_PORT,
        }));
        commit(&mut sink, 0..100);
        let on_follower = abi::source(&with(&config, only(follower)));
        let mut sources = [abi::source(&config), abi::source(&with(&config, only_leader.clone())), on_follower];
        let mut raw = abi::source(&with(&config, leaders_log));
        let mut seen = sources.each_mut().map(|source| read_to(source, ACONN_EVENT_CAUGHT_UP));
        read_to(&mut raw, ACONN_EVENT_CAUGHT_UP);

        // The stranger never sends again what a leader has lost, and the sink does.
        let operator = operator_of(&sequencer.members[leader].site);
        let committed = operator.recorded(LOG_RECORDING);
        sequencer.cut_off(leader);
        stranger.sink.send(500..600);
        (100..200).for_each(|number| _ = sink.offer(&numbered(number, 32)).unwrap());
        wait_until("the leader to hold a tail", || operator.recorded(LOG_RECORDING) >= committed + 100 * 96);
        sequencer.leader();
        commit(&mut sink, 200..300);
        read_through(&mut sources[0], &mut seen[0], 299);
        assert_eq!(numbers(&poll(&mut sources[1], 1000).unwrap()), [0; 0]);

        sequencer.heal();
        for (source, seen) in sources.iter_mut().zip(&mut seen) {
            read_through(source, seen, 299);
            assert_numbers(seen, 0..300);
            assert_no_loss(seen);
        }
        assert!(seen.iter().all(|its| facts(messages(its)) == facts(messages(&seen[0]))));
        let end = messages(&seen[0]).last().unwrap().position;
        let entries = read_until(&mut raw, |seen| seen.position >= end);
        assert!(messages(&entries).all(|entry| entry.payload.starts_with(b"ASEQ")), "a stranger's message was read");
        let token = token_after(&config, 150);
        assert_numbers(&replay(&with(&config, only_leader), json!({"checkpoint": token})), 150..300);

        // A follower that is cut off still answers for its Archive.
        let [mut source, ..] = sources;
        drop((raw, stranger));
        let [_, one, other] = sequencer.leader_and_followers();
        // The first source may be reading the member that now leads. One that knows only the followers must move.
        let followers = [one, other].map(|id| format!("{id}={}", sequencer.members[id].address)).join(",");
        let (mut fresh, mut seen_by_fresh) = (abi::source(&with(&config, json!({"sequencer": followers}))), Vec::new());
        for (victim, numbers) in [(one, 300..400), (other, 400..500)] {
            sequencer.cut_off(victim);
            commit(&mut sink, numbers.clone());
            read_through(&mut source, &mut seen[0], numbers.end - 1);
            read_through(&mut fresh, &mut seen_by_fresh, numbers.end - 1);
            sequencer.heal();
            sequencer.leader();
        }
        for seen in [&seen[0], &seen_by_fresh] {
            assert_numbers(seen, 0..500);
            assert_no_loss(seen);
        }
        assert!(!moves(&seen_by_fresh).is_empty());
    });
}

#[test]
fn the_tool_keeps_and_measures_a_checkpoint_of_either_kind() {
    let (sequencer, site) = (Sequencer::start(1), Site::new());
    let _driver = site.c_driver(json!({}));
    let mut sinks = [1001, 1002, 1003].map(|stream_id| sink_of(&sequencer, json!({"streamId": stream_id})));
    let mut send = |index: usize, text: &str| {
        sinks[index].offer(text.as_bytes()).unwrap();
        sinks[index].flush(PATIENCE).unwrap();
    };
    [(0, "a"), (1, "b"), (2, "unread"), (0, "c"), (1, "d")].into_iter().for_each(|(index, text)| send(index, text));

    let sub = format!("sub --sequencer {} --stream-ids 1001,1002 --checkpoint kept", sequencer.members());
    assert_eq!(run(&site, &format!("{sub} --count 2")).ok(), "a\nb\n");
    let report = run(&site, "checkpoint kept --json").exits(0).json();
    assert_eq!((&report["sequencer"], &report["streamIds"]), (&json!(sequencer.members()), &json!([1001, 1002])));
    assert!(report["behindBytes"].as_i64() > Some(0));
    assert_eq!(run(&site, &format!("{sub} --mode archive")).ok(), "c\nd\n");
    assert_mentions(&run(&site, "checkpoint kept").ok(), &["stream 1001,1002, ", " bytes behind", "read to position"]);

    // Another stream's messages move the checkpoint on, so that it does not hold a purge up.
    let saved = || fs::read_to_string(site.file("kept")).unwrap();
    let (before, running) = (saved(), start(&site, &sub));
    send(2, "unread");
    wait_until("the checkpoint to move", || saved() != before);
    assert_eq!(running.interrupt().stdout, "");

    let token = serde_json::from_str::<Value>(&saved()).unwrap()["token"].as_str().unwrap().to_owned();
    fs::write(site.file("bare"), format!("\u{feff}{token}\r\n")).unwrap();
    assert_mentions(&run(&site, "checkpoint bare").fails(4, &["--sequencer"]).stdout, &["read to position"]);
    assert_mentions(
        &run(&site, &format!("checkpoint bare --sequencer {}", sequencer.members())).ok(),
        &[" bytes behind"],
    );
    run(&site, "checkpoint kept --rebase gap").fails(2, &["skipMissing"]);
    run(&site, "sub --stream-id 1001 --mode archive --checkpoint kept").fails(5, &["of a source with sequencer"]);

    let raw = format!("sub --cluster-log {} --mode archive --format jsonl", sequencer.consensus_endpoints());
    run(&site, &format!("{raw} --checkpoint kept")).fails(5, &["this one has clusterLog"]);
    assert_mentions(&run(&site, &format!("{raw} --checkpoint raw")).ok(), &["SESSION_JOINED"]);
    assert_eq!(
        run(&site, "checkpoint raw --json").exits(0).json()["clusterLog"],
        json!(sequencer.consensus_endpoints())
    );
    fs::write(site.file("source.json"), json!({"sequencer": sequencer.members()}).to_string()).unwrap();
    assert_mentions(&run(&site, "check source.json").ok(), &["source of sequencer 0=", "a member replays it"]);
}
