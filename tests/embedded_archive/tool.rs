//! The tool's commands on the directory of an embedded Archive, with and without its host.

use crate::fixture::*;
use std::os::unix::fs::MetadataExt;

#[test]
fn a_fixtures_directory_leaves_nothing_outside_it() {
    let site = Site::new();
    start_script(&site, "mkdir archive temporary; touch archive/aconn.disposable").end().ok();
    let variables = format!("TMPDIR=temporary AERON_JAR={}", aeron_jar().display());
    start_script(&site, &format!("echo one | {variables} aconn {PUB} --record {LAUNCH}")).end().ok();
    assert!(site.file("archive/0-0.rec").exists());
    assert_eq!(fs::read_dir(site.file("temporary")).unwrap().count(), 0);
}

#[test]
fn the_tool_joins_a_running_host_or_is_refused_and_launches_its_own_once_that_has_gone() {
    let site = Site::new();
    let keys =
        json!({"streamId": 1001, "record": true, "launchEmbeddedArchive": true, "archiveDirectoryName": "archive"});
    fs::write(site.file("host.json"), keys.to_string()).unwrap();
    run_tool(&site, "recordings --config host.json").fails(2, &["there is no directory archive"]);
    assert_mentions(&run_tool(&site, "check host.json").ok(), &["driver and Archive start"]);
    assert!(!site.file("archive").exists());

    let mut host = start_tool(&site, &format!("{PUB} --config host.json"));
    host.type_in("first\n");
    let listing = || run_tool(&site, "recordings --config host.json --json");
    wait_until("the host's recording", || site.file("archive/0-0.rec").exists());
    let jvm = Jvm::of(&site.file("archive"));
    assert_eq!(listing().json().as_array().unwrap().len(), 1);

    assert_eq!(run_tool(&site, &format!("recordings {LAUNCH} --json")).json().as_array().unwrap().len(), 1);
    assert_mentions(&run_tool(&site, "stat --config host.json").stdout, &["sink  1001"]);

    let rival_archive = start_tool(&site, "archive --archive-dir archive");
    let refusal = run_tool(&site, &format!("{SUB} --mode archive {LAUNCH}"))
        .fails(4, &["another is running", "another archiveDirectoryName", "set aeronDirectoryName to "]);
    rival_archive.end().fails(4, &["another is running"]);
    let driver = refusal.stderr.split_whitespace().last().unwrap();
    let joined =
        run_tool(&site, &format!("{SUB} --mode catch_up --recordings all --count 1 --aeron-directory-name {driver}"));
    assert_eq!(joined.ok(), "first\n");
    assert_eq!(Jvm::of(&site.file("archive")), jvm);
    host.interrupt();
    assert!(jvm.has_ended() && !fs::exists(driver).unwrap());

    run_tool(&site, &format!("stat {LAUNCH}")).fails(4, &["no Archive runs in archive"]);

    // `aconn archive` takes the directory over, and hands it back.
    let archive = site.archive(&[]);
    publish(&site, "--record", "second\n").ok();
    assert_eq!(listing().json().as_array().unwrap().len(), 2);
    archive.terminate();
    assert_eq!(run_tool(&site, &format!("{SUB} --mode archive --recordings all {LAUNCH}")).ok(), "first\nsecond\n");

    run_tool(&site, &format!("export --stream-id 1001 {LAUNCH} --output all.parquet")).ok();
    assert!(fs::read(site.file("all.parquet")).unwrap().windows(6).any(|bytes| bytes == b"second"));

    let purge = "purge --config host.json --max-size 0 --yes";
    let watcher = start_tool(&site, &format!("{purge} --watch"));
    watcher.await_stderr("no Archive runs in archive");
    drop(watcher);
    start_script(&site, "chmod 660 archive/archive.catalog").end().ok();
    run_tool(&site, purge).ok();
    assert_eq!(site.file("archive").metadata().unwrap().mode() & 0o7777, 0o2770, "a group's share was taken away");
    assert!(!site.file("archive/0-0.rec").exists());
}
