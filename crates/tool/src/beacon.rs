//! Shows the state of `replicate --watch` or `purge --watch` in counters of the media driver, where `aconn stat` finds it.
//!
//! A thread with a client of its own keeps the counters, so they stay while the command sleeps, reconnects or is stuck.

use crate::attach::Attachment;
use crate::failure::Result;
use crate::signals::TICK;
use aconn_base::config::Connection;
use aconn_base::ids::EpochMillis;
use aconn_base::report::{lock, printable};
use aconn_core::runtime::MirrorKey;
use aconn_protocol::BlockingClient;
use aconn_protocol::client::NewCounter;
use aconn_shm::Counter;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

/// The type id of a watcher's counters. The key is a `MirrorKey`, and the label is `aconn COMMAND FIELD TEXT`.
pub const COUNTER_TYPE: i32 = 4213;

const PERIOD: Duration = TICK.saturating_mul(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Of what holds a purge back, only this many have a counter each. The rest share one.
const MAX_HOLDERS: usize = 16;

/// What a counter holds. A label's text is the watcher's name, except where another is given here.
pub mod field {
    /// When the thread last ran. It is set last, so a watcher that has it has all its other counters.
    pub const HEARTBEAT_TIME: &str = "heartbeat_time";
    /// When a round last ended, well or not, or else when the command started.
    pub const ROUND_TIME: &str = "last_round_time";
    pub const PAUSE_MILLIS: &str = "pause_millis";
    /// It is there only if the last round failed. The text is the cause.
    pub const FAILURE: &str = "failure";
    /// When the standby was last level, or else when the command started.
    pub const LEVEL_TIME: &str = "last_level_time";
    pub const LACKING_BYTES: &str = "lacking_bytes";
    pub const REFUSED_RECORDINGS: &str = "refused_recordings";
    /// There is one for each thing that holds a purge back. The text names it.
    pub const HELD_BYTES: &str = "held_bytes";
}

/// Each counter's field and text, with its value.
type Values = BTreeMap<(&'static str, String), i64>;

pub struct Beacon {
    name: String,
    values: Arc<Mutex<Values>>,
    /// Dropping the sender ends the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Beacon {
    /// `name` says what is copied, and is the same in each run. `pause` is the longest sleep between two rounds.
    pub fn of_replicate(connection: &Connection, name: String, pause: Duration) -> Self {
        Self::start(connection, "replicate", name, pause, &[field::ROUND_TIME, field::LEVEL_TIME])
    }

    /// As `of_replicate`.
    pub fn of_purge(connection: &Connection, name: String, pause: Duration) -> Self {
        Self::start(connection, "purge", name, pause, &[field::ROUND_TIME])
    }

    fn start(
        connection: &Connection,
        command: &'static str,
        name: String,
        pause: Duration,
        times: &[&'static str],
    ) -> Self {
        let mut values = Values::from_iter(times.iter().map(|&field| ((field, name.clone()), EpochMillis::now().0)));
        values.insert((field::PAUSE_MILLIS, name.clone()), pause.as_millis().try_into().unwrap_or(i64::MAX));
        let (values, (sender, end)) = (Arc::new(Mutex::new(values)), mpsc::channel());
        let keeper =
            Keeper { connection: connection.clone(), command, name: name.clone(), values: values.clone(), end };
        Self { name, values, thread: Some((sender, std::thread::spawn(move || keeper.run()))) }
    }

    /// A round of `replicate` has ended. A standby that follows an active recording closely counts as level.
    pub fn replicated(&self, lacking_bytes: i64, refused_recordings: usize, is_level: bool) {
        self.end_round(|values| {
            values.insert((field::LACKING_BYTES, self.name.clone()), lacking_bytes);
            values.insert((field::REFUSED_RECORDINGS, self.name.clone()), refused_recordings as i64);
            if is_level {
                values.insert((field::LEVEL_TIME, self.name.clone()), EpochMillis::now().0);
            }
        });
    }

    /// A round of `purge` has ended. `held` gives the bytes that are over a limit and stay, each with what keeps them.
    /// That becomes a Prometheus label, so it must have no position or time in it.
    pub fn purged(&self, held: impl IntoIterator<Item = (String, i64)>) {
        let mut totals = BTreeMap::<String, i64>::new();
        held.into_iter()
            .filter(|&(_, bytes)| bytes > 0)
            .for_each(|(by, bytes)| *totals.entry(by).or_default() += bytes);
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, bytes)| -bytes);
        self.end_round(|values| {
            values.retain(|(field, _), _| *field != field::HELD_BYTES);
            for (rank, (by, bytes)) in totals.into_iter().enumerate() {
                let by = if rank < MAX_HOLDERS { by } else { "others".to_owned() };
                *values.entry((field::HELD_BYTES, by)).or_default() += bytes;
            }
        });
    }

    /// A round has failed, and the command will try again. The figures of the last good round stay.
    pub fn failed(&self, cause: &str) {
        self.end_round(|values| _ = values.insert((field::FAILURE, cause.to_owned()), 1));
    }

    fn end_round(&self, change: impl FnOnce(&mut Values)) {
        let mut values = lock(&self.values);
        values.retain(|(field, _), _| *field != field::FAILURE);
        values.insert((field::ROUND_TIME, self.name.clone()), EpochMillis::now().0);
        change(&mut values);
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

/// The thread's side of a `Beacon`.
struct Keeper {
    connection: Connection,
    command: &'static str,
    name: String,
    values: Arc<Mutex<Values>>,
    end: Receiver<()>,
}

/// The counters of one client, which go when it does.
struct Shown {
    client: BlockingClient,
    counters: BTreeMap<(&'static str, String), Counter>,
    heartbeat: Counter,
}

impl Keeper {
    fn run(&self) {
        // The command itself reports a driver that is missing, so a failure here is only tried again.
        while self.keep().is_err() && self.sleep(RETRY_PAUSE) {}
    }

    /// False if the command has ended.
    fn sleep(&self, length: Duration) -> bool {
        self.end.recv_timeout(length) == Err(RecvTimeoutError::Timeout)
    }

    /// Until the command ends or the driver is lost.
    fn keep(&self) -> Result<()> {
        let Attachment { launched: _launched, client, .. } = Attachment::to_host(&self.connection)?;
        let directory = client.client.cnc().directory().to_owned();
        let values = lock(&self.values).clone();
        let mut shown = self.show(client, &values)?;
        while self.sleep(PERIOD) {
            let values = lock(&self.values).clone();
            if shown.counters.keys().eq(values.keys()) {
                shown.set(&values)?;
            } else {
                // A label cannot be changed. The new counters are complete before the old ones go.
                shown = self.show(BlockingClient::connect(&directory, self.connection.driver_timeout)?, &values)?;
            }
        }
        Ok(())
    }

    fn show(&self, client: BlockingClient, values: &Values) -> Result<Shown> {
        let (stream_id, pid) = (self.connection.stream_id, std::process::id());
        let key = MirrorKey { client_id: client.client.id(), field: 0, stream_id, pid };
        let add = |field: &str, text: &str| {
            let label = printable(&format!("aconn {} {field} {text}", self.command));
            let mut counter = NewCounter::add(&client.client, COUNTER_TYPE, key.encode(), &label);
            client.wait_for(|| counter.poll())
        };
        let counters =
            values.keys().map(|entry| Ok((entry.clone(), add(entry.0, &entry.1)?))).collect::<Result<_>>()?;
        let heartbeat = add(field::HEARTBEAT_TIME, &self.name)?;
        let shown = Shown { client, counters, heartbeat };
        shown.set(values).map(|()| shown)
    }
}

impl Shown {
    fn set(&self, values: &Values) -> Result<()> {
        // This fails if the driver has timed the client out, and may have given its counters to another.
        self.client.wait_for(|| Ok(Some(())))?;
        let counters = self.counters.values().chain([&self.heartbeat]);
        for (counter, value) in counters.zip(values.values().copied().chain([EpochMillis::now().0])) {
            if counter.is_allocated() {
                counter.set(value);
            }
        }
        Ok(())
    }
}
