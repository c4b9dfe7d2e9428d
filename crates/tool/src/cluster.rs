//! `aconn cluster`.

use crate::console::say;
use crate::failure::{Exit, Result};
use crate::framing::Splitter;
use crate::publish::publish_input;
use crate::settings::{Role, Scope, Settings, parse};
use crate::signals::{Stop, TICK};
use crate::subscribe::{Format, Losses, Output, describe};
use aconn_base::config::ClusterConfig;
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_SESSION_JOINED, Event};
use aconn_core::source::Source;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const EXAMPLES: &str = "\
The cluster acknowledges nothing, so the exit code is 3 after a change of leader or of session. Nothing is sent again.

Examples:
  aconn cluster --config cluster.json < orders.txt > replies.txt
  echo hello | aconn cluster --launch-embedded-driver --count 1 \\
      --ingress-endpoints 0=127.0.0.1:9002 --egress-channel 'aeron:udp?endpoint=127.0.0.1:0'";

/// Send standard input to an Aeron Cluster, a message a line, and write its replies to standard output
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Stop after this many replies, however long they take
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Once the input has ended, stop when no reply has come for this long
    #[arg(long, value_name = "N", default_value_t = 1000, conflicts_with = "count")]
    linger_millis: u64,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    const ROLE: Option<Role> = Some(Role::Cluster);
}

pub fn run(options: &Options) -> Result<()> {
    let config = parse(&options.settings.values()?, ClusterConfig::from_json)?;
    let (sink_config, output) = (config.sink(), Output::new(options.format)?);
    let (mut sink, mut source) = aconn_core::cluster::connect(config)?;
    let (stop, input_end) = (Stop::on_signal(), OnceLock::new());
    let (published, read) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let read = read_replies(options, &mut source, output, &stop, &input_end);
            stop.ask();
            read
        });
        let splitter = Splitter::new(options.format.binary, sink_config.initial_buffer_capacity.size());
        let published = publish_input(&mut sink, &sink_config, splitter, &stop);
        _ = input_end.set(Instant::now());
        // The replies to what was not sent would be waited for in vain.
        if published.is_err() && options.count.is_some() {
            stop.ask();
        }
        (published, reader.join().expect("the reader does not panic"))
    });
    let report = sink.report().clone();
    let closed = sink.close().map_err(|_| Exit::Lost.because(report.last_error()));
    let mut failures = [read, published, closed].into_iter().filter_map(Result::err);
    let first = failures.next();
    failures.for_each(|failure| say(failure.message));
    first.map_or(Ok(()), Err)
}

fn read_replies(
    options: &Options,
    source: &mut Source,
    mut output: Output,
    stop: &Stop,
    input_end: &OnceLock<Instant>,
) -> Result<()> {
    let (mut events, mut losses) = ([Event::default(); 256], Losses::default());
    let (mut left, mut last_event) = (options.count.unwrap_or(u64::MAX), Instant::now());
    let (linger, report) = (Duration::from_millis(options.linger_millis), source.report().clone());
    while left > 0 && !stop.is_asked() {
        if source.wait(TICK) == Err(Status::TimedOut) {
            let quiet_since = input_end.get().filter(|_| options.count.is_none()).map(|&end| last_event.max(end));
            if quiet_since.is_some_and(|since| since.elapsed() >= linger) {
                break;
            }
            continue;
        }
        let room = left.min(events.len() as u64) as usize;
        for lent in source.receive(&mut events[..room]).map_err(|status| status.because(report.last_error()))? {
            if lent.event.kind == ACONN_EVENT_MESSAGE {
                output.add(lent.event, lent.payload);
                left -= 1;
                continue;
            }
            output.add_notice(lent.event);
            losses.note(lent.event, true);
            if lent.event.kind != ACONN_EVENT_SESSION_JOINED || losses.verdict().is_err() {
                say(describe(lent.event));
            }
        }
        last_event = Instant::now();
        if !output.write().1? {
            break;
        }
    }
    losses.verdict()
}
