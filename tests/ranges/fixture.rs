//! Streams whose values are chosen.

pub use support::publishers::*;

/// 2026-03-02T14:02:00Z.
pub const TIME: i64 = 1_772_460_120_000_000_000;

pub fn now() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64
}

/// A bound that is a time, and not a number.
pub fn time(nanos: i64) -> String {
    aconn_base::config::Moment::time(nanos).to_string()
}

/// A time after all that has been recorded, and before anything else is. Recordings are dated to the millisecond.
pub fn pause() -> i64 {
    let between = now() + 20_000_000;
    wait_until("the clock", || now() > between + 20_000_000);
    between
}

/// A payload of 32 bytes that has `value` at offset 8.
pub fn holding(value: i64) -> Vec<u8> {
    [[1; 8], value.to_le_bytes(), [2; 8], [3; 8]].concat()
}

/// Each message has its value both as the reserved value and in its payload.
#[track_caller]
pub fn send_values(sink: &mut Sink, values: impl IntoIterator<Item = i64>) {
    values.into_iter().for_each(|value| _ = sink.offer_value(&holding(value), value).unwrap());
    sink.flush(PATIENCE).unwrap();
}

#[track_caller]
pub fn await_all_stopped(stream: &Value) -> Recording {
    Operator::of(stream).await_recordings(|all| all.iter().all(|recording| !recording.is_active()))
}

#[track_caller]
pub fn record_values(stream: &Value, values: impl IntoIterator<Item = i64>) -> Recording {
    send_values(&mut recorder(stream), values);
    await_all_stopped(stream)
}

/// Gives the times that the messages got.
#[track_caller]
pub fn record_stamped(stream: &Value, count: u64) -> Vec<i64> {
    record(&with(stream, json!({"stampTime": true})), 0, count);
    values(&replay(&archived(stream, json!({}))))
}

pub fn values(seen: &[Seen]) -> Vec<i64> {
    messages(seen).map(|seen| seen.value).collect()
}

/// The values that an ARCHIVE source with these keys gives, with no GAP.
#[track_caller]
pub fn read(stream: &Value, keys: Value) -> Vec<i64> {
    let seen = replay(&archived(stream, keys));
    assert_eq!(of_kind(&seen, ACONN_EVENT_GAP).len(), 0, "GAP events");
    values(&seen)
}

/// An ARCHIVE source with these keys is refused, or fails before its replay ends. Gives the values that came first.
#[track_caller]
pub fn fails(stream: &Value, keys: Value, status: Status, parts: &[&str]) -> Vec<i64> {
    let (seen, found, message) = match try_source(&archived(stream, keys)) {
        Err(refusal) => (Vec::new(), refusal.status, refusal.message),
        Ok(mut source) => {
            let mut seen = Vec::new();
            let status = wait_for("a failure", || {
                let batch = poll(&mut source, 64).map(|batch| seen.extend(batch));
                assert!(
                    !notices(&seen).contains(&ACONN_EVENT_REPLAY_ENDED),
                    "it gave {} messages",
                    values(&seen).len()
                );
                batch.err()
            });
            (seen, status, source.last_error())
        }
    };
    assert_eq!(found, status, "{message}");
    assert_mentions(&message, parts);
    values(&seen)
}

/// Reads all that an ARCHIVE source gives in several runs. Each stops within a batch, after about `stride` messages, and
/// the next goes on from its token.
#[track_caller]
pub fn read_in_runs(config: &Value, stride: usize, random: &mut fastrand::Rng) -> Vec<Seen> {
    let (mut seen, mut config) = (Vec::new(), config.clone());
    loop {
        let (mut source, mut left) = (source(&config), random.usize(stride / 2..=stride).max(1));
        let done = loop {
            let batch = next_batch(&mut source, random.usize(1..80));
            let is_last = |event: &Seen| {
                left -= usize::from(event.is_message());
                left == 0
            };
            let done = batch.iter().position(is_last).map(|index| index + 1);
            seen.extend_from_slice(&batch[..done.unwrap_or(batch.len())]);
            match done {
                Some(done) => break done,
                None if seen.last().is_some_and(|last| last.kind == ACONN_EVENT_REPLAY_ENDED) => return seen,
                None => {}
            }
        };
        config = resuming(&config, &token(&mut source, done as u32));
    }
}
