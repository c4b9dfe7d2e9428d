//! `aconn archive`. Every other test that restarts an Archive does so through it too.

use support::run::*;

#[test]
fn a_missing_jar_or_jvm_says_what_to_install() {
    let site = Site::new();
    start_script(&site, "AERON_JAR= aconn archive").end().fails(1, &["no jar", "aeron-connector package", "--jar"]);
    let script = format!("tool=$(command -v aconn); PATH= JAVA_HOME= $tool archive --jar {}", aeron_jar().display());
    start_script(&site, &script).end().fails(1, &["no java", "default-jre-headless"]);
    assert!(!site.file("aeron-archive").exists() && !site.directory().exists());
}

#[test]
fn the_directories_of_one_that_runs_are_left_alone_whoever_started_it() {
    let (site, jar) = (Site::new(), aeron_jar());
    let mut by_hand = java();
    by_hand.args([
        "--add-opens",
        "java.base/java.util.zip=ALL-UNNAMED",
        "-Daeron.archive.control.channel.enabled=false",
    ]);
    by_hand.args([
        "-Daeron.archive.replication.channel=aeron:udp?endpoint=127.0.0.1:0",
        "-Daeron.archive.threading.mode=SHARED",
    ]);
    by_hand.arg(format!("-Daeron.archive.control.response.channel={ANY_PORT}"));
    by_hand.arg(format!("-Daeron.dir={}", site.directory().display())).arg("-Daeron.archive.dir=by-hand");
    let _ours = site.archive(&["-Daeron.archive.local.control.stream.id=11"]);
    let _theirs = Process::spawn(by_hand.arg("io.aeron.archive.Archive").current_dir(site.file("")));
    publish(&site, "--record --archive-timeout-millis 60000", "kept\n").ok();

    let start = |arguments: &str| run(&site, &format!("archive --jar {} {arguments}", jar.display()));
    let files = |name| Vec::from_iter(fs::read_dir(site.file(name)).unwrap().map(|file| file.unwrap().file_name()));
    for name in ["archive", "by-hand"] {
        let before = files(name);
        start(&format!("--archive-dir {name} --aeron-directory-name other")).fails(4, &[name, "another is running"]);
        assert_eq!(files(name), before);
    }
    start("--archive-dir new").fails(4, &["a live driver", "--attach"]);
    start("--archive-dir new --aeron-directory-name by-hand").fails(4, &["not a driver's file"]);
    assert_eq!(run(&site, &format!("{SUB} --mode archive")).ok(), "kept\n");
}

#[test]
fn a_restored_directory_never_gives_an_id_out_again() {
    let site = Site::new();
    let shell = |script: &str| start_script(&site, script).end().ok();
    let record_one = || {
        let archive = site.archive(&[]);
        publish(&site, "--record", "message\n").ok();
        let id = Operator::of(&site.external()).await_stopped().id;
        archive.terminate();
        id
    };
    assert_eq!(record_one(), 0);
    shell("cp -a archive backup; mv archive elsewhere; mv elsewhere archive");
    let mut last = record_one();
    assert_eq!(last, 1);
    for restore in [
        // This keeps every inode.
        "rm archive/*.rec; cp -a backup/. archive",
        // A backup of an earlier release.
        "rm -r archive; cp -a backup archive; rm archive/aconn.identity archive/aconn.witness",
        "cp -a archive recent; rm -r archive; cp -a recent archive",
        "rm -r archive; cp -a recent archive",
        // The directory that is moved back is as a snapshot would leave it.
        "mv archive snapshot; cp -a snapshot archive",
        "rm -r archive; mv snapshot archive",
        "rm -r archive",
    ] {
        shell(restore);
        let id = record_one();
        assert!(id > last, "{id} after {last}: {restore}");
        last = id;
    }
    assert_eq!(record_one(), last + 1);
}
