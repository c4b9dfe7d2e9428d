//! A consumer that keeps what it has read together with its token, and is restarted for each step.

use support::publishers::*;

#[derive(Clone, Default)]
pub struct Consumer {
    pub token: Option<String>,
    pub seen: Vec<Seen>,
}

impl Consumer {
    /// One that has read all that an `ARCHIVE` source gives.
    #[track_caller]
    pub fn after_all(config: &Value) -> Self {
        Self::default().and_rest(config)
    }

    #[track_caller]
    pub fn after(config: &Value, count: usize) -> Self {
        let mut consumer = Self::default();
        consumer.run(config, |source| read_messages(source, count));
        consumer
    }

    pub fn resuming(&self, config: &Value) -> Value {
        self.token.as_ref().map_or_else(|| config.clone(), |token| resuming(config, token))
    }

    /// Gives the numbers of the messages that this run read.
    #[track_caller]
    pub fn run(&mut self, config: &Value, read: impl FnOnce(&mut Source) -> Vec<Seen>) -> Vec<u64> {
        let mut source = source(&self.resuming(config));
        let seen = read(&mut source);
        self.token = Some(token(&mut source, ALL));
        self.seen.extend_from_slice(&seen);
        numbers(&seen)
    }

    #[track_caller]
    pub fn read_rest(&mut self, config: &Value) -> Vec<u64> {
        self.run(config, |source| read_to(source, ACONN_EVENT_REPLAY_ENDED))
    }

    /// A twin of this consumer that has read the rest.
    #[track_caller]
    pub fn and_rest(&self, config: &Value) -> Self {
        let mut twin = self.clone();
        twin.read_rest(config);
        twin
    }

    /// See `assert_whole`.
    #[track_caller]
    pub fn assert_has(&self, counts: &[u64]) {
        assert_whole(&self.seen, counts);
    }

    /// It has had exactly these, in this order, and no `GAP`.
    #[track_caller]
    pub fn assert_had(&self, expected: &[u64]) {
        let found = numbers(&self.seen);
        let first_wrong = found.iter().zip(expected).find(|(found, expected)| found != expected);
        assert_eq!((first_wrong, found.len(), gaps(&self.seen)), (None, expected.len(), 0));
    }
}

pub fn gaps(seen: &[Seen]) -> usize {
    of_kind(seen, ACONN_EVENT_GAP).len()
}

/// Reads until a publisher's first message has come.
#[track_caller]
pub fn read_to_publisher(source: &mut Source, index: u64) -> Vec<Seen> {
    read_until(source, |seen| seen.is_message() && seen.number() == index * PER_PUBLISHER)
}

/// An `ARCHIVE` source gives exactly `expected`, or a `GAP` before any message, or is refused before any message.
#[track_caller]
pub fn assert_not_silently_wrong(config: &Value, expected: &[u64]) {
    let is_refusal = |status| [Status::BadCheckpoint, Status::NoRecording].contains(&status);
    let mut source = match try_source(config) {
        Ok(source) => source,
        Err(refusal) => return assert!(is_refusal(refusal.status), "{refusal:?}"),
    };
    let mut seen: Vec<Seen> = Vec::new();
    let failure = wait_for("the replay to end", || match poll(&mut source, 1000) {
        Err(status) => Some(Some(status)),
        Ok(events) => {
            seen.extend(events);
            notices(&seen).contains(&ACONN_EVENT_REPLAY_ENDED).then_some(None)
        }
    });
    let is_told = seen.iter().take_while(|seen| !seen.is_message()).any(|seen| seen.kind == ACONN_EVENT_GAP);
    let found = numbers(&seen);
    match failure {
        Some(status) => assert!(is_refusal(status) && found.is_empty(), "{status:?}: {}", source.last_error()),
        None if is_told => assert!(found.iter().all(|number| expected.contains(number)), "repeats in {found:?}"),
        None => assert_eq!(found, expected),
    }
}
