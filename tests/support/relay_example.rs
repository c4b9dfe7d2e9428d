//! The manual's relay, `examples/relay`, built against the library under test.

use super::*;
use std::path::PathBuf;
use std::process::Command;

pub struct RelayExample {
    program: PathBuf,
    state: PathBuf,
}

impl RelayExample {
    pub fn build(site: &Site) -> Self {
        let (program, library) = (site.file("relay"), site.file("libaeron_connector.so.1"));
        // The suites depend on the library's package, so cargo has just built it, beside their own programs.
        let built = std::env::current_exe().unwrap().with_file_name("libaeron_connector.so");
        std::os::unix::fs::symlink(built, &library).unwrap();
        let mut compiler = Command::new("cc");
        compiler.current_dir(root()).args(["-std=c99", "-Iinclude", "examples/relay/relay.c"]).arg(library);
        // Unlike a RUNPATH, this comes before cargo's LD_LIBRARY_PATH, where another build may be.
        compiler.args(["-Wl,--disable-new-dtags,-rpath,$ORIGIN", "-o"]).arg(&program);
        assert!(compiler.status().unwrap().success());
        Self { program, state: site.file("relay.state") }
    }

    pub fn command(&self, input: &Value, output: &Value) -> Command {
        let keys = |config: &Value| {
            let text = config.to_string();
            text[1..text.len() - 1].to_owned()
        };
        let mut command = Command::new(&self.program);
        command.arg(&self.state).args([keys(input), keys(&roomy(output))]);
        command
    }

    /// How many inputs its stored state covers.
    pub fn stored(&self) -> u64 {
        std::fs::read_to_string(&self.state).map_or(0, |state| state.split(' ').next().unwrap().parse().unwrap())
    }
}
