//! `stat`, and the counters behind it.

use support::run::*;

const NAME: &str = "a \"b\" \\ \n\x1b[2J";

/// A sink that has sent 3 messages and dropped 1, and a source that has read 2 of them.
fn handles(site: &Site) -> (Sink, Source) {
    let config = with(&site.external(), json!({"name": NAME}));
    let mut reader = source(&config);
    let mut writer = connected_sink(&with(&config, json!({"initialBufferCapacity": 8, "closeTimeoutMillis": 0})));
    (0..3).for_each(|_| _ = writer.offer(b"12345").unwrap());
    writer.offer(b"much too long").unwrap_err();
    read_messages(&mut reader, 2);
    poll(&mut reader, 0).unwrap();
    wait_until("the counters", || {
        let text = run(site, "stat --prometheus").ok();
        [("sink_dropped_total", "} 1"), ("source_received_total", "} 2"), ("source_lag_bytes", "} 64")]
            .iter()
            .all(|(family, value)| text.lines().any(|line| line.contains(family) && line.ends_with(value)))
    });
    (writer, reader)
}

#[test]
fn every_format_gives_the_figures_and_keeps_a_name_as_text() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let _handles = handles(&site);
    let (shown, pid) = (r#"a "b" \ \n\u{1b}[2J"#, std::process::id());

    let table = run(&site, "stat --interval-millis 100").ok();
    let rows: Vec<_> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let sink_row = format!("sink 1001 {pid} - 3 0 0 - 0 1 - {shown}");
    assert_eq!(rows[1..], [sink_row, format!("source 1001 {pid} live 2 0 0 64 - 0 0 {shown}")]);

    let json = run(&site, "stat --json --interval-millis 100").json();
    assert_eq!(json[0], with(&json[0], json!({"kind": "sink", "name": shown, "metrics": {"published_bytes": 15}})));

    let text = run(&site, "stat --prometheus").ok();
    let labels = format!(r#"name="a \"b\" \\ \\n\\u{{1b}}[2J",stream_id="1001",pid="{pid}""#);
    let sample = format!("aconn_sink_published_total{{{labels},client_id=\"{}\"}} 3\n", json[0]["clientId"]);
    assert_mentions(&text, &["# TYPE aconn_source_sessions gauge\n", "aconn_sink_published_total counter\n", &sample]);
}

#[test]
fn aeronstat_shows_the_counters() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let _handles = handles(&site);
    let mut aeron_stat = java();
    aeron_stat.arg(format!("-Daeron.dir={}", site.directory().display()));
    let output = aeron_stat.args(["io.aeron.samples.AeronStat", "watch=false"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert_mentions(&text, &[" 3 - aconn sink published_count a \"b\"", " 2 - aconn source received_count a \"b\""]);
}

#[test]
fn watching_shows_a_rate_and_back_pressure_until_ctrl_c() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"ipcTermBufferLength": 65536}));
    let (mut reader, mut writer) = (source(&site.external()), connected_sink(&site.external()));
    let watcher = start(&site, "stat --watch --json --interval-millis 200");
    wait_until("a rate", || {
        while writer.try_offer(b"tick").is_ok() {}
        poll(&mut reader, 50).unwrap();
        let is_flowing = |sample: Value| {
            let figures = [&sample[0]["messagesPerSecond"], &sample[0]["metrics"]["back_pressure_count"]];
            figures.iter().all(|figure| figure.as_u64() > Some(0))
        };
        watcher.stdout().lines().filter_map(|line| serde_json::from_str(line).ok()).any(is_flowing)
    });
    watcher.interrupt().ok();
    drop(reader);
}

#[test]
fn a_missing_or_killed_driver_is_a_failure() {
    let site = Site::new();
    run(&site, "stat").fails(4, &["no cnc.dat", "aconn driver"]);
    drop(site.c_driver(json!({})));
    run(&site, "stat --watch --driver-timeout-millis 1000").fails(4, &["has been silent"]);
}

fn shows_a_sender_that_was_turned_away(site: &Site) {
    assert_eq!(run(site, "stat --errors --json").json(), json!({"errors": [], "losses": []}));
    let channel = udp();
    let _reader = source(&with(&site.external(), json!({"channel": format!("{channel}|rcv-wnd=8k")})));
    let elsewhere = Site::new();
    let _writer = sink(&with(&elsewhere.embedded(), json!({"channel": format!("{channel}|mtu=16k")})));
    let is_there = |error: &Value| error["text"].as_str().is_some_and(|text| text.contains("16384"));
    let error =
        wait_for("the error", || Some(run(site, "stat --errors --json").json()["errors"][0].clone()).filter(is_there));
    assert!(error["count"].as_i64() > Some(0) && error["lastMillis"].as_i64() > Some(1_600_000_000_000), "{error}");
    assert_mentions(&run(site, "stat --errors").ok(), &["COUNT", "16384", "8192"]);

    let table = run(site, "stat --interval-millis 100").fails(0, &["aconn stat --errors"]).stdout;
    assert_eq!(table.lines().count(), 2, "{table}");
    assert_eq!(run(site, "stat --json --interval-millis 100").json().as_array().unwrap().len(), 1);
    let text = run(site, "stat --prometheus").ok();
    let total = text.lines().find_map(|line| line.strip_prefix("aconn_driver_errors_total "));
    assert!(total.unwrap().parse::<u64>().unwrap() > 0);
}

/// Plays a sender whose first 64 bytes never arrive.
fn shows_lost_datagrams(site: &Site) {
    let address = endpoint();
    let channel = format!("aeron:udp?endpoint={address}");
    let _reader = source(&with(&site.external(), json!({"channel": channel, "streamId": 2002})));
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let setup = [40, 5 << 16, 0, 77, 2002, 9, 9, 1 << 16, 1408, 0];
    let data = [32, 1 << 16 | 0xC0 << 8, 64, 77, 2002, 9, 0, 0];
    let loss = wait_for("the loss", || {
        for frame in [&setup[..], &data] {
            let bytes: Vec<u8> = frame.iter().copied().flat_map(i32::to_le_bytes).collect();
            socket.send_to(&bytes, &address).unwrap();
        }
        run(site, "stat --errors --json").json()["losses"].get(0).cloned()
    });
    let sender = socket.local_addr().unwrap().to_string();
    let expected = json!({"sessionId": 77, "streamId": 2002, "source": sender});
    assert_mentions(loss["channel"].as_str().unwrap(), &[&address]);
    assert_eq!(loss, with(&loss, with(&expected, json!({"observations": 1, "bytes": 64}))));
    assert_mentions(&run(site, "stat --errors").ok(), &["OBSERVATIONS", &sender, &address]);
    assert_mentions(&run(site, "stat --prometheus").ok(), &["aconn_driver_loss_bytes_total{stream_id=\"2002\"} 64\n"]);
}

#[test]
fn the_c_drivers_errors_and_losses_are_shown() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    shows_a_sender_that_was_turned_away(&site);
    shows_lost_datagrams(&site);
}

#[test]
fn the_java_drivers_errors_and_losses_are_shown() {
    let site = Site::new();
    let _driver = site.java_driver(&[]);
    shows_a_sender_that_was_turned_away(&site);
    shows_lost_datagrams(&site);
}
