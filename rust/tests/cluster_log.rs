//! A cluster's log, against a real member.

mod support;

use aeron_connector::*;
use std::io::{BufRead, BufReader};
use support::{Server, read, texts};

#[test]
fn what_a_client_sent_is_read_and_a_token_resumes_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut member = Server::start("tests/cluster/member.sh", &[directory.path().to_str().unwrap()]);
    let ingress = BufReader::new(member.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let config = ClusterConfig::new().ingress_endpoints(&ingress).egress_channel("aeron:udp?endpoint=127.0.0.1:0");
    let mut cluster = Cluster::connect(&config.launch_embedded_driver(true).timeout_millis(60_000)).unwrap();
    for text in ["one", "two", "three"] {
        cluster.ingress.offer(text.as_bytes()).unwrap();
    }
    read(&mut cluster.egress, 3);

    // The member's consensus port follows its ingress.
    let (host, port) = ingress.rsplit_once(':').unwrap();
    let consensus = format!("{host}:{}", port.parse::<u16>().unwrap() + 1);
    let log = SourceConfig::new().cluster_log(&consensus).launch_embedded_driver(true).fragment_limit(1);
    let mut source = Source::open(&log).unwrap();
    assert_eq!(texts(&read(&mut source, 1)), "one");
    let resumed = log.mode(Mode::Archive).checkpoint(&source.checkpoint().unwrap());
    assert_eq!(texts(&read(&mut Source::open(&resumed).unwrap(), 9)), "two three");
    assert!(!format!("{:?}", resumed.cluster_credentials("open:sesame")).contains("sesame"));
}
