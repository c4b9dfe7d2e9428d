//! What a released build stored. `samples/make.sh` had the tool of commit 8bb66af write `samples/8bb66af.tar.gz`, and says
//! what is in it. Users have such files, so that one never changes.

use crate::fixture::*;
use std::collections::BTreeMap;

const MULTI_DESTINATION: &str = "aeron:udp?control=127.0.0.1:40457|control-mode=dynamic";

/// A checkpoint, with the flags of its reader and how many messages each publisher of its stream sent.
struct Sample {
    name: &'static str,
    flags: String,
    counts: Vec<u64>,
}

fn samples() -> [Sample; 7] {
    let sample = |name, flags: &str, counts: Vec<u64>| Sample { name, flags: flags.to_owned(), counts };
    let [one, mongoose, plain] =
        ["one", "mongoose", "plain"].map(|name| sample(name, "--stream-id 1001", vec![1200; 3]));
    let flags = format!("--stream-id 1004 --channel '{MULTI_DESTINATION}' --publishers many");
    let [early, several] = ["early", "several"].map(|name| sample(name, &flags, long_and_shorts(1600, 23)));
    let many = sample("many", "--stream-id 1002 --publishers many", long_and_shorts(1500, 28));
    [one, mongoose, plain, many, sample("producer", "--stream-id 1003", vec![150]), early, several]
}

fn unpack() -> (Client, [Host; 2]) {
    let (client, file) = (Client::of_ipc(), root().join("tests/publications/samples/8bb66af.tar.gz"));
    start_script(&client.site, &format!("tar -xzf {}", file.display())).end().ok();
    let hosts = ["first", "second"].map(|name| {
        let mut host = Host::stopped();
        fs::rename(client.site.file(name), host.site.file("archive")).unwrap();
        host.start();
        host
    });
    (client, hosts)
}

impl Sample {
    /// A recording and position is of one Archive, which is not given in `archives`.
    fn archives(&self, hosts: &[&Host]) -> String {
        match self.name {
            "plain" => format!("--aeron-directory-name {}", hosts[0].site.directory().display()),
            _ => hosts.iter().map(|host| format!(" --archives {}", host.address)).collect(),
        }
    }

    /// Reads on from a copy of the checkpoint, in two runs, and so also from the token that the first of them stores.
    #[track_caller]
    fn assert_resumes(&self, client: &Client, hosts: &[&Host]) {
        let Self { name, flags, counts } = self;
        fs::copy(client.site.file(&format!("{name}.checkpoint")), client.site.file("copy")).unwrap();
        let sub = format!("sub {flags} {} --mode archive --checkpoint copy", self.archives(hosts));
        let mut text = fs::read_to_string(client.site.file(&format!("{name}.read"))).unwrap();
        text += &client.run(&format!("{sub} --count 7")).ok();
        text += &client.run(&sub).ok();
        let mut found = BTreeMap::<usize, u64>::new();
        for (publisher, number) in text.lines().map(|line| line.split_once(' ').unwrap()) {
            let next = found.entry(publisher.parse().unwrap()).or_default();
            assert_eq!(number, next.to_string(), "{name}, publisher {publisher}");
            *next += 1;
        }
        assert_eq!(&Vec::from_iter(found.into_values()), counts, "{name}");
    }
}

#[test]
fn each_checkpoint_resumes_exactly_also_after_a_purge_that_was_given_it() {
    let (client, [first, second]) = unpack();
    for sample in samples() {
        let text = fs::read_to_string(client.site.file(&format!("{}.checkpoint", sample.name))).unwrap();
        assert!(text.contains("aconn1.") || text.contains(r#""version":1"#));
        sample.assert_resumes(&client, &[&first]);
    }
    let [.., early, several] = samples();
    for sample in [&early, &several] {
        sample.assert_resumes(&client, &[&first, &second]);
        sample.assert_resumes(&client, &[&second]);
    }

    let files = String::from_iter(samples().map(|sample| format!(" --checkpoint {}.checkpoint", sample.name)));
    let before = first.bytes();
    client.run(&format!("purge --archives {} --max-size 0 --yes{files}", first.address)).ok();
    // The readers of this stream are in the second segment of its second run.
    assert_eq!(before - first.bytes(), 1200 * FRAME + SEGMENT);
    samples().iter().for_each(|sample| sample.assert_resumes(&client, &[&first]));
}

#[test]
fn old_recordings_and_their_copies_are_replicated_and_a_producer_goes_on_from_them() {
    let (client, [first, second]) = unpack();
    for (from, to) in [(&first, &second), (&second, &first)] {
        client.run(&format!("replicate --archives {} --standby {}", from.address, to.address)).ok();
    }
    // Two of these copies were made by the released build, and are not made again.
    assert_eq!([&first, &second].map(|host| host.operator().recordings().len()), [3, 3]);
    for sample in samples().iter().filter(|sample| sample.name != "plain") {
        sample.assert_resumes(&client, &[&second]);
        sample.assert_resumes(&client, &[&second, &first]);
    }

    let stream = format!(
        "--aeron-directory-name {} --channel '{SHORT_IPC}' --stream-id 1003",
        second.site.directory().display()
    );
    start_script(&client.site, &format!("seq -f '0 %g' 0 169 | aconn pub {stream} --producer-id engine")).end().ok();
    let [.., producer, _, _] = samples();
    Sample { counts: vec![170], ..producer }.assert_resumes(&client, &[&first, &second]);
}
