//! `aconn pub`.

mod jsonl;

use crate::console::say;
use crate::failure::{Exit, Result};
use crate::framing::{MAX_MESSAGE_BYTES, Splitter};
use crate::settings::{Role, Scope, Settings, parse};
use crate::signals::{Stop, TICK};
use crate::subscribe::Style;
use aconn_base::config::SinkConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::metrics::AnyMeters;
use aconn_core::sink::Sink;
use jsonl::Line;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

/// After a signal, how long a read of a pipe or a terminal has to show that input was waiting.
const LAST_READ_PATIENCE: Duration = Duration::from_millis(200);
/// How long an offer or the close waits for a sequencer, unless the options say. A file fills the sink at once, and must
/// outlast an election.
const SEQUENCER_PATIENCE: Duration = Duration::from_secs(15);

const EXAMPLES: &str = "\
Examples:
  echo hello | aconn pub --stream-id 1001
  aconn pub --stream-id 1001 --record < orders.txt
  aconn pub --stream-id 1001 --producer-id monday < orders.txt
  aconn pub --stream-id 1001 --sequencer 0=127.0.0.1:9000 < orders.txt
  aconn sub --stream-id 1001 --mode archive --format jsonl | aconn pub --stream-id 1002 --record --format jsonl
  aconn pub --config server.yaml --feed prices --binary < prices.bin";

/// Publish standard input, a message a line, and drain before exiting
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Read frames, not lines: a 4-byte big-endian length, then that many bytes
    #[arg(long)]
    binary: bool,
    /// `jsonl` reads what `sub --format jsonl` writes, and publishes each message with its value
    #[arg(long, value_name = "NAME", ignore_case = true, conflicts_with = "binary")]
    format: Option<Style>,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    const ROLE: Option<Role> = Some(Role::Sink);
}

pub fn run(options: &Options) -> Result<()> {
    let mut values = options.settings.values()?;
    if values.get("sequencer").is_some_and(|members| !members.is_null()) {
        values.entry("offerTimeoutNanos").or_insert((SEQUENCER_PATIENCE.as_nanos() as u64).into());
        values.entry("closeTimeoutMillis").or_insert((SEQUENCER_PATIENCE.as_millis() as u64).into());
    } else if values.get("producerId").is_some_and(|id| !id.is_null()) {
        values.entry("record").or_insert(true.into());
    }
    let is_jsonl = options.format == Some(Style::Jsonl);
    if is_jsonl {
        values.entry("initialBufferCapacity").or_insert(MAX_MESSAGE_BYTES.into());
    }
    let config = parse(&values, SinkConfig::from_json)?;
    let capacity = config.initial_buffer_capacity.size();
    let splitter = match is_jsonl {
        true => Splitter::of_json_lines(jsonl::longest_line(capacity.min(MAX_MESSAGE_BYTES))),
        false => Splitter::new(options.binary, capacity),
    };
    let (stop, mut sink) = (Stop::on_signal(), Sink::create(config.clone())?);
    if let Some(last) = sink.resume_value() {
        let unit = if is_jsonl { "the value" } else { splitter.unit() };
        say(format_args!("resuming after {unit} {last}, the last that is recorded"));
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
    let (is_numbered, is_jsonl) = (config.producer_id.is_some(), splitter.is_of_json_lines());
    let mut publisher = Publisher { sink, stop, patience, is_numbered, number: 1, last_value: None, loss_count: 0 };
    publisher.publish_input(splitter).map_err(|cause| {
        // The sink has counted a message that it found too long, but cannot know that any other was given up.
        let meters = &publisher.sink.report().meters;
        if meters.dropped_count.get() == 0 {
            meters.dropped_count.add(1);
            meters.share_mishaps();
        }
        Exit::Lost.because(format_args!("{unit} {} and all after it were dropped: {cause}", publisher.number))
    })?;
    if let count @ 1.. = publisher.loss_count {
        say(format_args!(
            "{count} of the input's notices say that messages may be missing from it, and so from this copy"
        ));
    }
    let unit = if is_jsonl { "the value" } else { unit };
    match (publisher.last_value, sink.resume_value()) {
        (Some(last), Some(recorded)) if last < recorded && !stop.is_asked() => Err(Exit::Lost.because(format_args!(
            "nothing was published: the input ends with {unit} {last}, but this producerId has recorded {recorded}, so \
             it is not the same input. Give it another --producer-id"
        ))),
        _ => Ok(()),
    }
}

struct Publisher<'a> {
    sink: &'a mut Sink,
    stop: &'a Stop,
    patience: Duration,
    /// A message's value is its number, unless the input gives it one.
    is_numbered: bool,
    /// The number of the next line or frame, counted from 1.
    number: i64,
    last_value: Option<i64>,
    /// How many of the input's notices were of a loss.
    loss_count: u64,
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
        let (reads, is_jsonl) = (read_in_background(input), splitter.is_of_json_lines());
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
                if is_jsonl {
                    self.publish_line(message)?;
                } else {
                    self.publish(message, None)?;
                }
                self.number += 1;
            }
            if bytes.is_empty() {
                return Ok(());
            }
        }
    }

    fn publish_line(&mut self, line: &[u8]) -> Result<(), String> {
        match jsonl::read(line)? {
            Line::Message { payload, value } => self.publish(&payload, value)?,
            Line::Loss => self.loss_count += 1,
            Line::Nothing => {}
        }
        Ok(())
    }

    /// Publishes one message. Unlike the sink's own `offer`, this waits out a reconnection, and gives way to a signal.
    fn publish(&mut self, message: &[u8], value: Option<i64>) -> Result<(), String> {
        let value = value.or(self.is_numbered.then_some(self.number));
        // The sink would take such a value for a repeat if an earlier run has recorded a higher one.
        if let Some((value, last)) =
            value.zip(self.last_value).filter(|(value, last)| self.is_numbered && value <= last)
        {
            return Err(format!(
                "its value, {value}, is not above the one before, {last}: with producerId, values must rise"
            ));
        }
        let mut backoff = None;
        while let Err(status) = self.sink.try_offer_with(message, value) {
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
        self.last_value = value;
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
