//! `aconn sequencer`. This file is its command line. The tool readies the directory, and then becomes the member's JVM,
//! whose classes are in `crates/launcher/java/sequencer`.

mod directory;
mod member;
mod properties;

pub use directory::driver_link;

use crate::archive::secret;
use crate::console::{print, say};
use crate::failure::{Exit, Result};
use crate::purge::units;
use aconn_base::config::{Members, SequencerPort};
use aconn_base::ids::{MemberId, Position};
use aconn_base::logging;
use aconn_base::os::Access;
use aconn_launcher::{Driver, Jvm, Removal, Settings};
use directory::Directory;
use member::Member;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

const MAIN_CLASS: &str = "io.aeron.archive.MemberMain";

const EXAMPLES: &str = "\
It needs Java 17 or later, on the PATH or in JAVA_HOME. Each member takes five UDP ports, from the one in --members on.
A new cluster of three starts once all three are there. A member with an empty directory copies the log of the others.

Examples:
  aconn sequencer
  aconn sequencer --member 0 --members 0=10.0.0.1:9000,1=10.0.0.2:9000,2=10.0.0.3:9000 --dir /var/lib/aconn/sequencer

Exit codes:
  0  it was asked to stop
  1  the disk or shared memory is full, a part of it has died, or Java or the jar is missing
  2  a wrong flag or property, or the directory is another member's or another cluster's
  4  its directory or one of its ports is in use
  5  its log is damaged, or behind the purge";

/// Run one member of a replicated sequencer, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Which of the members this is. It may be left out if there is only one
    #[arg(long, value_name = "ID")]
    member: Option<MemberId>,
    /// One member or three, as ID=HOST:PORT joined by commas. Sinks and sources take the same text as `sequencer`
    #[arg(long, value_name = "MEMBERS", default_value = "0=127.0.0.1:9000")]
    members: Members,
    /// Where the log is kept
    #[arg(long, value_name = "DIR", default_value = "aeron-sequencer", value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// Purge what is older than this, such as 36h or 7d
    #[arg(long, value_name = "AGE", value_parser = units::duration)]
    max_age: Option<Duration>,
    /// Purge the oldest until the log takes at most this, such as 500M or 2T. K is 1024
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_size: Option<i64>,
    /// Have every member keep what this checkpoint needs: a file of `aconn sub`, or one that holds a token. Repeat it for each
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    checkpoint: Vec<PathBuf>,
    /// Keep no log for this member while it is away. It may then need --rejoin
    #[arg(long, value_name = "ID")]
    abandon: Option<MemberId>,
    /// Once the other two have a leader, replace this member's log with a copy of theirs
    #[arg(long)]
    rejoin: bool,
    /// Take over a directory that was another member's, or was made for other addresses
    #[arg(long)]
    adopt: bool,
    /// Do not sync the log to disk. A power cut of two members can then lose what was acknowledged
    #[arg(long)]
    no_sync: bool,
    /// Share its files with this group: a name or a number
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// Holds the secret that removing data over UDP needs. By default it is ACONN_ARCHIVE_SECRET, or nobody can
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    secret_file: Option<PathBuf>,
    /// The directory of the member's own media driver. By default one in /dev/shm that is named after --dir
    #[arg(long, alias = "aeron-dir", value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    aeron_directory_name: Option<PathBuf>,
    /// Aeron's jar. By default that of AERON_JAR, or else the one that is installed with this tool
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    jar: Option<PathBuf>,
    /// Any property of Aeron's
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// Only print the lowest position that a checkpoint needs. A running member asks this of the tool
    #[arg(long, hide = true)]
    print_needed: bool,
}

impl Options {
    fn access(&self) -> Result<Access> {
        let of_group = |group: &String| {
            Access::of_group(group).map_err(|error| Exit::Usage.because(format_args!("--group {group:?}: {error}")))
        };
        self.group.as_ref().map_or(Ok(Access::Owner), of_group)
    }

    fn check(&self, member: &Member) -> Result<()> {
        if self.rejoin && member.is_alone() {
            return Err(Exit::Usage.because("--rejoin copies the log of other members, and --members lists none"));
        }
        if let Some(id) = self.abandon.filter(|&id| id == member.id || member.all.endpoint_of(id).is_none()) {
            return Err(Exit::Usage.because(format_args!("--abandon {id} is not one of the other members")));
        }
        properties::check(&self.properties)
    }

    /// `MemberSettings.java` reads these.
    fn pass_to(&self, jvm: &mut Jvm) {
        jvm.set_property("aconn.rejoin", self.rejoin.to_string());
        let numbers = [
            ("aconn.max.age.millis", self.max_age.map(|age| i64::try_from(age.as_millis()).unwrap_or(i64::MAX))),
            ("aconn.max.bytes", self.max_size),
            ("aconn.abandoned", self.abandon.map(|id| id.0.into())),
        ];
        for (name, number) in numbers {
            number.inspect(|number| jvm.set_property(name, number.to_string()));
        }
        if !self.checkpoint.is_empty() {
            // These begin with Python and its script, where that has started the tool.
            for (index, argument) in std::env::args_os().chain(["--print-needed".into()]).enumerate() {
                jvm.set_property(&format!("aconn.checkpoints.command.{index}"), argument);
            }
        }
    }
}

fn needed_from(checkpoints: &[PathBuf]) -> Result<Position> {
    checkpoints.iter().try_fold(Position::MAX, |lowest, path| Ok(lowest.min(crate::checkpoint::log::needs_from(path)?)))
}

pub fn run(options: &Options) -> Result<()> {
    if options.print_needed {
        return print(&format!("{}\n", needed_from(&options.checkpoint)?)).map(drop);
    }
    // The log's own thread would not outlive the exec.
    logging::divert_this_thread(Some(|_, text| say(text)));
    let (member, access) = (Member::new(options.member, &options.members)?, options.access()?);
    options.check(&member)?;
    let removal = secret::read(options.secret_file.as_deref())?.map_or(Removal::Local, Removal::WithSecret);

    let directory = Directory::take(&options.dir, access)?;
    directory.check(&member, options.adopt)?;
    member.check_ports()?;
    directory.claim(&member)?;
    let settings = Settings {
        recordings: directory.recordings(),
        directory_key: "--dir",
        driver_directory: options.aeron_directory_name.clone().unwrap_or_else(|| directory.default_driver()),
        driver: Driver::Own,
        access,
        syncs: !options.no_sync,
        udp: Some(member.endpoint(member.id, SequencerPort::Archive)),
        removal,
        jar: options.jar.clone(),
        properties: [properties::of(&member, !options.no_sync), options.properties.clone()].concat(),
        systemd_socket: std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()),
    };
    let mut jvm = aconn_launcher::prepare(&settings)?;
    jvm.command.args(properties::JVM_OPTIONS);
    options.pass_to(&mut jvm);
    directory.hand_to(&mut jvm, &settings.driver_directory)?;
    let mut command = jvm.into_command(MAIN_CLASS);
    Err(Exit::Failed.because(command.exec()).within(command.get_program().display()))
}
