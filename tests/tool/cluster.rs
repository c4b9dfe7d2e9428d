//! `aconn cluster`, and `aconn check` of a session.

use support::run::*;

fn write_config(site: &Site, cluster: &Cluster) {
    let config = with(&cluster.config(), json!({"timeoutMillis": 60_000, "offerTimeoutNanos": 60_000_000_000u64}));
    fs::write(site.file("cluster.json"), config.to_string()).unwrap();
}

#[test]
fn lines_go_in_and_replies_come_out() {
    let (site, cluster) = (Site::new(), Cluster::single(&[]));
    write_config(&site, &cluster);
    fs::write(site.file("input"), lines(0..20_000)).unwrap();
    let ended = run(&site, "cluster -c cluster.json --count 20000 < input").exits(0);
    assert!(ended.stdout == lines(0..20_000) && ended.stderr.is_empty(), "{}", ended.stderr);

    let mut typing = start(&site, "cluster -c cluster.json --linger-millis 10");
    typing.type_in("hello\r\n");
    typing.await_stdout("hello\n");
    assert_eq!(typing.end().ok(), "hello\n");

    let mut typing = start(&site, "cluster -c cluster.json");
    typing.type_in("#do close\n");
    typing.await_stderr("joined");
    typing.type_in("again\n");
    typing.await_stdout("again\n");
    typing.interrupt().fails(3, &["left with no end of stream", "has not answered"]);

    run(&site, "cluster -c cluster.json --ingress-stream-id 7 --timeout-millis 100").fails(4, &["ingressStreamId"]);
    run(&site, "cluster -c cluster.json --ingress-endpoints localhost:9002").fails(2, &["ID=HOST:PORT"]);
}

#[test]
fn check_opens_a_session_from_a_file_of_either_kind() {
    let (site, cluster) = (Site::new(), Cluster::single(&[]));
    write_config(&site, &cluster);
    assert_mentions(
        &run(&site, "check cluster.json").ok(),
        &["a valid cluster session", "the cluster opens a session"],
    );

    let (_, page) = blocks("docs/cluster.md").into_iter().find(|(language, _)| language == "yaml").unwrap();
    let page = page.replace("0=10.0.0.1:9002,1=10.0.0.2:9002,2=10.0.0.3:9002", &cluster.endpoints_of([0]));
    fs::write(site.file("server.yaml"), page.replace("10.0.0.9", "127.0.0.1")).unwrap();
    assert_eq!(run(&site, "check server.yaml --offline").ok().matches("a valid cluster session").count(), 2);
    assert_eq!(
        start_script(&site, "echo hi | aconn cluster -c server.yaml -n 1 --timeout-millis 60000").end().ok(),
        "hi\n"
    );
    run(&site, "sub -c server.yaml --feed replies").fails(2, &["aconn cluster"]);

    let wrong = with(&cluster.config(), json!({"ingressStreamId": 7, "timeoutMillis": 100}));
    fs::write(site.file("wrong.json"), wrong.to_string()).unwrap();
    run(&site, "check wrong.json").fails(1, &["ingressStreamId"]);
}
