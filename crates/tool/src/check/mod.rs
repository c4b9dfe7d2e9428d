//! `aconn check`.

mod host;
mod outcome;
mod trial;

use crate::attach::Attachment;
use crate::console::{print, table};
use crate::failure::{Exit, Result};
use crate::settings::{Entry, Flags, Object, Pick, Role, Scope, parse};
use aconn_base::config::{ArchiveConfig, ClusterConfig, Connection, SinkConfig, SourceConfig};
use aconn_protocol::{BlockingArchive, BlockingClient};
use outcome::Outcome;
use serde_json::json;
use std::path::PathBuf;

const CONFIGURATION: &str = "configuration";
const RECORDING: &str = "recording";

const EXAMPLES: &str = "\
It neither reads from the stream nor writes to it. With a Cluster or a sequencer's sink it opens a session and closes it.
The exit code is 2 if the file is invalid, and 1 if a check failed.

Examples:
  aconn check source.json
  aconn check server.yaml --offline
  aconn check server.yaml --sink orders --json";

/// Validate a configuration file, and try it on this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A JSON, YAML or Mongoose file
    #[arg(value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: PathBuf,
    /// What the file is for. By default its keys decide, or else it is a source's
    #[arg(long = "as", value_name = "ROLE")]
    role: Option<Role>,
    /// Only validate it
    #[arg(long)]
    offline: bool,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    flags: Flags<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        Role::Sink.has(key)
    }
}

/// Each check's name, and how it went.
type Findings = Vec<(&'static str, Outcome)>;

pub fn run(options: &Options) -> Result<()> {
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for entry in options.pick.read(&options.config)? {
        let role = entry.name.as_ref().and(entry.role).or(options.role).or(entry.role).unwrap_or(Role::Source);
        let handle = entry.name.clone().unwrap_or(role.name().to_owned());
        for (check, outcome) in examine(options, entry, role) {
            let [result, detail] = outcome.parts();
            failed.extend(outcome.has_failed().then(|| (check, format!("{handle}: {detail}"))));
            rows.push([&handle, check, result, detail].map(str::to_owned));
        }
    }
    let object = |[handle, check, result, detail]: [String; 4]| json!({"handle": handle, "check": check, "result": result, "detail": detail});
    print(&match options.json {
        true => format!("{:#}\n", rows.into_iter().map(object).collect::<serde_json::Value>()),
        false => table(["HANDLE", "CHECK", "RESULT", "DETAIL"], rows.into_iter()),
    })?;
    let invalid = failed.iter().find(|(check, _)| *check == CONFIGURATION);
    let Some((_, cause)) = invalid.or(failed.first()) else { return Ok(()) };
    Err(if invalid.is_some() { Exit::Usage } else { Exit::Failed }.because(cause).within(options.config.display()))
}

fn examine(options: &Options, entry: Entry, role: Role) -> Findings {
    let is_guess = entry.role.or(options.role).is_none();
    let candidate = match Candidate::new(role, &options.flags.over(entry.values)) {
        Ok(candidate) => candidate,
        Err(failure) => return vec![(CONFIGURATION, Outcome::Failed(failure.message))],
    };
    let Connection { channel, stream_id, .. } = &candidate.connection;
    let hint = if is_guess { " (for a sink, add --as sink)" } else { "" };
    let summary = match (&candidate.cluster, candidate.members()) {
        (Some(cluster), _) => format!("a valid cluster session with {}", cluster.address()),
        (None, Some(members)) => format!("a valid {} of {members}{hint}", role.name()),
        (None, None) => format!("a valid {} on {channel} stream {stream_id}{hint}", role.name()),
    };
    let mut findings = vec![(CONFIGURATION, Outcome::Ok(summary))];
    if !options.offline {
        candidate.try_out(&mut findings);
    }
    findings
}

struct Candidate {
    role: Role,
    connection: Connection,
    uses_archive: bool,
    /// The configuration of a source that replays.
    replay: Option<SourceConfig>,
    cluster: Option<ClusterConfig>,
    /// The configuration of a sink that writes to a sequencer.
    sequenced: Option<SinkConfig>,
}

impl Candidate {
    fn new(role: Role, values: &Object) -> Result<Self> {
        let cluster = (role == Role::Cluster).then(|| parse(values, ClusterConfig::from_json)).transpose()?;
        let (connection, uses_archive, replay, sequenced) = if let Some(cluster) = &cluster {
            (cluster.source().connection(), false, None, None)
        } else if role == Role::Source {
            let config = parse(values, SourceConfig::from_json)?;
            (config.connection(), config.uses_archive(), config.uses_archive().then_some(config), None)
        } else {
            let config = parse(values, SinkConfig::from_json)?;
            (config.connection(), config.uses_archive(), None, config.sequencer.is_some().then_some(config))
        };
        Ok(Self { role, connection, uses_archive, replay, cluster, sequenced })
    }

    /// The key that comes in place of a channel, and its value.
    fn members(&self) -> Option<String> {
        let of_log = || Some(format!("clusterLog {}", self.replay.as_ref()?.cluster_log.as_ref()?));
        self.connection.sequencer.as_ref().map(|members| format!("sequencer {members}")).or_else(of_log)
    }

    fn try_out(&self, findings: &mut Findings) {
        let Connection { channel, destinations, .. } = &self.connection;
        let memory = match self.members() {
            Some(_) => host::shared_memory_for_members(&self.connection),
            None => host::shared_memory(&self.connection),
        };
        let has_room = !memory.has_failed();
        findings.push(("shared memory", memory));
        if !channel.is_ipc() {
            findings.push(("socket buffers", host::socket_buffers(&self.connection)));
        }
        if channel.is_multicast() {
            findings.push(("multicast", host::multicast_interface(channel)));
        }
        // A directory that was made here could be of another user than its host, so a missing one has a stand-in.
        let is_missing = self.connection.embedded_archive.as_ref().is_some_and(|recordings| !recordings.exists());
        let stand_in = is_missing.then(tempfile::tempdir).and_then(Result::ok);
        let recordings = stand_in.as_ref().map(|it| it.path().to_owned()).or(self.connection.embedded_archive.clone());
        let attachment = match Attachment::new(&Connection { embedded_archive: recordings, ..self.connection.clone() })
        {
            Ok(attachment) => attachment,
            Err(failure) => return findings.push(("driver", Outcome::Failed(failure.message))),
        };
        findings.push(("driver", trial::driver(&self.connection, &attachment)));
        // What follows takes shared memory, which a driver that is in use may need.
        if let (true, Some(cluster)) = (has_room, &self.cluster) {
            findings.push(("session", trial::session(&attachment, cluster)));
        } else if let (true, Some(config)) = (has_room, self.replay.as_ref().filter(|it| it.reads_cluster_log())) {
            findings.push(("log", trial::log(&attachment, config)));
        } else if let (true, Some(config)) = (has_room, &self.sequenced) {
            findings.push(("session", trial::sequencer(&attachment, config)));
        } else if has_room {
            findings.push(("channel", trial::channel(&attachment.client, self.role, channel, destinations)));
            if self.uses_archive {
                self.try_archives(&attachment.client, findings);
            }
        }
    }

    fn try_archives(&self, client: &BlockingClient, findings: &mut Findings) {
        self.connection.each_archive().iter().for_each(|config| self.try_archive(client, config, findings));
        // It is enough for one of several Archives to hold the recording.
        if findings.iter().any(|(check, outcome)| *check == RECORDING && !outcome.has_failed()) {
            for (_, outcome) in
                findings.iter_mut().filter(|(check, outcome)| *check == RECORDING && outcome.has_failed())
            {
                *outcome = Outcome::Warning(outcome.parts()[1].to_owned());
            }
        }
    }

    fn try_archive(&self, client: &BlockingClient, archive_config: &ArchiveConfig, findings: &mut Findings) {
        let archive = match BlockingArchive::connect(client, archive_config) {
            Ok(archive) => archive,
            Err(error) => return findings.push(("archive", Outcome::Failed(error.message))),
        };
        let requests = &archive_config.control_request_channel;
        findings.push(("archive", Outcome::Ok(format!("it answers on {requests}"))));
        if let Some(config) = &self.replay {
            findings.push((RECORDING, trial::recording(&archive, config)));
            let channel = archive_config.replay_channel.as_ref().unwrap_or(&config.replay_channel);
            findings.push(("replay channel", trial::channel(client, Role::Source, channel, &[])));
        }
    }
}
