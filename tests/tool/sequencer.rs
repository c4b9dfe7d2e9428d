//! `aconn stat` on a sequencer's member, and the alerts that follow from it.

use crate::monitoring::{Exporter, Subject, assert_alerts, assert_firing, assert_queries_fit, promtool, value};
use support::run::*;
use support::sequencer::{Sequencer, await_some};

/// The scrape, with each series of this family at another value.
fn with_value(scrape: &str, family: &str, value: i64) -> String {
    let line = |line: &str| match line.rsplit_once(' ') {
        Some((series, _)) if series.starts_with(&format!("{family}{{")) => format!("{series} {value}\n"),
        _ => format!("{line}\n"),
    };
    scrape.lines().map(line).collect()
}

#[test]
fn stat_shows_each_member_and_the_alerts_follow_their_losses() {
    let (mut sequencer, site) = (Sequencer::start(3), Site::new());
    let [leader, watched, other] = sequencer.leader_and_followers();
    let flag = format!("--sequencer-dir {}", sequencer.directory(watched).display());
    let exporter = Exporter::start_with(&site, &flag);
    let mut sink = abi::sink(&sequencer.config());
    sink.send_and_flush(0..100);
    let await_stat = |what: &str, is_it: &dyn Fn(&Value) -> bool| {
        await_some(what, || Some(run(&site, &format!("stat {flag} --json")).json()).filter(is_it))
    };

    let level = await_stat("the members to be level", &|shown| {
        let is_level = |it: &Value| it["lagBytes"] == 0 && it["commitPosition"] == shown["commitPosition"];
        let members = shown["members"].as_array().unwrap();
        shown["allServing"] == true && shown["commitPosition"].as_i64() > Some(2400) && members.iter().all(is_level)
    });
    assert_eq!([&level["member"], &level["leader"], &level["sessions"]], [watched, leader, 1]);
    assert_eq!([&level["role"], &level["members"][leader]["role"]], ["follower", "leader"]);
    assert_eq!(level["term"].as_i64(), sequencer.figure(leader, "term"));
    assert!(level["freeDiskBytes"].as_i64() > Some(0));
    assert_mentions(&run(&site, &format!("stat {flag}")).ok(), &["LAG", "FREE_DISK", &format!("{watched} (this)")]);

    exporter.await_health(&[], || ());
    let await_scrape = |serving: usize| {
        let is_serving = |line: &&str| line.starts_with("aconn_sequencer_peer_serving") && line.ends_with(" 1");
        let is_it = |scrape: &String| scrape.lines().filter(is_serving).count() == serving;
        await_some("a scrape", || Some(exporter.get("/metrics").1).filter(is_it))
    };
    let healthy = await_scrape(3);
    assert_eq!(value(&healthy, "aconn_sequencer_role", "follower"), Some(1.0));
    fs::write(site.file("scrape"), &healthy).unwrap();
    promtool(&site, "check metrics < scrape");
    assert_queries_fit(&site, &healthy, Subject::Sequencer);
    assert_alerts(&site, &healthy, &[]);
    // Real members would take too long to reach these.
    let strained = [("sessions", 240), ("held_bytes", 2 << 30), ("peer_lag_bytes", 1 << 30)]
        .iter()
        .fold(healthy, |scrape, (name, value)| with_value(&scrape, &format!("aconn_sequencer_{name}"), *value));
    let scrapes =
        Vec::from_iter((0..20).map(|minute| with_value(&strained, "aconn_sequencer_elections_total", minute)));
    let alerts = ["Elections", "MemberLagging", "PurgeHeldBack", "SessionsLow"].map(|it| format!("AconnSequencer{it}"));
    let alerts = alerts.each_ref().map(String::as_str);
    assert_firing(&site, &Vec::from_iter(scrapes.iter().map(String::as_str)), "alertname", &[(19, &alerts)]);

    sequencer.kill(other);
    sink.send_and_flush(100..200);
    await_stat("the lag of the dead member", &|shown| {
        let dead = &shown["members"][other];
        dead["role"] == "away" && dead["lagBytes"].as_i64() >= Some(2400) && shown["allServing"] == false
    });
    assert_alerts(&site, &await_scrape(2), &["AconnSequencerMemberOut"]);

    drop(sink);
    sequencer.kill(leader);
    exporter.await_health(&[["sequencer member", "no leader"]], || ());
    assert_alerts(&site, &await_scrape(0), &["AconnSequencerMemberOut", "AconnSequencerNoMajority"]);

    assert_eq!(sequencer.stop(watched), Some(0));
    assert_alerts(&site, &exporter.get("/metrics").1, &["AconnDriverDown"]);
    run(&site, &format!("stat {flag}")).fails(4, &["no member of a sequencer runs"]);
}
