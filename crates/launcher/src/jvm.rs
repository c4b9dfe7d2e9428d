//! A JVM that is about to run one of our main classes on Aeron's jar.

use crate::failure::{Cause, Result};
use crate::installation::{Installation, Jar};
use aconn_base::os::{Access, Companion, Unforked, file_in_memory, hand_down};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::process::{Command, Stdio};

/// The jar of our own Java classes. It is committed, so that building needs no JDK. `build.sh` beside it makes it.
const LAUNCHER: &[u8] = include_bytes!("../java/launcher.jar");

pub struct Jvm {
    /// It has the JVM's options so far, and no main class.
    pub command: Command,
    /// What it inherits, under the numbers that they have here.
    files: Vec<Unforked<OwnedFd>>,
    umask: u32,
}

impl Jvm {
    /// The files that the JVM makes get `access`.
    pub(crate) fn new(Installation { java, jar }: &Installation, access: Access) -> Result<Self> {
        let mut jvm = Self { command: Command::new(java), files: Vec::new(), umask: 0o777 & !access.directory_mode() };
        let launcher =
            file_in_memory(LAUNCHER).map_err(|error| Cause::Machine.because(error).within("the launcher"))?;
        for package in ["jdk.internal.misc", "java.util.zip", "java.io", "sun.nio.ch"] {
            jvm.command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
        }
        let mut class_path = OsString::from(format!("/proc/self/fd/{}:", jvm.inherit(launcher)?));
        match jar {
            Jar::At(path) => class_path.push(path),
            Jar::Open(file) => class_path.push(format!("/proc/self/fd/{}", jvm.inherit(file)?)),
        }
        class_path.extend(std::env::var_os("ARCHIVE_CLASSPATH").into_iter().flat_map(|more| [":".into(), more]));
        jvm.command.args(["-XX:+UseSerialGC", "-cp"]).arg(class_path);
        Ok(jvm)
    }

    pub fn set_property(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.arg(OsString::from_iter([format!("-D{name}=").as_ref(), value.as_ref()]));
    }

    /// Gives the number that `file` will have in the JVM.
    pub fn inherit(&mut self, file: impl AsFd) -> Result<RawFd> {
        // A copy is never one of the three standard descriptors, as `file` can be in a host that has closed those.
        let copy = Unforked::new(|| file.as_fd().try_clone_to_owned());
        let copy = copy.map_err(|error| Cause::Machine.because(error).within("a descriptor for Java"))?;
        let number = copy.as_raw_fd();
        self.files.push(copy);
        Ok(number)
    }

    /// As `inherit`, and the JVM finds the number in this property.
    pub fn inherit_as(&mut self, property: &str, file: impl AsFd) -> Result<()> {
        self.inherit(file).map(|number| self.set_property(property, number.to_string()))
    }

    /// Runs `main_class` beside this process, which no longer holds the files.
    pub(crate) fn start_companion(mut self, main_class: &str) -> io::Result<Companion> {
        Companion::start(self.command.arg(main_class), &self.files, self.umask)
    }

    /// The command that runs `main_class`.
    pub fn into_command(mut self, main_class: &str) -> Command {
        hand_down(&mut self.command, self.files.into_iter().map(Unforked::into_inner).collect(), self.umask);
        self.command.arg(main_class).stdin(Stdio::null());
        self.command
    }
}
