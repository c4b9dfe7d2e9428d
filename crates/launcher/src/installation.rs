//! Where Java and Aeron's jar are on this machine.

use crate::failure::{Cause, Result};
use std::path::{Path, PathBuf};

/// Where the package installs Aeron's jar, relative to the directory of this program.
const INSTALLED_JAR: &str = "../share/aeron-connector/aeron-all.jar";

pub fn find_jar(named: Option<&Path>) -> Result<PathBuf> {
    let installed = || Some(std::env::current_exe().ok()?.parent()?.join(INSTALLED_JAR));
    let named =
        named.map(Path::to_owned).or(std::env::var_os("AERON_JAR").filter(|it| !it.is_empty()).map(PathBuf::from));
    let jar = named.or_else(installed).unwrap_or_default();
    let advice =
        "Install the aeron-connector package, or fetch io.aeron:aeron-all:1.49.3 from Maven Central and give --jar";
    if jar.is_file() {
        Ok(jar)
    } else {
        Err(Cause::Machine.because(format_args!("there is no jar at {}. {advice}", jar.display())))
    }
}

pub fn find_java() -> Result<PathBuf> {
    let home =
        std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty()).map(|home| PathBuf::from(home).join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let java = home.into_iter().chain(std::env::split_paths(&path)).map(|it| it.join("java")).find(|it| it.is_file());
    let advice = "Install Java 17 or later: on Debian or Ubuntu, `apt install default-jre-headless`";
    java.ok_or_else(|| Cause::Machine.because(format_args!("there is no java on the PATH or in JAVA_HOME. {advice}")))
}
