//! Makes an Archive's directories ready, and the JVM that runs it on them.

use crate::failure::{Cause, Result};
use crate::installation::Installation;
use crate::jvm::Jvm;
use crate::restore::Tally;
use crate::settings::{Driver, Removal, Settings};
use crate::{recovery, takeover};
use aconn_base::logging::warn;
use aconn_shm::SocketName;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub const MAIN_CLASS: &str = "io.aeron.archive.AconnLauncher";
/// The variable in which users give the tool the secret that removing data over UDP needs.
pub const SECRET_VARIABLE: &str = "ACONN_ARCHIVE_SECRET";
/// The variable that carries the secret to the JVM, in Base64. Java would decode plain text by the locale.
const ENCODED_SECRET: &str = "ACONN_ARCHIVE_SECRET_BASE64";
/// The variables that each carry a socket's descriptor and secret name to the JVM, whose arguments any user can read.
const SOCKETS: [&str; 3] = ["ACONN_ARCHIVE_SOCKET", "ACONN_DRIVER_SOCKET", "ACONN_WAKING_SOCKET"];

/// Gives the JVM in which to run `MAIN_CLASS`. It holds the directories' locks for as long as it lives.
pub fn prepare(settings: &Settings) -> Result<Jvm> {
    // A wrong setting is reported before anything that the machine lacks.
    settings.all_properties()?;
    prepare_with(settings, &Installation::find(settings.jar.as_deref())?)
}

pub(crate) fn prepare_with(settings: &Settings, installation: &Installation) -> Result<Jvm> {
    let (properties, mut jvm) = (settings.all_properties()?, Jvm::new(installation, settings.access)?);
    let locks = takeover::take(settings)?;
    let tally = Tally::read(&settings.recordings);
    recovery::recover(settings, &tally)?;
    let ((start_lock, made_for_driver), (recordings_lock, made)) = (locks.start.keep(), locks.recordings.keep());

    jvm.set_property("aeron.dir", &settings.driver_directory);
    jvm.set_property("aeron.archive.dir", &settings.recordings);
    jvm.command.args(properties.iter().map(|property| format!("-D{property}")));

    // `AconnLauncher` reads these.
    jvm.set_property("aconn.attach", (settings.driver == Driver::Attached).to_string());
    jvm.set_property("aconn.open", matches!(settings.removal, Removal::Open).to_string());
    jvm.inherit(recordings_lock)?;
    jvm.inherit_as("aconn.start.lock", start_lock)?;
    for (index, directory) in made_for_driver.iter().chain(&made).enumerate() {
        jvm.set_property(&format!("aconn.made.{index}"), directory);
    }
    jvm.command.env_remove(SECRET_VARIABLE).env_remove(ENCODED_SECRET);
    if let Removal::WithSecret(secret) = &settings.removal {
        jvm.command.env(ENCODED_SECRET, BASE64_STANDARD.encode(secret.reveal()));
    }
    if let Some(file) = tally.file {
        jvm.inherit_as("aconn.tally", file)?;
    }
    for variable in SOCKETS {
        let bound = SocketName::random().and_then(|name| Ok((name, name.bind()?)));
        let (name, socket) = bound.map_err(|error| Cause::Machine.because(error).within("a socket to sleep on"))?;
        let descriptor = jvm.inherit(socket)?;
        jvm.command.env(variable, format!("{descriptor} {}", name.0));
    }
    match settings.systemd_socket.as_deref().map(connect_to_systemd) {
        Some(Ok(socket)) => jvm.inherit_as("aconn.systemd.socket", socket)?,
        Some(Err(error)) => warn(format_args!("systemd will not be told of the start: NOTIFY_SOCKET: {error}")),
        None => {}
    }
    Ok(jvm)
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
