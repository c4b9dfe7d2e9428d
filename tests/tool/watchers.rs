//! What `replicate --watch`, `purge --watch` and `aconn archive` show in `aconn stat`, and the alerts on it.

use crate::monitoring::*;
use support::run::*;

fn await_scrape(exporter: &Exporter, what: &str, is_ready: impl Fn(&str) -> bool) -> String {
    let is_calm = |scrape: &str| !scrape.contains("unresponsive\"} 1") && !scrape.contains("stuck\"} 1");
    let mut last = String::new();
    wait_for(what, || {
        let scrape = exporter.get("/metrics").1;
        let is_shown = |line: &&str| line.contains("command=") && !line.contains("_seconds");
        let figures = String::from_iter(scrape.split_inclusive('\n').filter(is_shown));
        if figures != last {
            eprintln!("{figures}");
        }
        last = figures;
        Some(scrape).filter(|scrape| is_ready(scrape) && is_calm(scrape))
    })
}

/// The scrape with another value for each series of a family. A test cannot wait for minutes, or record gigabytes.
fn with_value(scrape: &str, family: &str, value: i64) -> String {
    let change = |line: &str| match line.rsplit_once(' ') {
        Some((series, _)) if series.starts_with(&format!("{family}{{")) => format!("{series} {value}\n"),
        _ => format!("{line}\n"),
    };
    assert!(scrape.contains(&format!("\n{family}{{")), "there is no {family}");
    scrape.lines().map(change).collect()
}

#[test]
fn a_standby_that_lacks_bytes_and_a_purge_that_is_held_back_are_shown() {
    let (primary, mut standby) = (RemoteArchive::new(), RemoteArchive::new());
    let (site, stream) = (&primary.site, primary.local(1001));
    let exporter = Exporter::start(site);
    record(&stream, 0..PER_SEGMENT);
    record(&stream, PER_SEGMENT..4 * PER_SEGMENT);
    let checkpoint = r#"--checkpoint 'my "first" reader'"#;
    run(site, &format!("{SUB} --mode archive --recordings all --binary --count 10 {checkpoint}")).ok();
    let archives = [&primary, &standby].map(|archive| with(&archive.control(), json!({"timeoutMillis": 2000})));
    fs::write(site.file("pair.json"), json!({"archives": archives}).to_string()).unwrap();
    let copier = start(site, "replicate --config pair.json --watch");
    let purger = start(site, &format!("purge --max-size 0 {checkpoint} --yes --watch --interval-millis 200"));

    let level = await_scrape(&exporter, "the figures", |scrape| {
        value(scrape, "aconn_replicate_lacking_bytes", &standby.address) == Some(0.0)
            && value(scrape, "aconn_purge_held_bytes", r#"my \"first\" reader"#) == Some(4.0 * SEGMENT as f64)
            && !scrape.contains("failing\"} 1")
    });
    assert!(value(&level, "aconn_archive_free_disk_bytes", site.file("archive").to_str().unwrap()) > Some(1e6));
    fs::write(site.file("scrape"), &level).unwrap();
    promtool(site, "check metrics < scrape");
    assert_queries_fit(site, &level, Subject::Watchers);
    assert_alerts(site, &level, &[]);
    assert_alerts(site, &with_value(&level, "aconn_purge_held_bytes", 2 << 30), &["AconnPurgeHeldBack"]);
    assert_alerts(site, &with_value(&level, "aconn_archive_free_disk_bytes", 1 << 29), &["AconnArchiveDiskLow"]);
    let filling =
        Vec::from_iter((0..31).map(|minute| with_value(&level, "aconn_archive_free_disk_bytes", (200 - minute) << 30)));
    assert_firing(
        site,
        &Vec::from_iter(filling.iter().map(String::as_str)),
        "alertname",
        &[(30, &["AconnArchiveDiskLow"])],
    );
    let table = run(site, "stat --interval-millis 100").ok();
    assert_mentions(&table, &["the standby lacks 0 bytes", "262144 bytes are held back", "bytes of disk are free"]);
    let report = run(site, "stat --watchers --json").exits(0).json();
    assert_eq!(
        [&report["watchers"][0]["command"], &report["watchers"][1]["lackingBytes"]],
        [&json!("purge"), &json!(0)]
    );

    run(site, &format!("{SUB} --mode archive --binary {checkpoint}")).ok();
    await_scrape(&exporter, "the purge to be free", |scrape| !scrape.contains("reader"));
    standby.kill();
    let failing = await_scrape(&exporter, "the failure", |scrape| {
        scrape.contains("failing\"} 1") && value(scrape, "aconn_replicate_last_level_age_seconds", "") > Some(2.0)
    });
    assert_mentions(&run(site, "stat --watchers").ok(), &["its last round failed", "not level for"]);
    let later = with_value(&failing, "aconn_replicate_last_level_age_seconds", 301);
    assert_alerts(site, &later, &["AconnStandbyBehind", "AconnWatcherFailing"]);
    standby.start();
    await_scrape(&exporter, "the standby to be level again", |scrape| {
        let age = value(scrape, "aconn_replicate_last_level_age_seconds", "");
        !scrape.contains("failing\"} 1") && age.is_some_and(|age| age < 2.0)
    });
    for watcher in [copier, purger] {
        watcher.interrupt().ok();
    }
    await_scrape(&exporter, "the watchers to go", |scrape| !scrape.contains("aconn_watcher"));
}

#[test]
fn a_watcher_that_is_stuck_stopped_or_dead_is_seen_as_such() {
    let site = Site::new();
    let (_driver, exporter) = (site.c_driver(json!({})), Exporter::start(&site));
    let _archive = site.archive(&["--attach"]);
    // Opening a pipe that nobody writes to never returns, as on a file server that hangs.
    start_script(&site, "mkfifo hung").end().ok();
    let stuck = start(&site, "purge --max-age 7d --checkpoint hung --watch --interval-millis 100");
    exporter.await_health(&[["purge", "has not finished a round"]], || ());
    assert_alerts(&site, &exporter.get("/metrics").1, &["AconnWatcherStuck"]);
    drop(stuck);
    exporter.await_health(&[["purge", "its process has not run"]], || ());
    let gone = await_scrape(&exporter, "the driver to drop it", |scrape| !scrape.contains("aconn_watcher"));

    // It stays in sight while it sleeps for a minute.
    let purger = start(&site, "purge --max-age 7d --watch");
    let working = await_scrape(&exporter, "it to sleep", |scrape| {
        value(scrape, "aconn_watcher_last_round_age_seconds", "") > Some(4.0)
    });
    purger.process.signal(libc::SIGSTOP);
    exporter.await_health(&[["purge", "its process has not run"]], || ());
    purger.process.signal(libc::SIGCONT);
    exporter.await_health(&[], || ());

    let restarted = working.replace("pid=\"", "pid=\"1");
    let scrapes = [[&*working; 10], [&*gone; 10], [&*restarted; 10]].concat();
    assert_firing(&site, &scrapes, "alertname", &[(9, &[]), (19, &["AconnWatcherGone"]), (21, &[])]);
}
