//! The runner of `AsyncSource` and `AsyncSink`. Its runtime has one worker, so a call that blocked would hold up every task.

use crate::protocol::{Answer, Command, Failure, Message, Monitor, Task, header_name, note_event, throw};
use aeron_connector::{AsyncCluster, AsyncSink, AsyncSource};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

#[derive(Default)]
struct Handle {
    reader: Mutex<Option<Reader>>,
    sink: Mutex<Option<AsyncSink>>,
    /// Each task has a clone of the sink. The lock is only for keeping it between commands.
    clones: Mutex<HashMap<Task, Arc<Mutex<AsyncSink>>>>,
    monitor: OnceLock<Monitor>,
}

struct Reader {
    source: AsyncSource,
    has_thrown: bool,
}

pub fn run(commands: impl Iterator<Item = Command>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let _context = runtime.enter();
    let (mut handles, mut running) = (HashMap::<u16, Arc<Handle>>::new(), HashMap::<Task, AbortHandle>::new());
    for mut command in commands {
        let task = command.task;
        if command.name == "cancel" {
            running.get(&Task(command.word())).into_iter().for_each(AbortHandle::abort);
            task.answer(Ok(String::new()));
            continue;
        }
        let count = if command.name == "cluster" { 2 } else { 1 };
        let named = Vec::from_iter((0..count).map(|_| handles.entry(command.word()).or_default().clone()));
        let work = tokio::spawn(obey(command, named));
        running.insert(task, work.abort_handle());
        tokio::spawn(async move {
            task.answer(work.await.unwrap_or_else(|error| {
                Err(error.try_into_panic().map_or_else(|_| Failure::plain("CANCELLED"), Failure::of_panic))
            }));
        });
    }
}

impl Handle {
    async fn keep_source(&self, source: AsyncSource) {
        _ = self.monitor.set(Monitor::Source(source.monitor()));
        *self.reader.lock().await = Some(Reader { source, has_thrown: false });
    }

    async fn keep_sink(&self, sink: AsyncSink) {
        _ = self.monitor.set(Monitor::Sink(sink.monitor()));
        *self.sink.lock().await = Some(sink);
    }

    async fn clone_for(&self, task: Task) -> Arc<Mutex<AsyncSink>> {
        let (mut clones, sink) = (self.clones.lock().await, self.sink.lock().await);
        clones.entry(task).or_insert_with(|| Arc::new(Mutex::new(sink.clone().unwrap()))).clone()
    }
}

async fn obey(mut command: Command, handles: Vec<Arc<Handle>>) -> Answer {
    let handle = &handles[0];
    match &*command.name {
        "source" => handle.keep_source(AsyncSource::open(&command.config()).await?).await,
        "sink" => handle.keep_sink(AsyncSink::open(&command.config()).await?).await,
        "cluster" => {
            let cluster = AsyncCluster::connect(&command.config()).await?;
            handle.keep_sink(cluster.ingress).await;
            handles[1].keep_source(cluster.egress).await;
        }
        "close" => {
            let (reader, sink) = (handle.reader.lock().await.take(), handle.sink.lock().await.take());
            match (reader, sink) {
                (Some(reader), _) => reader.source.close().await,
                (_, sink) => sink.unwrap().close().await?,
            }
        }
        "metrics" => return Ok(handle.monitor.get().unwrap().metrics()),
        "read" | "throw" | "poll" | "start" | "checkpoint" => {
            return handle.reader.lock().await.as_mut().unwrap().obey(command).await;
        }
        _ => return write(&mut *handle.clone_for(command.task).await.lock().await, command).await,
    }
    Ok(String::new())
}

async fn write(sink: &mut AsyncSink, mut command: Command) -> Answer {
    let task = command.task;
    match &*command.name {
        "connected" => sink.await_connected(command.timeout()).await?,
        "offer" | "text" | "receipt" => {
            for Message { payload, value } in command.messages() {
                match value {
                    Some(value) => sink.offer_value(&payload, value).await?,
                    None => sink.offer(&payload).await?,
                };
            }
            if command.name == "receipt" {
                return Ok(sink.receipt().to_string());
            }
        }
        "try" => _ = sink.try_offer(&command.payload())?,
        "batch" => offer_batch(sink, &command.batch(), task).await?,
        "claim" | "abort" => {
            let payload = command.payload();
            sink.claim(payload.len(), |room| command.fill(room, &payload))?;
        }
        "flush" => sink.flush(command.timeout()).await?,
        "await" => sink.await_receipt(command.word(), command.timeout()).await?,
        "send" => {
            let mut deliveries = Vec::new();
            for Message { payload, value } in command.messages() {
                deliveries.push(match value {
                    Some(value) => sink.send_value(&payload, value).await,
                    None => sink.send(&payload).await,
                });
            }
            task.say("started");
            for (index, delivery) in deliveries.into_iter().enumerate() {
                task.note_outcome(index, async { delivery?.await }.await);
            }
        }
        "resume" => return Ok(sink.resume_value().map_or("none".into(), |value| value.to_string())),
        other => panic!("no command is {other}"),
    }
    Ok(String::new())
}

async fn offer_batch(sink: &mut AsyncSink, batch: &[(Vec<u8>, i64)], task: Task) -> aeron_connector::Result<()> {
    let (mut accepted, mut outcome) = (0, Ok(()));
    while accepted < batch.len() && outcome.is_ok() {
        match sink.offer_batch(&batch[accepted..]) {
            Ok(count) => accepted += count,
            Err(error) if error.is_retryable() => tokio::time::sleep(Duration::from_millis(1)).await,
            Err(error) => outcome = Err(error),
        }
    }
    task.say(format_args!("accepted {accepted}"));
    outcome
}

impl Reader {
    async fn obey(&mut self, mut command: Command) -> Answer {
        match &*command.name {
            "start" => self.source.start_complete()?,
            "checkpoint" if self.has_thrown => return Ok(self.source.checkpoint_before_last()?),
            "checkpoint" => return Ok(self.source.checkpoint()?),
            "poll" => {
                self.has_thrown = false;
                let next = tokio::time::timeout(command.timeout(), self.source.next()).await;
                note_event!(command.task, next.ok().flatten().ok_or_else(|| Failure::plain("TIMED_OUT"))??);
            }
            _ => {
                let (kind, mut left) = (command.word::<String>(), command.word::<usize>());
                self.has_thrown = false;
                while let Some(event) = self.source.next().await.transpose()? {
                    note_event!(command.task, event);
                    left -= usize::from(header_name(event.kind()) == kind);
                    if left == 0 && command.name == "throw" {
                        self.has_thrown = true;
                        throw();
                    }
                    if left == 0 {
                        break;
                    }
                }
            }
        }
        Ok(String::new())
    }
}
