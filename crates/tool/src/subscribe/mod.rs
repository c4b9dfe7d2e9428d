//! `aconn sub`.

mod checkpoint;
mod decoded;
mod destination;
mod format;
mod journal;
mod jsonl;
mod notices;
mod output;
mod pace;
mod progress;

pub use decoded::{origin, read_schema};
pub use format::{Format, Style};
pub use notices::{Losses, describe};
pub use output::Output;
pub use progress::Progress;

use crate::failure::{Failure, Result};
use crate::settings::{Role, Scope, Settings, parse};
use crate::signals::{Stop, TICK};
use aconn_base::config::SourceConfig;
use aconn_base::deadline::Every;
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_REPLAY_ENDED, Event};
use aconn_core::source::Source;
use checkpoint::CheckpointFile;
use decoded::Decoded;
use pace::{Pace, Paced};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MAX_BATCH: u64 = 1024;
/// Between saves of the checkpoint, and between moves of the progress bar.
const UPKEEP_PERIOD: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  aconn sub --stream-id 1001 --count 10
  aconn sub --stream-id 1001 --mode archive --show-position
  aconn sub --stream-id 1001 --mode catch_up --checkpoint orders.checkpoint >> orders.txt
  aconn sub --stream-id 1001 --mode archive --from 2026-03-02T14:02:00Z --until 2026-03-02T14:03:00Z --format jsonl
  aconn sub --sequencer 0=10.0.0.1:9000,1=10.0.0.2:9000,2=10.0.0.3:9000 --stream-ids 1001,1002 --checkpoint orders.checkpoint
  aconn sub --stream-id 1001 --schema ticks.xml
  aconn sub --stream-id 1001 --mode archive --order value --last 1000 --pace 10
  aconn sub --config server.yaml --sink orders";

/// Write a stream to standard output, a message a line: live, or from the Archive
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Stop after this many messages
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Start from the checkpoint in this file, if it exists, and keep it up to date with what was written
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    checkpoint: Option<PathBuf>,
    /// Say on standard error when sessions join and leave, and every other event
    #[arg(long)]
    show_events: bool,
    /// Decode each message by this SBE schema, and write it as a line of JSON
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath, conflicts_with_all = ["binary", "show_session", "show_position"])]
    schema: Option<PathBuf>,
    /// Replay at the speed that was recorded, or at this multiple of it. The values must be times
    #[arg(long, value_name = "SPEED", num_args = 0..=1, default_missing_value = "1", value_parser = pace::parse_speed)]
    pace: Option<f64>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    const ROLE: Option<Role> = Some(Role::Source);
}

pub fn run(options: &Options) -> Result<()> {
    let mut config = parse(&options.settings.values()?, SourceConfig::from_json)?;
    config.binary_mode |= options.format.binary || options.format.style == Some(Style::Jsonl);
    config.binary_mode |= options.schema.is_some();
    let schema = options.schema.as_deref().map(read_schema).transpose()?;
    let checkpoint = options.checkpoint.as_deref().map(|path| CheckpointFile::resume(path, &mut config)).transpose()?;
    // A `startPosition` is proved right only by reading from it, so it is not saved before that.
    let keeps_start = config.start_position.is_none() || options.count == Some(0);
    let mut output = Output::new(options.format)?;
    output.decoded = schema.map(Decoded::new);
    if let Some(checkpoint) = &checkpoint {
        output.destination.keep_journal(&checkpoint.journal_path(), checkpoint.existed() && !options.format.binary)?;
    }
    let mut reader = Reader {
        output,
        // Messages on the terminal show progress by themselves, and would tear the bar.
        progress: Progress::new(!io::stdout().is_terminal()),
        stop: Stop::on_signal(),
        losses: Losses::default(),
        wanted: options.count.unwrap_or(u64::MAX),
        shows_events: options.show_events,
        is_live: !config.uses_archive(),
        is_of_log: config.reads_cluster_log(),
        pace: options.pace.map(|speed| Pace::new(speed, &config)).transpose()?,
        source: Source::create(config).map_err(|error| match &checkpoint {
            Some(checkpoint) => checkpoint.explain(error),
            None => error.into(),
        })?,
        checkpoint,
    };
    if let Some(checkpoint) = &mut reader.checkpoint {
        checkpoint.verify(&mut reader.source)?;
        // Saving where this run starts keeps a later run from beginning at a later recording.
        if keeps_start {
            checkpoint.advance(&mut reader.source, &[])?;
            reader.save()?;
        }
    }
    reader.source.start_complete();
    let outcomes = [
        reader.copy(),
        reader.finish(),
        reader.losses.verdict(),
        reader.output.decoded.as_ref().map_or(Ok(()), Decoded::verdict),
    ];
    if let split @ 1.. = reader.output.split_count {
        reader.progress.say(format_args!("{split} messages held a newline, so took several lines: use --binary"));
    }
    let mut failures = outcomes.into_iter().filter_map(Result::err);
    let first = failures.next();
    let is_new = |failure: &Failure| first.as_ref().is_some_and(|first| first.message != failure.message);
    failures.filter(is_new).for_each(|failure| reader.progress.say(failure.message));
    first.map_or(Ok(()), Err)
}

struct Reader {
    source: Source,
    output: Output,
    checkpoint: Option<CheckpointFile>,
    progress: Progress,
    stop: Stop,
    losses: Losses,
    wanted: u64,
    shows_events: bool,
    is_live: bool,
    is_of_log: bool,
    pace: Option<Pace>,
}

impl Reader {
    fn copy(&mut self) -> Result<()> {
        let mut events = vec![Event::default(); MAX_BATCH as usize];
        let mut upkeep = Every::new(UPKEEP_PERIOD, Instant::now());
        while self.wanted > 0 && !self.stop.is_asked() {
            match self.source.wait(TICK) {
                // No more is read than is wanted, so that the rest is neither consumed nor checkpointed.
                Ok(()) => self.copy_batch(&mut events[..self.wanted.min(MAX_BATCH) as usize])?,
                Err(Status::TimedOut) => {
                    self.checkpoint.as_mut().map_or(Ok(()), |it| it.pass_quiet_entries(&mut self.source))?
                }
                Err(status) => return Err(status.because(self.source.report().last_error()).into()),
            }
            if self.wanted > 0 && (upkeep.is_due(Instant::now()) || self.stop.is_asked()) {
                if self.output.destination.has_lost_reader() {
                    self.abandon();
                }
                self.save()?;
                self.progress.update(&self.source.metrics());
            }
        }
        Ok(())
    }

    fn copy_batch(&mut self, events: &mut [Event]) -> Result<()> {
        let report = self.source.report().clone();
        let batch = self.source.receive(events).map_err(|status| Failure::from(status.because(report.last_error())))?;
        let (mut count, mut paced) = (batch.len(), Paced::default());
        for (index, lent) in batch.enumerate() {
            if lent.event.kind == ACONN_EVENT_MESSAGE {
                let is_due =
                    |pace: &mut Pace| pace.await_due(lent.event.value, &mut self.output, &self.stop, &mut paced);
                if !self.pace.as_mut().is_none_or(is_due) {
                    count = index;
                    break;
                }
                self.output.add(lent.event, lent.payload);
                self.wanted -= 1;
                continue;
            }
            self.output.add_notice(lent.event);
            self.losses.note(lent.event, self.is_live);
            if self.shows_events {
                self.progress.say(notices::describe_in(lent.event, self.is_of_log));
            }
        }
        let events = &events[..count];
        let (whole, written) = paced.write_rest(&mut self.output);
        if let Some(checkpoint) = &mut self.checkpoint {
            let first_unwritten = (0..count).filter(|&index| events[index].kind == ACONN_EVENT_MESSAGE).nth(whole);
            checkpoint.advance(&mut self.source, &events[..first_unwritten.unwrap_or(count)])?;
        }
        if !written? {
            self.abandon();
        }
        if events.iter().any(|event| event.kind == ACONN_EVENT_REPLAY_ENDED) {
            self.wanted = 0;
        }
        Ok(())
    }

    /// The reader has gone. The latest messages may have died in the pipe, so the checkpoint stays as last saved.
    fn abandon(&mut self) {
        (self.wanted, self.checkpoint) = (0, None);
    }

    fn save(&mut self) -> Result<()> {
        self.checkpoint.as_mut().map_or(Ok(()), |checkpoint| checkpoint.save(|| self.output.destination.secure()))
    }

    fn finish(&mut self) -> Result<()> {
        // On a full disk, the room that the journal took lets the checkpoint be saved.
        self.output.destination.end_journal();
        if self.checkpoint.is_some() { self.save() } else { self.output.destination.secure() }
    }
}
