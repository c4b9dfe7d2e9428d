//! `aconn pub`.

use crate::console::say;
use crate::failure::{Exit, Result};
use crate::framing::Splitter;
use crate::settings::{Role, Scope, Settings, parse};
use crate::signals::{Stop, TICK};
use aconn_base::config::SinkConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::metrics::AnyMeters;
use aconn_core::sink::Sink;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

/// After a signal, how long a read of a pipe or a terminal has to show that input was waiting.
const LAST_READ_PATIENCE: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  echo hello | aconn pub --stream-id 1001
  aconn pub --stream-id 1001 --record < orders.txt
  aconn pub --stream-id 1001 --producer-id monday < orders.txt
  aconn pub --config server.yaml --feed prices --binary < prices.bin";

/// Publish standard input, a message a line, and drain before exiting
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Read frames, not lines: a 4-byte big-endian length, then that many bytes
    #[arg(long)]
    binary: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    const ROLE: Option<Role> = Some(Role::Sink);
}

pub fn run(options: &Options) -> Result<()> {
    let mut values = options.settings.values()?;
    if values.get("producerId").is_some_and(|id| !id.is_null()) {
        values.entry("record").or_insert(true.into());
    }
    let config = parse(&values, SinkConfig::from_json)?;
    let splitter = Splitter::new(options.binary, config.initial_buffer_capacity.size());
    let (stop, mut sink) = (Stop::on_signal(), Sink::create(config.clone())?);
    if let Some(last) = sink.resume_value() {
        say(format_args!("resuming after {} {last}, the last that is recorded", splitter.unit()));
    }
    let (published, report) = (publish_input(&mut sink, &config, splitter, &stop), sink.report().clone());
    if sink.close().is_ok() {
        return published;
    }
    if let Err(failure) = published {
        say(failure.message);
    }
    Err(Exit::Lost.because(report.last_error()))
}

/// Publishes standard input, to its end or to a signal.
pub fn publish_input(sink: &mut Sink, config: &SinkConfig, splitter: Splitter, stop: &Stop) -> Result<()> {
    let (patience, unit) = (Duration::from_nanos(config.offer_timeout_nanos.0 as u64), splitter.unit());
    let mut publisher = Publisher { sink, stop, patience, is_numbered: config.producer_id.is_some(), number: 1 };
    publisher.publish_input(splitter).map_err(|cause| {
        // The sink has counted a message that it found too long, but cannot know that any other was given up.
        let meters = &publisher.sink.report().meters;
        if meters.dropped_count.get() == 0 {
            meters.dropped_count.add(1);
            meters.share_mishaps();
        }
        Exit::Lost.because(format_args!("{unit} {} and all after it were dropped: {cause}", publisher.number))
    })?;
    let count = publisher.number - 1;
    match sink.resume_value().filter(|&recorded| (1..recorded).contains(&count) && !stop.is_asked()) {
        Some(recorded) => Err(Exit::Lost.because(format_args!(
            "nothing was published: the input ends with {unit} {count}, but this producerId has recorded {recorded}, so \
             it is not the same input. Give it another --producer-id"
        ))),
        None => Ok(()),
    }
}

struct Publisher<'a> {
    sink: &'a mut Sink,
    stop: &'a Stop,
    patience: Duration,
    /// Each message's value is its number.
    is_numbered: bool,
    /// The number of the next message, counted from 1.
    number: i64,
}

impl Publisher<'_> {
    /// Stops at the first message that it cannot publish, so that what was published has no holes.
    fn publish_input(&mut self, mut splitter: Splitter) -> Result<(), String> {
        let unreadable = |error| format!("cannot read standard input: {error}");
        // Unlike `io::stdin`, this does not take a descriptor that cannot be read for empty input.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned().map_err(unreadable)?);
        // The read of a file always returns, however busy the machine is.
        let last_wait =
            if input.metadata().map_err(unreadable)?.is_file() { Duration::MAX } else { LAST_READ_PATIENCE };
        let reads = read_in_background(input);
        loop {
            let read = reads.recv_timeout(TICK).ok().transpose().map_err(unreadable)?;
            // Ctrl-C also ends the program that feeds the pipe, perhaps in the middle of a line.
            if self.stop.is_asked() {
                let read =
                    read.map(Ok).or_else(|| reads.recv_timeout(last_wait).ok()).transpose().map_err(unreadable)?;
                let has_input = !splitter.is_empty() || read.is_some_and(|bytes| !bytes.is_empty());
                return if has_input { Err("interrupted".to_owned()) } else { Ok(()) };
            }
            let Some(bytes) = read else { continue };
            splitter.push(&bytes);
            while let Some(message) = splitter.next_message().map_err(|malformed| malformed.to_string())? {
                self.publish(message)?;
            }
            if bytes.is_empty() {
                return Ok(());
            }
        }
    }

    /// Publishes one message. Unlike the sink's own `offer`, this waits out a reconnection, and gives way to a signal.
    fn publish(&mut self, message: &[u8]) -> Result<(), String> {
        let mut backoff = None;
        while let Err(status) = self.sink.try_offer_with(message, self.is_numbered.then_some(self.number)) {
            let cause = || self.sink.report().last_error();
            if !status.is_retry() {
                return Err(cause());
            }
            if self.stop.is_asked() {
                return Err(format!("interrupted while waiting: {}", cause()));
            }
            if !backoff.get_or_insert_with(|| Backoff::until(Deadline::after(self.patience))).pause() {
                return Err(format!("{}. To wait beyond {:?}, raise --offer-timeout-nanos", cause(), self.patience));
            }
        }
        self.number += 1;
        Ok(())
    }
}

/// A signal does not end a read, so another thread does the reading. An empty read is the last.
fn read_in_background(mut input: File) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = sync_channel(1);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let read = input.read(&mut buffer).map(|length| buffer[..length].to_vec());
            let is_last = read.as_ref().map_or(true, Vec::is_empty);
            if sender.send(read).is_err() || is_last {
                return;
            }
        }
    });
    receiver
}
