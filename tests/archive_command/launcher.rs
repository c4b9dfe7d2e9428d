//! The jar that the tool carries is committed, so that building the tool needs no JDK.

use crate::fixture::*;
use std::process::Command;

#[test]
fn the_committed_jar_is_built_from_the_sources_beside_it() {
    let (site, launcher) = (Site::new(), root().join("crates/launcher/java"));
    let succeeds = |command: &mut Command| assert!(command.current_dir(site.file("")).status().unwrap().success());
    succeeds(Command::new("jar").arg("--extract").arg("--file").arg(launcher.join("launcher.jar")));
    let sources = |directory: std::path::PathBuf| {
        let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let sources = paths.filter(|path| path.extension().is_some_and(|end| end == "java"));
        let named = sources.map(|path| (path.file_name().unwrap().to_owned(), fs::read(path).unwrap()));
        named.collect::<std::collections::BTreeMap<_, _>>()
    };
    let built_from = sources(site.file("io/aeron/archive"));
    let mut checkout = sources(launcher.join("archive"));
    checkout.extend(sources(launcher.join("sequencer")));
    assert!(!built_from.is_empty() && built_from == checkout, "run crates/launcher/java/build.sh");
}
