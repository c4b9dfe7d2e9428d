//! Checks that hold for a source with either `clusterLog` or `sequencer`.

use aconn_shm::{Cnc, counter_type};
use aeron_connector::source::{aconn_source_checkpoint, aconn_source_poll};
use support::allocations::ALLOCATIONS;
use support::*;

/// The stream of a member's log, and the id of its recording.
const LOG_STREAM_ID: i32 = 100;
pub const LOG_RECORDING: i64 = 0;

pub fn operator_of(member: &Site) -> Operator {
    Operator::of(&with(&member.external(), json!({"streamId": LOG_STREAM_ID})))
}

/// Purges a member's log, as soon as no replay is in the way.
pub fn purge(member: &Site, new_start: i64) {
    wait_until("the member's replays to end", || replays(member) == 0);
    operator_of(member).purge_segments(LOG_RECORDING, new_start);
}

/// How many replays a member's Archive is running.
pub fn replays(member: &Site) -> i64 {
    Cnc::open(&member.directory()).unwrap().counters_of(counter_type::ARCHIVE_REPLAYS).map(|it| it.value()).sum()
}

/// How much of its log a leader has sent to its followers.
pub fn sent(leader: &Site) -> i64 {
    let cnc = Cnc::open(&leader.directory()).unwrap();
    let senders = cnc.counters_of(counter_type::SENDER_POSITION);
    senders.filter(|it| it.stream_key().stream_id.0 == LOG_STREAM_ID).map(|it| it.value()).max().unwrap_or(0)
}

/// All that a source in mode ARCHIVE gives, less its REPLAY_ENDED.
#[track_caller]
pub fn replay(config: &Value, changes: Value) -> Vec<Seen> {
    let (mut source, mut seen) = (abi::source(&archived(config, changes)), Vec::<Seen>::new());
    while seen.pop_if(|last| last.kind == ACONN_EVENT_REPLAY_ENDED).is_none() {
        assert_eq!(source.await_event(), Ok(()), "{}", source.last_error());
        seen.extend(poll(&mut source, 64).unwrap());
    }
    assert_eq!((source.metrics().state, source.metrics().lag_bytes), (ACONN_STATE_ENDED, 0));
    seen
}

/// What every reader must agree on.
pub fn facts<'a>(seen: impl IntoIterator<Item = &'a Seen>) -> Vec<(u32, i64, i64, i32, i32, u64)> {
    let number = |seen: &Seen| if seen.is_message() { seen.number() } else { 0 };
    seen.into_iter().map(|it| (it.kind, it.position, it.value, it.session_id, it.stream_id, number(it))).collect()
}

/// The token that follows the first `count` events, taken in the middle of a poll.
#[track_caller]
pub fn token_after(config: &Value, count: usize) -> String {
    let (mut source, mut left) = (abi::source(&archived(config, json!({}))), count);
    loop {
        assert_eq!(source.await_event(), Ok(()), "{}", source.last_error());
        match poll(&mut source, 37).unwrap().len() {
            polled if polled >= left => return source.checkpoint(left as u32).unwrap(),
            polled => left -= polled,
        }
    }
}

#[track_caller]
pub fn assert_refused(config: &Value, changes: Value, status: Status, words: &[&str]) {
    let refusal = abi::try_source(&with(config, changes)).err().expect("it is refused");
    assert_eq!(refusal.status, status, "{}", refusal.message);
    assert_mentions(&refusal.message, words);
}

/// `all` is what the whole log gives.
pub fn assert_tokens_resume(config: &Value, all: &[Seen]) {
    for count in [0, 5, all.len() / 2, all.len()] {
        let rest = replay(config, json!({"checkpoint": token_after(config, count)}));
        assert!(facts(&rest) == facts(&all[count..]), "after {count} events came {} more", rest.len());
    }
}

pub fn assert_ranges_select(config: &Value, all: &[Seen]) {
    let time_at = |fifths: usize| all[all.len() * fifths / 5].value;
    let last = all.last().unwrap().value;
    for range in [time_at(1)..time_at(2), time_at(4)..last + 1, time_at(3)..time_at(3), last + 1..last + 2] {
        let found = replay(config, json!({"from": range.start, "until": range.end}));
        let expected = facts(all.iter().filter(|seen| range.contains(&seen.value)));
        assert!(facts(&found) == expected, "{range:?} gave {} events, not {}", found.len(), expected.len());
    }
}

/// The keys that work as with any source, and those that say only what is true of a log in any case.
pub fn assert_other_keys_work(config: &Value, all: &[Seen]) {
    let true_anyway = json!({
        "recordings": "ALL", "publishers": "MANY", "deliver": "RECORDED", "valuesRise": true, "valuesAreTimes": true,
        "copyPayloads": true, "skipMissing": true, "gatherNanos": 3000, "fallBehindMillis": 1, "reconnect": false,
        "fragmentLimit": 3, "egressChannel": udp(), "replayChannel": udp(), "name": "audit", "failoverMillis": 5000,
    });
    assert!(facts(&replay(config, true_anyway)) == facts(all));

    let short = replay(config, json!({"maxMessageBytes": 100}));
    let is_long = |seen: &Seen| seen.payload.len() > 100;
    let skips = short.iter().filter(|it| it.kind == ACONN_EVENT_MESSAGE_SKIPPED).map(|it| (it.position, it.value));
    assert!(skips.eq(all.iter().filter(|it| is_long(it)).map(|it| (it.position, it.payload.len() as i64))));
    assert!(facts(messages(&short)) == facts(messages(all).filter(|seen| !is_long(seen))));

    let mut cached = abi::source(&archived(config, json!({"cacheEventLog": true, "binaryMode": false})));
    wait_until("the cache to fill", || {
        poll(&mut cached, 50).unwrap().is_empty() && cached.metrics().received_count > 99
    });
    let start = cached.checkpoint(u32::MAX).unwrap();
    cached.start_complete();
    let seen = read_to(&mut cached, ACONN_EVENT_REPLAY_ENDED);
    assert!(facts(&seen[..seen.len() - 1]) == facts(all));
    let is_flagged = |seen: &Seen| seen.flags & ACONN_FLAG_INVALID_UTF8 != 0;
    assert!(messages(&seen).all(|seen| is_flagged(seen) == str::from_utf8(&seen.payload).is_err()));
    assert!(facts(&replay(config, json!({"checkpoint": start}))) == facts(all));
}

/// Once the first `warm_up` messages have been read, neither a poll nor a token allocates.
pub fn assert_nothing_is_allocated(config: &Value, warm_up: usize) {
    let mut source = abi::source(&archived(config, json!({})));
    read_messages(&mut source, warm_up);
    let (mut events, mut token, mut count) = ([Event::default(); 50], [0; ACONN_CHECKPOINT_MAX], 0);
    let (handle, before) = (source.raw(), ALLOCATIONS.get());
    wait_until("the replay to end", || {
        // SAFETY: the handle is open, and each buffer has the capacity given.
        let (polled, length) = unsafe {
            let polled = aconn_source_poll(handle, events.as_mut_ptr(), events.len() as u32);
            (polled, aconn_source_checkpoint(handle, 7, token.as_mut_ptr(), token.len()))
        };
        assert!(polled >= 0 && length > 0);
        count += polled;
        events[..polled as usize].iter().any(|event| event.kind == ACONN_EVENT_REPLAY_ENDED)
    });
    assert_eq!((ALLOCATIONS.get() - before, count > 1000), (0, true));
}

/// The members that a source has moved to.
pub fn moves(seen: &[Seen]) -> Vec<usize> {
    seen.iter().filter(|seen| seen.kind == ACONN_EVENT_ARCHIVE_CHANGED).map(|seen| seen.value as usize).collect()
}

#[track_caller]
pub fn assert_no_loss(seen: &[Seen]) {
    assert!(!seen.iter().any(|seen| seen.is_loss()), "{:?}", notices(seen));
}
