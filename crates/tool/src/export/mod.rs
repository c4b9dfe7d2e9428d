//! `aconn export`.

mod files;

use crate::failure::{Exit, Failure, Result};
use crate::settings::{Role, Scope, Settings, parse};
use crate::signals::{Stop, TICK};
use crate::subscribe::{Losses, Progress, origin, read_schema};
use aconn_base::config::{Mode, Recordings, SourceConfig};
use aconn_base::deadline::Every;
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_REPLAY_ENDED, Event};
use aconn_core::source::Source;
use aconn_tables::{Decoder, Schema, TableId};
use files::Files;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_BATCH: usize = 1024;
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  aconn export --stream-id 1001 --schema ticks.xml --output ticks
  aconn export --stream-id 1001 --schema ticks.xml --template Trade --output trades.parquet
  aconn export --stream-id 1001 --from 2026-03-02T00:00:00Z --until 2026-03-03T00:00:00Z --output raw.parquet";

/// Write all recordings of a stream, or a range of them, as Parquet
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A file whose name ends in .parquet, or else a new directory, which gets a file for each template
    #[arg(long, short, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    output: PathBuf,
    /// Decode the messages by this SBE schema. Without one, each payload is written as bytes
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    schema: Option<PathBuf>,
    /// Pass over the schema's other templates
    #[arg(long, value_name = "NAME", requires = "schema")]
    template: Option<String>,
    /// Replace the .parquet file, if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    const ROLE: Option<Role> = Some(Role::Source);
}

pub fn run(options: &Options) -> Result<()> {
    let mut values = options.settings.values()?;
    values.entry("mode").or_insert("ARCHIVE".into());
    let mut config = parse(&values, SourceConfig::from_json)?;
    if config.mode() != Mode::Archive {
        return Err(Exit::Usage.because("an export has to end, so it reads only what is recorded: use --mode archive"));
    }
    // A file that had only a publisher's latest run would look as whole as any other.
    if !values.contains_key("recordings") && config.starts_with_latest() && !config.reads_cluster_log() {
        config.recordings = Recordings::All;
    }
    config.binary_mode = true;
    let schema = options.schema.as_deref().map(read_schema).transpose()?.map(Arc::new);
    let only = schema.as_ref().zip(options.template.as_ref()).map(|(schema, name)| schema.template_named(name));
    let mut decoder = Decoder::new(schema.clone(), only.transpose().map_err(|cause| Exit::Usage.because(cause))?);

    // Ctrl-C is caught before there is anything to remove.
    let (stop, progress) = (Stop::on_signal(), Progress::new(true));
    let mut files = Files::begin(&options.output, options.overwrite, tables(schema.as_deref(), &decoder))?;
    let losses = copy(&mut Source::create(config)?, &mut decoder, &mut files, &stop, &progress)?;
    files.write(decoder.take_all_batches())?;
    drop(progress);
    let undecoded_path = files.finish(|table| decoder.columns(table))?;

    let undecoded = undecoded_path.map(|path| format!("{}. See {}", decoder.undecoded, path.display()));
    let complaints: Vec<_> = losses.verdict().err().map(|it| it.message).into_iter().chain(undecoded).collect();
    if complaints.is_empty() { Ok(()) } else { Err(Exit::Lost.because(complaints.join("; "))) }
}

/// The tables that get a file even if they have no rows, with their names.
fn tables(schema: Option<&Schema>, decoder: &Decoder) -> Vec<(TableId, String)> {
    let Some(schema) = schema else { return vec![(TableId::Payloads, "messages".to_owned())] };
    let names = schema.template_names().enumerate().filter(|(index, _)| decoder.templates().contains(index));
    names.map(|(index, name)| (TableId::Template(index), name.to_owned())).collect()
}

/// Succeeds only once the replay has ended.
fn copy(
    source: &mut Source,
    decoder: &mut Decoder,
    files: &mut Files,
    stop: &Stop,
    progress: &Progress,
) -> Result<Losses> {
    let (mut events, mut losses) = (vec![Event::default(); MAX_BATCH], Losses::default());
    let (report, mut redraw) = (source.report().clone(), Every::new(PROGRESS_PERIOD, Instant::now()));
    let failure = |status: Status| Failure::from(status.because(report.last_error()));
    source.start_complete();
    progress.show(source.metrics().lag_bytes);
    while !stop.is_asked() {
        match source.wait(TICK) {
            Ok(()) | Err(Status::TimedOut) => {}
            Err(status) => return Err(failure(status)),
        }
        for lent in source.receive(&mut events).map_err(failure)? {
            match lent.event.kind {
                ACONN_EVENT_MESSAGE => _ = decoder.push(origin(lent.event), lent.payload),
                ACONN_EVENT_REPLAY_ENDED => return Ok(losses),
                _ => losses.note(lent.event, false),
            }
        }
        files.write(decoder.take_full_batches())?;
        if redraw.is_due(Instant::now()) {
            progress.update(&source.metrics());
        }
    }
    Err(Exit::Failed.because("the export was stopped, so nothing was written"))
}
