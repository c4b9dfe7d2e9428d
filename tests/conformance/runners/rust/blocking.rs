//! The runner of `Source` and `Sink`, where each task is a thread.

use crate::protocol::{Answer, Command, Failure, Message, Monitor, Task, header_name, note_event, throw};
use aeron_connector::{Cluster, EventKind, Receipts, Sink, Source};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::Duration;

#[derive(Default)]
struct Handle {
    reader: Mutex<Option<Reader>>,
    sink: Mutex<Option<Sink>>,
    monitor: OnceLock<Monitor>,
    receipts: OnceLock<Receipts>,
}

struct Reader {
    source: Source,
    /// How many events of the last poll came before one whose handler threw.
    done: Option<usize>,
}

/// A handler that throws poisons the lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn run(commands: impl Iterator<Item = Command>) {
    let (mut handles, mut tasks) = (HashMap::<u16, Arc<Handle>>::new(), HashMap::new());
    for mut command in commands {
        let count = if command.name == "cluster" { 2 } else { 1 };
        let named = Vec::from_iter((0..count).map(|_| handles.entry(command.word()).or_default().clone()));
        tasks.entry(command.task).or_insert_with(start_task).send((command, named)).unwrap();
    }
}

fn start_task() -> mpsc::Sender<(Command, Vec<Arc<Handle>>)> {
    let (sender, commands) = mpsc::channel::<(Command, Vec<Arc<Handle>>)>();
    std::thread::spawn(move || {
        for (mut command, handles) in commands {
            let answer = catch_unwind(AssertUnwindSafe(|| obey(&mut command, &handles)));
            // The program may end as soon as it has answered, and is then the handles' only owner.
            drop(handles);
            command.task.answer(answer.unwrap_or_else(|panic| Err(Failure::of_panic(panic))));
        }
    });
    sender
}

impl Handle {
    fn keep_source(&self, source: Source) {
        _ = self.monitor.set(Monitor::Source(source.monitor()));
        *lock(&self.reader) = Some(Reader { source, done: None });
    }

    fn keep_sink(&self, sink: Sink) {
        _ = self.monitor.set(Monitor::Sink(sink.monitor()));
        _ = self.receipts.set(sink.receipts());
        *lock(&self.sink) = Some(sink);
    }

    fn with_sink<T>(&self, call: impl FnOnce(&mut Sink) -> T) -> T {
        call(lock(&self.sink).as_mut().unwrap())
    }
}

fn obey(command: &mut Command, handles: &[Arc<Handle>]) -> Answer {
    let (handle, task) = (&handles[0], command.task);
    match &*command.name.clone() {
        "source" => handle.keep_source(Source::open(&command.config())?),
        "sink" => handle.keep_sink(Sink::open(&command.config())?),
        "cluster" => {
            let cluster = Cluster::connect(&command.config())?;
            handle.keep_sink(cluster.ingress);
            handles[1].keep_source(cluster.egress);
        }
        "close" => {
            *lock(&handle.reader) = None;
            let sink = lock(&handle.sink).take();
            sink.map(Sink::close).transpose()?;
        }
        "metrics" => return Ok(handle.monitor.get().unwrap().metrics()),
        "read" | "throw" | "poll" | "start" | "checkpoint" => {
            return lock(&handle.reader).as_mut().unwrap().obey(command);
        }
        "connected" => handle.with_sink(|sink| sink.await_connected(command.timeout()))?,
        "offer" | "text" => {
            for message in command.messages() {
                handle.with_sink(|sink| offer(sink, &message))?;
            }
        }
        "receipt" => {
            let message = command.messages().remove(0);
            return Ok(handle.with_sink(|sink| offer(sink, &message).map(|_| sink.receipt()))?.to_string());
        }
        "try" => _ = handle.with_sink(|sink| sink.try_offer(&command.payload()))?,
        "batch" => handle.with_sink(|sink| offer_batch(sink, &command.batch(), task))?,
        "claim" | "abort" => {
            let payload = command.payload();
            handle.with_sink(|sink| sink.claim(payload.len(), |room| command.fill(room, &payload)))?;
        }
        "flush" => handle.with_sink(|sink| sink.flush(command.timeout()))?,
        "await" => handle.receipts.get().unwrap().wait(command.word(), command.timeout())?,
        "send" => {
            let send = |Message { payload, value }| match value {
                Some(value) => handle.with_sink(|sink| sink.send_value(&payload, value)),
                None => handle.with_sink(|sink| sink.send(&payload)),
            };
            let deliveries = Vec::from_iter(command.messages().into_iter().map(send));
            task.say("started");
            for (index, delivery) in deliveries.into_iter().enumerate() {
                task.note_outcome(index, delivery.and_then(|delivery| delivery.wait(Duration::MAX)));
            }
        }
        "resume" => return Ok(handle.with_sink(|sink| sink.resume_value()).map_or("none".into(), |it| it.to_string())),
        other => panic!("no command is {other}"),
    }
    Ok(String::new())
}

fn offer(sink: &mut Sink, message: &Message) -> aeron_connector::Result<i64> {
    match message.value {
        Some(value) => sink.offer_value(&message.payload, value),
        None => sink.offer(&message.payload),
    }
}

fn offer_batch(sink: &mut Sink, batch: &[(Vec<u8>, i64)], task: Task) -> aeron_connector::Result<()> {
    let (mut accepted, mut outcome) = (0, Ok(()));
    while accepted < batch.len() && outcome.is_ok() {
        match sink.offer_batch(&batch[accepted..]) {
            Ok(count) => accepted += count,
            Err(error) if error.is_retryable() => std::thread::sleep(Duration::from_millis(1)),
            Err(error) => outcome = Err(error),
        }
    }
    task.say(format_args!("accepted {accepted}"));
    outcome
}

impl Reader {
    fn obey(&mut self, command: &mut Command) -> Answer {
        match &*command.name {
            "start" => self.source.start_complete()?,
            "checkpoint" => {
                return Ok(match self.done {
                    Some(done) => self.source.checkpoint_after(done)?,
                    None => self.source.checkpoint()?,
                });
            }
            "poll" => {
                if !self.source.wait(command.timeout())? {
                    return Err(Failure::plain("TIMED_OUT"));
                }
                self.done = None;
                note_event!(command.task, self.source.poll()?.next().unwrap());
            }
            _ => {
                self.read(command)?;
                // A batch counts as unread until the next poll or wait. A failure here comes again with the next read.
                _ = self.source.wait(Duration::ZERO);
            }
        }
        Ok(String::new())
    }

    fn read(&mut self, command: &mut Command) -> aeron_connector::Result<()> {
        let (kind, mut left) = (command.word::<String>(), command.word::<usize>());
        self.done = None;
        while self.source.wait(Duration::MAX)? {
            for (index, event) in self.source.poll()?.enumerate() {
                note_event!(command.task, event);
                left -= usize::from(header_name(event.kind()) == kind);
                if left == 0 && command.name == "throw" {
                    self.done = Some(index);
                    throw();
                }
                if left == 0 || event.kind() == EventKind::ReplayEnded {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
