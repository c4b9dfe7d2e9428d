//! `aconn stat --listen`, and the alert rules and the dashboard that go with it.

use crate::manual::read;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use support::run::*;

pub struct Exporter {
    running: Running,
    address: String,
}

impl Exporter {
    pub fn start(site: &Site) -> Self {
        Self::start_with(site, "--max-poll-age-millis 1000 --max-round-millis 3000")
    }

    pub fn start_with(site: &Site, arguments: &str) -> Self {
        let running = start(site, &format!("stat --listen 0 {arguments}"));
        running.await_stderr("\n");
        let address = running.stderr().trim().rsplit_once("http://").unwrap().1.to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { running, address }
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut connection = TcpStream::connect(&self.address).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        connection
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let mut answer = String::new();
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n")).read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// A handle can have a problem for a moment on a busy machine, and a scrape that is repeated would make that last.
    fn scrape_without_problems(&self) -> String {
        self.get("/metrics").1.split_inclusive('\n').filter(|line| !line.contains("_problem{")).collect()
    }

    /// Waits until `/healthz` has a line for each of `problems` and no other, doing `meanwhile`.
    #[track_caller]
    pub fn await_health(&self, problems: &[[&str; 2]], mut meanwhile: impl FnMut()) {
        let mut last = None;
        wait_until("the health to be as expected", || {
            meanwhile();
            let (status, text) = self.get("/healthz");
            if last.replace(text.clone()).as_ref() != Some(&text) {
                eprintln!("healthz: {text}");
            }
            let has = |parts: &[&str; 2]| text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
            match problems.len() {
                0 => (status, &*text) == (200, "ok\n"),
                count => status == 503 && text.lines().count() == count && problems.iter().all(has),
            }
        });
    }
}

pub fn value(scrape: &str, family: &str, label: &str) -> Option<f64> {
    let is_it = |line: &&str| line.split(['{', ' ']).next() == Some(family) && line.contains(label);
    scrape.lines().find(is_it)?.rsplit(' ').next()?.parse().ok()
}

pub fn promtool(site: &Site, arguments: &str) {
    start_script(site, &format!("{} {arguments}", root().join(".tools/bin/promtool").display())).end().ok();
}

/// Has Prometheus's own engine apply the rules to a scrape that stays as it is for half an hour.
pub fn assert_alerts(site: &Site, scrape: &str, expected: &[&str]) {
    assert_firing(site, &[scrape; 31], "alertname", &[(30, expected)]);
}

/// There is a scrape for each minute. Each of `expected` is a minute, and the values of `label` of the alerts then.
pub fn assert_firing(site: &Site, scrapes: &[&str], label: &str, expected: &[(u32, &[&str])]) {
    let mut values = BTreeMap::new();
    for (minute, scrape) in scrapes.iter().enumerate() {
        for line in scrape.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            values.entry(series).or_insert_with(|| vec!["stale"; scrapes.len()])[minute] = value;
        }
    }
    let series = Vec::from_iter(values.iter().map(|(series, it)| json!({"series": series, "values": it.join(" ")})));
    let query = |&(minute, firing): &(u32, &[&str])| {
        let firing = firing.iter().map(|value| json!({"labels": format!("{{{label}=\"{value}\"}}"), "value": 1}));
        let expression = format!("group by ({label}) (ALERTS{{alertstate='firing', {label}!=''}})");
        json!({"expr": expression, "eval_time": format!("{minute}m"), "exp_samples": Vec::from_iter(firing)})
    };
    let queries = Vec::from_iter(expected.iter().map(query));
    let test = json!({"interval": "1m", "input_series": series, "promql_expr_test": queries});
    let file = json!({"rule_files": [root().join("deploy/prometheus/alerts.yml")], "tests": [test]});
    fs::write(site.file("rules-test.yml"), file.to_string()).unwrap();
    promtool(site, "test rules rules-test.yml");
}

#[derive(PartialEq)]
pub enum Subject {
    Handles,
    Watchers,
    Sequencer,
}

impl Subject {
    fn of(metric: &str) -> Self {
        match metric.split('_').nth(1).unwrap() {
            "watcher" | "replicate" | "purge" => Self::Watchers,
            "sequencer" => Self::Sequencer,
            _ => Self::Handles,
        }
    }
}

/// Every query must parse, and name only metrics that `scrape` has. Of those, it looks at the `subject`'s.
pub fn assert_queries_fit(site: &Site, scrape: &str, subject: Subject) {
    let manual = read("docs/operations.md") + &read("docs/sequencer-operations.md");
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries =
        Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")));
    let rules = Vec::from_iter(
        queries.iter().zip(0..).map(|(query, index)| json!({"record": format!("panel{index}"), "expr": query})),
    );
    fs::write(site.file("panels.yml"), json!({"groups": [{"name": "panels", "rules": rules}]}).to_string()).unwrap();
    promtool(site, &format!("check rules panels.yml {}", root().join("deploy/prometheus/alerts.yml").display()));
    assert!(queries.iter().all(|query| query.contains("aconn_")));
    for text in [dashboard.to_string(), read("deploy/prometheus/alerts.yml"), manual.clone()] {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let names =
            BTreeSet::from_iter(words.filter(|word| word.starts_with("aconn_") && Subject::of(word) == subject));
        assert!(!names.is_empty());
        names.iter().for_each(|name| assert!(scrape.contains(&format!("# TYPE {name} ")), "there is no {name}"));
    }
    let alerts = read("deploy/prometheus/alerts.yml");
    for alert in alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(manual.contains(&format!("`{alert}`")), "the manual says nothing of {alert}");
    }
}

#[test]
fn health_tells_the_truth_and_the_alerts_follow_it() {
    let site = Site::new();
    let (driver, exporter) = (site.c_driver(json!({})), Exporter::start(&site));
    let archive = site.archive(&["--attach"]);
    let named = |name: &str| with(&site.external(), json!({"name": name}));
    let mut sink = abi::recorder(&named("writer"));
    let mut reader = abi::source(&catching_up(&named("reader"), json!({})));
    let mut sleeper = abi::source(&with(&named("sleeper"), json!({"streamId": 1002})));
    sleeper.fd();
    sink.send_and_flush(0..10);
    let mut poll_reader = || _ = poll(&mut reader, 100).unwrap();
    let healthy = wait_for("the figures", || {
        poll_reader();
        let scrape = exporter.get("/metrics").1;
        let figures = ["aconn_sink_archive_position_bytes", "aconn_source_archive_position_bytes"]
            .map(|it| value(&scrape, it, ""));
        let is_idle = value(&scrape, "aconn_source_last_message_age_seconds", "reader") > Some(1.5);
        (figures == [Some(640.0); 2] && is_idle && exporter.get("/healthz").0 == 200).then_some(scrape)
    });
    assert_eq!(
        ["archive_in_use", "lag_seconds"].map(|it| value(&healthy, &format!("aconn_source_{it}"), "reader")),
        [Some(0.0); 2]
    );
    fs::write(site.file("scrape"), &healthy).unwrap();
    promtool(&site, "check metrics < scrape");
    assert_queries_fit(&site, &healthy, Subject::Handles);
    assert_alerts(&site, &healthy, &[]);

    sink.send_and_flush(10..20);
    exporter.await_health(&[["source reader", "not been polled"]], || ());
    wait_until("the lag to grow", || {
        value(&exporter.get("/metrics").1, "aconn_source_lag_seconds", "reader") > Some(1.0)
    });
    assert_alerts(&site, &exporter.get("/metrics").1, &["AconnSourceNotPolled"]);

    let mut doomed =
        abi::source(&catching_up(&named("doomed"), json!({"reconnect": false, "archive": {"timeoutMillis": 3000}})));
    drop(archive);
    let problems = [
        ["source reader", "cut off from its Archive"],
        ["sink writer", "not being recorded"],
        ["source doomed", "failed: lost the Archive"],
    ];
    exporter.await_health(&problems, || _ = (poll_reader(), poll(&mut doomed, 100)));
    let scrape = wait_for("a scrape with only those", || {
        poll_reader();
        Some(exporter.get("/metrics").1).filter(|scrape| !scrape.contains("not_polled\"} 1"))
    });
    assert_alerts(
        &site,
        &scrape,
        &["AconnArchiveDown", "AconnHandleFailed", "AconnSinkNotRecording", "AconnSourceCutOff"],
    );

    drop((sink, reader, sleeper, driver));
    exporter.await_health(&[["driver", "no media driver answers"]], || ());
    assert_alerts(&site, &exporter.get("/metrics").1, &["AconnDriverDown"]);
    let _driver = site.c_driver(json!({}));
    exporter.await_health(&[["source doomed", "failed"]], || ());
    drop(doomed);
    exporter.await_health(&[], || ());
    assert!(!exporter.get("/metrics").1.contains("name="));
    exporter.running.interrupt().ok();
}

const LOST: &[&str] = &["AconnMessagesLost"];

/// `before` lasts ten minutes, and `after` ten more. The alerts fire at the change, and are over by the end.
fn assert_fires_once(site: &Site, before: &str, after: &str, alerts: &[&str]) {
    assert_firing(site, &[[before; 10], [after; 10]].concat(), "alertname", &[(9, &[]), (11, alerts), (19, &[])]);
}

fn drop_a_message(config: &Value) -> abi::Sink {
    let mut sink = abi::sink(&with(config, json!({"name": "dropper", "offerTimeoutNanos": 0})));
    assert_eq!(sink.offer(b"unheard"), Err(Status::NotConnected));
    sink
}

#[test]
fn a_loss_before_the_first_scrape_fires_and_names_its_handle() {
    let site = Site::new();
    let (driver, exporter) = (site.c_driver(json!({})), Exporter::start(&site));
    let before = exporter.scrape_without_problems();
    let _sink = drop_a_message(&site.external());
    let shows_drop = |scrape: &String| value(scrape, "aconn_sink_dropped_total", "") == Some(1.0);
    let after = wait_for("the handle's series", || Some(exporter.scrape_without_problems()).filter(shows_drop));
    assert_fires_once(&site, &before, &after, LOST);
    // Prometheus's very first scrape.
    assert_firing(&site, &[&*after; 3], "name", &[(1, &["dropper"])]);

    // Neither scrapes that fail nor a new driver make an old loss new.
    drop(driver);
    let _driver = site.c_driver(json!({}));
    let client =
        |scrape: &str| scrape.lines().find(|it| it.starts_with("aconn_sink_reconnect_total")).map(str::to_owned);
    let has_reconnected = |scrape: &String| shows_drop(scrape) && client(scrape).is_some_and(|it| it.ends_with(" 1"));
    let later = wait_for("the reconnect", || Some(exporter.scrape_without_problems()).filter(has_reconnected));
    let scrapes = [&[&*after; 10][..], &[""; 7], &[&*later; 8]].concat();
    assert_firing(&site, &scrapes, "alertname", &[(17, &[]), (19, &[]), (23, &[])]);
}

#[test]
fn a_loss_or_a_failure_fires_though_its_handle_is_gone_by_the_scrape() {
    let site = Site::new();
    let (_driver, exporter) = (site.c_driver(json!({})), Exporter::start(&site));
    let assert_fires = |alerts: &[&str], happen: &dyn Fn()| {
        let before = exporter.scrape_without_problems();
        happen();
        let is_gone = |scrape: &String| !scrape.contains("name=");
        let after = wait_for("the handles to go", || Some(exporter.scrape_without_problems()).filter(is_gone));
        assert_fires_once(&site, &before, &after, alerts);
    };
    assert_fires(LOST, &|| drop_a_message(&site.external()).close().unwrap());
    // A process that skips a message and exits.
    assert_fires(LOST, &|| {
        let reader = start(&site, &format!("{SUB} --max-message-bytes 5 --count 1"));
        publish(&site, "", "much too long\none\n");
        reader.end().exits(3);
    });
    // A process whose close is what gives up on its messages.
    assert_fires(LOST, &|| {
        let _idle = source(&with(&site.external(), json!({"streamId": 1002})));
        publish(&site, "--stream-id 1002 --close-timeout-millis 50", "one\n").exits(3);
    });
    let _archive = site.archive(&["--attach"]);
    assert_fires(&["AconnHandleFailed"], &|| {
        let stream = with(&site.external(), json!({"streamId": 1003, "reconnect": false}));
        let (mut sink, operator) = (abi::recorder(&stream), Operator::of(&stream));
        operator.stop_recording(operator.recordings()[0].id);
        wait_until("the sink to fail", || sink.flush(Duration::ZERO).is_err_and(Status::is_final));
    });
}

#[test]
fn a_loss_is_on_the_driver_before_the_call_returns() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
    let mut sink = drop_a_message(&site.external());
    // So a host may exit at once, with no close. The conductor takes 100 ms to come round.
    let totals = (2..100).map(|count| (sink.offer(b"unheard").is_err(), count == cnc.mishap_total(Mishap::Dropped)));
    assert!(totals.filter(|&outcome| outcome == (true, true)).count() > 90);
}

#[test]
fn a_loss_fires_though_its_embedded_driver_has_gone_with_it() {
    let site = Site::new();
    let exporter = Exporter::start(&site);
    let host = abi::source(&with(&site.embedded(), json!({"streamId": 1002})));
    let before = exporter.scrape_without_problems();
    drop((drop_a_message(&site.embedded()), host));
    assert!(!site.directory().exists());
    let _driver = site.c_driver(json!({}));
    assert_fires_once(&site, &before, &exporter.scrape_without_problems(), LOST);
}

#[test]
fn what_is_lost_with_a_driver_fires_on_the_next() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (_idle, mut sink) = (source(&site.external()), abi::connected_sink(&site.external()));
    sink.send(0..10);
    drop(driver);
    wait_until("the loss", || sink.metrics().unconfirmed_bytes > 0);
    let (_driver, exporter) = (site.c_driver(json!({})), Exporter::start(&site));
    wait_until("the reconnect", || sink.metrics().reconnect_count > 0);
    drop((sink, _idle));
    let after =
        wait_for("the handles to go", || Some(exporter.scrape_without_problems()).filter(|it| !it.contains("name=")));
    assert_fires_once(&site, "", &after, LOST);
}

#[test]
fn slow_and_oversized_requests_hold_up_no_other() {
    let site = Site::new();
    let exporter = Exporter::start(&site);
    let slow = Vec::from_iter((0..400).map(|_| exporter.send("GET /metr")));
    let mut status = [0; 12];
    exporter.send(&format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(17_000))).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
    assert_eq!(value(&exporter.get("/metrics").1, "aconn_driver_up", ""), Some(0.0));
    assert_eq!((exporter.get("/healthz").0, exporter.get("/other").0), (503, 404));
    // The newest is still being waited for, so the answers did not come by its being timed out.
    let mut newest = slow.last().unwrap();
    newest.write_all(b"ics HTTP/1.1\r\n\r\n").and_then(|()| newest.read_exact(&mut status)).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    run(&site, &format!("stat --listen {}", exporter.address)).fails(1, &["cannot listen", "in use"]);
}
