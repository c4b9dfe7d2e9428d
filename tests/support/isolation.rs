//! Runs a test again in a process of its own, which can be paused, killed or measured.

use crate::*;
use std::process::Command;

const ROLE: &str = "ACONN_TEST_ROLE";

/// What this process was started to do, if a test started it.
pub fn role() -> Option<Value> {
    std::env::var(ROLE).ok().map(|role| serde_json::from_str(&role).unwrap())
}

/// Runs the calling test with `role`, through the `wrapper` command if there is one.
pub fn rerun(wrapper: &[&str], role: &Value) -> Command {
    let program = std::env::current_exe().unwrap();
    let mut command = Command::new("env");
    command.args(wrapper).arg(program).env(ROLE, role.to_string());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--quiet"]);
    command
}

pub fn in_own_process(wrapper: &[&str], test: impl FnOnce()) {
    if role().is_some() {
        return test();
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let output = || log.as_file().try_clone().unwrap();
    // Every wait in the test has a deadline of its own.
    let status = Process::spawn(rerun(wrapper, &Value::Null).stdout(output()).stderr(output())).0.wait().unwrap();
    let output = std::fs::read_to_string(log.path()).unwrap();
    assert!(status.success() && output.contains("1 passed"), "{status}\n{output}");
    print!("{output}");
}
