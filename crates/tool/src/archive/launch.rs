//! Makes an Archive's directories ready, and the command that runs it on them.

use super::restore::Tally;
use super::settings::{Driver, Removal, Settings};
use super::{recovery, secret, takeover};
use crate::console::say;
use crate::failure::{Exit, Result};
use aconn_base::os::{file_in_memory, hand_down};
use aconn_shm::SocketName;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Where the package installs Aeron's jar, relative to the directory of this program.
const INSTALLED_JAR: &str = "../share/aeron-connector/aeron-all.jar";
/// The jar of our own Java classes. It is committed, so that building needs no JDK. `launcher/build.sh` makes it.
const LAUNCHER: &[u8] = include_bytes!("launcher/launcher.jar");
/// The variable that carries the secret to the JVM, in Base64. Java would decode plain text by the locale.
const ENCODED_SECRET: &str = "ACONN_ARCHIVE_SECRET_BASE64";
/// The variables that each carry a socket's descriptor and secret name to the JVM, whose arguments any user can read.
const SOCKETS: [&str; 3] = ["ACONN_ARCHIVE_SOCKET", "ACONN_DRIVER_SOCKET", "ACONN_WAKING_SOCKET"];

/// Gives the JVM's command. The process that runs it holds the directories' locks for as long as it lives.
pub fn prepare(settings: &Settings) -> Result<Command> {
    let (properties, java, jar) = (settings.all_properties()?, find_java()?, find_jar(settings)?);
    let launcher = file_in_memory(LAUNCHER).map_err(|error| Exit::Failed.because(error).within("the launcher"))?;
    let locks = takeover::take(settings)?;
    let tally = Tally::read(&settings.recordings);
    recovery::recover(settings, &tally)?;
    let ((start_lock, made_for_driver), (recordings_lock, made)) = (locks.start.keep(), locks.recordings.keep());

    let mut command = Command::new(java);
    for package in ["jdk.internal.misc", "java.util.zip", "java.io", "sun.nio.ch"] {
        command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
    }
    let mut class_path = OsString::from(format!("/proc/self/fd/{}:", launcher.as_raw_fd()));
    class_path.push(jar);
    class_path.extend(std::env::var_os("ARCHIVE_CLASSPATH").into_iter().flat_map(|more| [":".into(), more]));
    command.args(["-XX:+UseSerialGC", "-cp"]).arg(class_path);
    for (name, directory) in [("aeron.dir", &settings.driver_directory), ("aeron.archive.dir", &settings.recordings)] {
        command.arg(OsString::from_iter([format!("-D{name}=").as_ref(), directory.as_os_str()]));
    }
    command.args(properties.iter().map(|property| format!("-D{property}")));

    // `AconnLauncher` reads these.
    command.arg(format!("-Daconn.attach={}", settings.driver == Driver::Attached));
    command.arg(format!("-Daconn.open={}", matches!(settings.removal, Removal::Open)));
    command.arg(format!("-Daconn.start.lock={}", start_lock.as_raw_fd()));
    for (index, directory) in made_for_driver.iter().chain(&made).enumerate() {
        command.arg(OsString::from_iter([format!("-Daconn.made.{index}=").as_ref(), directory.as_os_str()]));
    }
    command.env_remove(secret::VARIABLE).env_remove(ENCODED_SECRET);
    if let Removal::WithSecret(secret) = &settings.removal {
        command.env(ENCODED_SECRET, BASE64_STANDARD.encode(secret.reveal()));
    }
    let mut files = Vec::from([launcher, recordings_lock, start_lock].map(OwnedFd::from));
    if let Some(file) = tally.file {
        command.arg(format!("-Daconn.tally={}", file.as_raw_fd()));
        files.push(file.into());
    }
    for variable in SOCKETS {
        let bound = SocketName::random().and_then(|name| Ok((name, name.bind()?)));
        let (name, socket) = bound.map_err(|error| Exit::Failed.because(error).within("a socket to sleep on"))?;
        command.env(variable, format!("{} {}", socket.as_raw_fd(), name.0));
        files.push(socket.into());
    }
    match settings.systemd_socket.as_deref().map(connect_to_systemd) {
        Some(Ok(socket)) => {
            command.arg(format!("-Daconn.systemd.socket={}", socket.as_raw_fd()));
            files.push(socket.into());
        }
        Some(Err(error)) => say(format_args!("systemd will not be told of the start: NOTIFY_SOCKET: {error}")),
        None => {}
    }
    hand_down(&mut command, files, 0o777 & !settings.access.directory_mode());
    command.arg("io.aeron.archive.AconnLauncher").stdin(Stdio::null());
    Ok(command)
}

/// A socket that is connected to systemd's. Java cannot make a Unix datagram socket, but it can write to one that it
/// inherits.
fn connect_to_systemd(name: &OsStr) -> io::Result<UnixDatagram> {
    let address = match name.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.connect_addr(&address)?;
    Ok(socket)
}

fn find_jar(settings: &Settings) -> Result<PathBuf> {
    let installed = || Some(std::env::current_exe().ok()?.parent()?.join(INSTALLED_JAR));
    let named = settings.jar.clone().or(std::env::var_os("AERON_JAR").filter(|it| !it.is_empty()).map(PathBuf::from));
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
