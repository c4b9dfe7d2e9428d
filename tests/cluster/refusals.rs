//! Why a session cannot be opened.

use support::*;

#[track_caller]
fn assert_refused(config: &Value, status: Status, parts: &[&str]) -> String {
    let refusal = abi::try_cluster(config).err().expect("a refusal");
    assert_mentions(&refusal.message, parts);
    assert_eq!(refusal.status, status);
    refusal.message
}

#[test]
fn a_cluster_that_is_full_or_says_nothing_is_explained() {
    let cluster = Cluster::single(&["aeron.cluster.max.sessions=1"]);
    let brief = with(&cluster.config(), json!({"timeoutMillis": 500}));
    assert_refused(
        &with(&brief, json!({"ingressStreamId": 7})),
        Status::ClusterFailed,
        &["stream 7", "ingressStreamId"],
    );
    let over_ipc = json!({"launchEmbeddedDriver": true, "timeoutMillis": 100});
    assert_refused(&over_ipc, Status::ClusterFailed, &["aeron.cluster.ingress.ipc.allowed", "ingressEndpoints"]);

    let _first = Session::open(&cluster.config());
    let patient = with(&brief, json!({"timeoutMillis": PATIENCE.as_millis() as u64}));
    assert_refused(&patient, Status::ClusterFailed, &["session limit", "aeron.cluster.max.sessions"]);
    // The member is on another driver.
    let unreachable = with(&brief, json!({"egressChannel": "aeron:ipc", "timeoutMillis": 5000}));
    assert_refused(&unreachable, Status::ClusterFailed, &["no answer came", "cannot reach egressChannel aeron:ipc"]);
}

#[test]
fn credentials_and_challenges_are_answered_and_never_shown() {
    let (cluster, site) = (Cluster::single(&["aeron.cluster.authenticator.supplier=Echo$Door"]), Site::new());
    let config = with(&cluster.config(), json!({"aeronDirectoryName": site.directory(), "timeoutMillis": 60_000}));
    let saying =
        |first: &str, then: Option<&str>| with(&config, json!({"credentials": first, "challengeResponse": then}));
    let mut sessions =
        [saying("open:sesame", None), saying("ask:me", Some("answer:42"))].map(|config| Session::open(&config));
    sessions.iter_mut().for_each(|session| session.assert_echoes(0..10));

    let wrong = [saying("open:barley", None), saying("ask:me", Some("answer:41")), saying("ask:me", None)];
    let mut shown =
        Vec::from(wrong.map(|config| assert_refused(&config, Status::ClusterFailed, &["refused", "credentials"])));
    shown.push(assert_refused(
        &with(&config, json!({"credentials": ["open:sesame"]})),
        Status::InvalidConfig,
        &["credentials"],
    ));
    let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
    shown.extend(cnc.counters().map(|counter| counter.label()).chain(logged("")));
    assert!(shown.iter().any(|label| label.contains("published_count")));
    assert_eq!(
        shown.iter().find(|text| ["open:", "ask:me", "answer:4"].iter().any(|secret| text.contains(secret))),
        None
    );
}

#[test]
fn a_malformed_configuration_names_its_key_and_its_fault() {
    let valid = json!({"ingressEndpoints": "0=127.0.0.1:1", "egressChannel": ANY_PORT});
    let many = Vec::from_iter((0..17).map(|id| format!("{id}=127.0.0.1:1"))).join(",");
    let lists = [
        ("", "no member"),
        ("127.0.0.1:9002", "member's id"),
        ("a=127.0.0.1:9002", "member's id"),
        ("-1=127.0.0.1:9002", "member's id"),
        ("0=127.0.0.1", "HOST:PORT"),
        ("0=127.0.0.1:0", "1 to 65535"),
        ("0=127.0.0.1:65536", "1 to 65535"),
        ("0=::1:9002", "HOST:PORT"),
        ("0=127.0.0.1|tags=1:9002", "HOST:PORT"),
        ("0=127.0.0.1:1;1=127.0.0.1:2", "commas"),
        ("0=127.0.0.1:1,0=127.0.0.1:2", "member 0 twice"),
        (&many, "more than 16"),
    ];
    for (list, fault) in lists {
        assert_refused(
            &with(&valid, json!({"ingressEndpoints": list})),
            Status::InvalidConfig,
            &["ingressEndpoints", fault],
        );
    }
    let changes = [
        (json!({"egressChannel": null}), "egressChannel is needed"),
        (json!({"ingressChannel": "aeron:ipc"}), "needs a UDP ingressChannel"),
        (json!({"ingressChannel": "aeron:udp?endpoint=127.0.0.1:2"}), "give only one"),
        (json!({"ingressChannel": "aeron:udp", "ingressEndpoints": null}), "needs ingressEndpoints"),
        (json!({"egressChannel": "aeron:udp?endpoint=127.0.0.1:0|reliable=false"}), "reliable=false"),
        (json!({"streamId": 5}), "unknown key `streamId`"),
        (json!({"exclusivePublication": false}), "exclusivePublication"),
    ];
    changes
        .into_iter()
        .for_each(|(change, fault)| _ = assert_refused(&with(&valid, change), Status::InvalidConfig, &[fault]));

    let typed = json!({"ingressEndpoints": " 0 = localhost:1,\n 1=[::1]:2, ", "egressChannel": ANY_PORT});
    let config = aconn_base::config::ClusterConfig::from_json(typed.to_string()).unwrap();
    assert_eq!(config.address(), "0=localhost:1,1=[::1]:2");
}
