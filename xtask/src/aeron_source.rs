//! Finds Aeron's source tree, which the pinned rusteron crates carry.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What `command` prints. It must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).expect("the output is text")
}

pub fn find() -> PathBuf {
    // Without a platform, cargo would download the crates of every other one.
    let platform = output_of(Command::new("rustc").args(["--print", "host-tuple"]));
    let arguments = ["metadata", "--format-version=1", "--filter-platform", platform.trim()];
    let metadata = output_of(Command::new(env!("CARGO")).args(arguments));
    let metadata: Value = serde_json::from_str(&metadata).expect("cargo prints JSON");
    let [client, driver] = ["rusteron-client", "rusteron-media-driver"].map(|name| {
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        packages.find(|package| package["name"] == name).unwrap_or_else(|| panic!("{name} is not a dependency"))
    });
    assert_eq!(client["version"], driver["version"], "the client's definitions must be those of the embedded driver");
    Path::new(client["manifest_path"].as_str().expect("a package has a manifest")).with_file_name("aeron")
}
