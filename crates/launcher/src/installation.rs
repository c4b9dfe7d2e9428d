//! Where Java and Aeron's jar are on this machine.

use crate::failure::{Cause, Result};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub const JAVA_ADVICE: &str = "Install Java 17 or later: on Debian or Ubuntu, `apt install default-jre-headless`; with \
                               Python, `pip install 'aconn[archive]'`";
/// Where the package installs Aeron's jar, within its prefix.
const INSTALLED_JAR: &str = "share/aeron-connector/aeron-all.jar";
/// A program that links the library statically, as a Rust host does, is not within the package's prefix.
const SYSTEM_PREFIXES: [&str; 2] = ["/usr/local", "/usr"];

static CARRIED_JAVA: OnceLock<PathBuf> = OnceLock::new();
static CARRIED_JAR: OnceLock<Jar> = OnceLock::new();

pub enum Jar {
    At(PathBuf),
    /// One that is in no directory.
    Open(File),
}

/// A binding names the Java that was installed with it. Only the first call counts.
pub fn carry_java(java: PathBuf) {
    _ = CARRIED_JAVA.set(java);
}

/// A binding gives the jar that it carries. Only the first call counts.
pub fn carry_jar(jar: Jar) {
    _ = CARRIED_JAR.set(jar);
}

pub struct Installation {
    pub java: PathBuf,
    pub jar: Jar,
}

impl Installation {
    /// Finds Java, and Aeron's jar unless `jar` names it.
    pub fn find(jar: Option<&Path>) -> Result<Self> {
        Ok(Self { java: find_java()?, jar: find_jar(jar)? })
    }

    /// The same files, by paths that hold in any working directory.
    pub fn absolute(self) -> Self {
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        let jar = if let Jar::At(path) = self.jar { Jar::At(absolute(path)) } else { self.jar };
        Self { java: absolute(self.java), jar }
    }
}

/// The jar that is `named`, or else that of `AERON_JAR`, the binding's, or the package's.
fn find_jar(named: Option<&Path>) -> Result<Jar> {
    let of_variable = std::env::var_os("AERON_JAR").filter(|it| !it.is_empty()).map(PathBuf::from);
    match (named.map(Path::to_owned).or(of_variable), CARRIED_JAR.get()) {
        (Some(jar), _) if jar.is_file() => Ok(Jar::At(jar)),
        (Some(jar), _) => {
            let origin = if named.is_some() { "--jar" } else { "AERON_JAR" };
            Err(Cause::Machine.because(format_args!("there is no jar at {}, which {origin} names", jar.display())))
        }
        (None, Some(Jar::At(jar))) => Ok(Jar::At(jar.clone())),
        (None, Some(Jar::Open(jar))) => {
            jar.try_clone().map(Jar::Open).map_err(|error| Cause::Machine.because(error).within("Aeron's jar"))
        }
        (None, None) => find_installed_jar().map(Jar::At),
    }
}

fn find_installed_jar() -> Result<PathBuf> {
    // This code is in PREFIX/bin, PREFIX/lib, or a directory such as PREFIX/lib/x86_64-linux-gnu.
    let code = find_mapped_file(|addresses, _| addresses.contains(&(find_installed_jar as *const () as usize)));
    let prefixes = code.iter().flat_map(|file| file.ancestors().skip(2).take(2).filter(|it| holds_code(it, file)));
    let places = Vec::from_iter(prefixes.chain(SYSTEM_PREFIXES.map(Path::new)).map(|it| it.join(INSTALLED_JAR)));
    places.iter().find(|jar| jar.is_file()).cloned().ok_or_else(|| {
        Cause::Machine.because(format_args!(
            "there is no jar at {}. Install the aeron-connector package, or fetch io.aeron:aeron-all:1.49.3 from Maven \
             Central and name it in AERON_JAR, or with the tool's --jar",
            places[0].display()
        ))
    })
}

/// Whether `file` is where an installation in `prefix` has programs or libraries. Any other directory above it, such as
/// /tmp, may be one in which other users can put a jar.
fn holds_code(prefix: &Path, file: &Path) -> bool {
    ["bin", "lib", "lib64"].iter().any(|directory| file.starts_with(prefix.join(directory)))
}

/// The Java that runs this process, or else the binding's, that of `JAVA_HOME`, or the first on the `PATH`.
fn find_java() -> Result<PathBuf> {
    // A JVM's library is HOME/lib/server/libjvm.so. Java 8, which is too old, has it a level deeper.
    let own =
        find_mapped_file(|_, file| file.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libjvm.so")));
    let own = own.and_then(|library| Some(library.ancestors().nth(3)?.join("bin/java")));
    let home = std::env::var_os("JAVA_HOME").filter(|it| !it.is_empty()).map(|it| Path::new(&it).join("bin/java"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    // An empty entry would run a file of the working directory.
    let on_path = std::env::split_paths(&path).filter(|it| !it.as_os_str().is_empty()).map(|it| it.join("java"));
    let java = [own, CARRIED_JAVA.get().cloned(), home].into_iter().flatten().chain(on_path).find(|it| it.is_file());
    java.ok_or_else(|| {
        Cause::Machine.because(format_args!("there is no java on the PATH or in JAVA_HOME. {JAVA_ADVICE}"))
    })
}

/// The first file that this process has mapped which `is_wanted`, given its addresses and its path.
fn find_mapped_file(is_wanted: impl Fn(Range<usize>, &Path) -> bool) -> Option<PathBuf> {
    let maps = fs::read("/proc/self/maps").ok()?;
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let file = Path::new(OsStr::from_bytes(fields.nth(4)?.trim_ascii_start()));
        is_wanted(addresses, file).then(|| file.to_owned())
    })
}
