//! `aconn archive`. The tool becomes the Archive's JVM, so a signal to the tool's process id reaches the Archive itself.

pub mod secret;

use crate::console::say;
use crate::failure::{Exit, Result};
use aconn_base::logging;
use aconn_base::os::Access;
use aconn_driver::default_directory;
use aconn_launcher::{Driver, MAIN_CLASS, Removal, Settings};
use aconn_protocol::Trust;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

const EXAMPLES: &str = "\
It needs Java 17 or later, on the PATH or in JAVA_HOME. ARCHIVE_CLASSPATH adds to the class path, for an authenticator.

Examples:
  aconn archive --archive-dir recordings
  aconn archive --attach --udp 10.0.0.1:8010 --secret-file /etc/aconn/secret

Exit codes:
  0  it was asked to stop
  1  the disk or shared memory is full, a recording cannot be written, or Java or the jar is missing
  2  a wrong flag or property
  4  its directory, driver or port is in use, or it has lost its media driver, as after a long pause";

/// Run Aeron's Java Archive, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The media driver's directory. By default Aeron's, which handles also use by default
    #[arg(long, alias = "aeron-dir", value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    aeron_directory_name: Option<PathBuf>,
    /// Where recordings are kept
    #[arg(long, value_name = "DIR", default_value = "aeron-archive", value_hint = clap::ValueHint::DirPath)]
    archive_dir: PathBuf,
    /// Use the driver that runs there, instead of starting Aeron's Java driver
    #[arg(long)]
    attach: bool,
    /// Do not sync recordings and the catalogue to disk. A power cut can then lose what was flushed
    #[arg(long)]
    no_sync: bool,
    /// Share the recordings, and the driver that it starts, with this group: a name or a number
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// Take requests at this address of this host, as well as over IPC
    #[arg(long, value_name = "HOST:PORT")]
    udp: Option<String>,
    /// Holds the secret that removing data over UDP needs. By default it is ACONN_ARCHIVE_SECRET, or there is none
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    secret_file: Option<PathBuf>,
    /// Let anyone who can reach the UDP port remove data
    #[arg(long, conflicts_with = "secret_file")]
    open: bool,
    /// Aeron's jar. By default that of AERON_JAR, or else the one that is installed with this tool
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    jar: Option<PathBuf>,
    /// Any property of Aeron's
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

impl Options {
    fn settings(&self) -> Result<Settings> {
        let is_checked =
            |property: &&String| ["aeron.dir=", "aeron.archive.dir="].iter().any(|name| property.starts_with(name));
        if let Some(property) = self.properties.iter().find(is_checked) {
            let advice = format!("in place of -D{property}, give --aeron-directory-name or --archive-dir");
            return Err(Exit::Usage.because(advice));
        }
        let of_group = |group: &String| {
            Access::of_group(group).map_err(|error| Exit::Usage.because(format_args!("--group {group:?}: {error}")))
        };
        let driver_directory = self.aeron_directory_name.clone().unwrap_or_else(default_directory);
        if self.attach {
            Trust::of(self.aeron_directory_name.as_deref()).check(&driver_directory)?;
        }
        Ok(Settings {
            recordings: self.archive_dir.clone(),
            directory_key: "--archive-dir",
            driver_directory,
            driver: if self.attach { Driver::Attached } else { Driver::Own },
            access: self.group.as_ref().map_or(Ok(Access::Owner), of_group)?,
            syncs: !self.no_sync,
            udp: self.udp.clone(),
            removal: match self.open {
                true => Removal::Open,
                false => secret::read(self.secret_file.as_deref())?.map_or(Removal::Local, Removal::WithSecret),
            },
            jar: self.jar.clone(),
            properties: self.properties.clone(),
            systemd_socket: std::env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()),
        })
    }
}

pub fn run(options: &Options) -> Result<()> {
    // The log's own thread would not outlive the exec.
    logging::divert_this_thread(Some(|_, text| say(text)));
    let mut command = aconn_launcher::prepare(&options.settings()?)?.into_command(MAIN_CLASS);
    Err(Exit::Failed.because(command.exec()).within(command.get_program().display()))
}
