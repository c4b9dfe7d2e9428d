//! `aconn archive`.

mod takeover;

use crate::aeron::default_directory;
use crate::tool::console::say;
use crate::tool::failure::{Exit, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// From the directory of this program.
const INSTALLED_JAR: &str = "../share/aeron-connector/aeron-all.jar";

/// The terms are small enough for a container's /dev/shm.
const DEFAULTS: [&str; 8] = [
    "aeron.threading.mode=SHARED",
    "aeron.archive.threading.mode=SHARED",
    "aeron.ipc.term.buffer.length=4m",
    "aeron.term.buffer.length=2m",
    "aeron.term.buffer.sparse.file=false",
    "aeron.counters.buffer.length=1m",
    "aeron.dir.delete.on.start=true",
    "aeron.dir.delete.on.shutdown=true",
];

const EXAMPLES: &str = "\
It needs Java 17 or later, on the PATH or in JAVA_HOME. ARCHIVE_CLASSPATH adds to the class path, for an authenticator.

Examples:
  aconn archive --archive-dir recordings
  aconn archive --attach --udp 10.0.0.1:8010 -Daeron.archive.file.sync.level=1 -Daeron.archive.catalog.file.sync.level=1";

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
    /// Take requests at this address of this host, as well as over IPC
    #[arg(long, value_name = "HOST:PORT")]
    udp: Option<String>,
    /// Aeron's jar. By default that of AERON_JAR, or else the one that is installed with this tool
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    jar: Option<PathBuf>,
    /// Any property of Aeron's
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

fn find_jar(options: &Options) -> Result<PathBuf> {
    let installed = || Some(std::env::current_exe().ok()?.parent()?.join(INSTALLED_JAR));
    let named = options.jar.clone().or(std::env::var_os("AERON_JAR").filter(|it| !it.is_empty()).map(PathBuf::from));
    let jar = named.or_else(installed).unwrap_or_default();
    let advice =
        "Install the aeron-connector package, or fetch io.aeron:aeron-all:1.49.3 from Maven Central and give --jar";
    if jar.is_file() {
        Ok(jar)
    } else {
        Err(Exit::Failed.because(format_args!("there is no jar at {}. {advice}", jar.display())))
    }
}

fn find_java() -> Result<PathBuf> {
    let home =
        std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty()).map(|home| PathBuf::from(home).join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let java = home.into_iter().chain(std::env::split_paths(&path)).map(|it| it.join("java")).find(|it| it.is_file());
    let advice = "Install Java 17 or later: on Debian or Ubuntu, `apt install default-jre-headless`";
    java.ok_or_else(|| Exit::Failed.because(format_args!("there is no java on the PATH or in JAVA_HOME. {advice}")))
}

/// How it is reached, and how others answer it when it is their standby.
fn channels(udp: Option<&str>) -> Result<[String; 3]> {
    let (control, host) =
        match udp.map(|address| (address, address.split('|').next().and_then(|it| it.rsplit_once(':')))) {
            None => ("channel.enabled=false".to_owned(), "127.0.0.1"),
            Some((address, Some((host, port)))) if port.parse::<u16>().is_ok() => {
                (format!("channel=aeron:udp?endpoint={address}"), host)
            }
            Some((address, _)) => return Err(Exit::Usage.because(format_args!("--udp {address:?} is not HOST:PORT"))),
        };
    Ok([
        format!("aeron.archive.control.{control}"),
        format!("aeron.archive.replication.channel=aeron:udp?endpoint={host}:0"),
        format!("aeron.archive.control.response.channel=aeron:udp?endpoint={host}:0"),
    ])
}

pub fn run(options: &Options) -> Result<()> {
    let is_checked =
        |property: &&String| ["aeron.dir=", "aeron.archive.dir="].iter().any(|name| property.starts_with(name));
    if let Some(property) = options.properties.iter().find(is_checked) {
        return Err(
            Exit::Usage.because(format_args!("in place of -D{property}, give --aeron-directory-name or --archive-dir"))
        );
    }
    let (channels, java, mut class_path) =
        (channels(options.udp.as_deref())?, find_java()?, find_jar(options)?.into_os_string());
    class_path.extend(std::env::var_os("ARCHIVE_CLASSPATH").into_iter().flat_map(|more| [":".into(), more]));
    let (recordings, driver) =
        (&options.archive_dir, options.aeron_directory_name.clone().unwrap_or_else(default_directory));
    let lock = takeover::take(recordings, &driver, options.attach)?;
    say(format_args!(
        "starting the Archive: recordings in {}, media driver in {}",
        recordings.display(),
        driver.display()
    ));

    let mut command = Command::new(&java);
    command.args([
        "--add-opens",
        "java.base/jdk.internal.misc=ALL-UNNAMED",
        "--add-opens",
        "java.base/java.util.zip=ALL-UNNAMED",
    ]);
    command.args(["-XX:+UseSerialGC", "-cp"]).arg(class_path);
    for (name, directory) in [("-Daeron.dir=", &driver), ("-Daeron.archive.dir=", recordings)] {
        command.arg(OsString::from_iter([name.as_ref(), directory.as_os_str()]));
    }
    // Later properties win.
    let properties = DEFAULTS.into_iter().chain(channels.iter().chain(&options.properties).map(String::as_str));
    command.args(properties.map(|property| format!("-D{property}")));
    command.arg(if options.attach { "io.aeron.archive.Archive" } else { "io.aeron.archive.ArchivingMediaDriver" });
    // As its standard input, the lock lasts exactly as long as the Archive does.
    Err(Exit::Failed.because(command.stdin(lock).exec()).within(java.display()))
}
