//! Archives on hosts of their own, the publishers that they record, and what an operator does to them.

pub use crate::consumer::*;
pub use std::fs;
pub use support::publishers::*;
pub use support::run::{Ended, Running, start_script};

use std::collections::BTreeMap;
use std::ops::Range;

/// Every Archive has this secret, so that the tool's requests pass the same guard as in production.
const SECRET: &str = "ACONN_ARCHIVE_SECRET=a-secret-of-the-tests";
pub const STREAM_ID: i32 = 1001;

/// An Archive with a driver of its own, and segments of 64 KiB.
pub struct Host {
    running: Option<Running>,
    pub site: Site,
    pub address: String,
    /// More arguments for `aconn archive`, and variables for its environment.
    pub arguments: String,
    pub environment: String,
}

impl Host {
    pub fn stopped() -> Self {
        let (arguments, environment) = Default::default();
        Self { running: None, site: Site::new(), address: endpoint(), arguments, environment }
    }

    pub fn several<const N: usize>() -> [Self; N] {
        let mut hosts = std::array::from_fn(|_| Self::stopped());
        hosts.iter_mut().for_each(Self::start);
        hosts
    }

    pub fn start(&mut self) {
        let Self { address, arguments, environment, .. } = &self;
        let script = format!(
            "{SECRET} {environment} JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1 exec aconn archive --jar {} --no-sync \
             --archive-dir archive --udp {address} -Daeron.archive.segment.file.length=64k -Daeron.timer.interval=10ms \
             {arguments}",
            aeron_jar().display()
        );
        let mut running = start_script(&self.site, &script);
        wait_until("the Archive", || running.process.has_ended() || running.stderr().contains("is ready"));
        assert!(!running.process.has_ended(), "{}", running.stderr());
        self.running = Some(running);
    }

    pub fn stop(&mut self) {
        self.running.take().unwrap().interrupt().ok();
    }

    pub fn kill(&mut self) {
        self.running = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Stops the Archive, runs a script beside its directory, and starts it again.
    fn while_stopped(&mut self, script: &str) {
        self.stop();
        start_script(&self.site, script).end().ok();
        self.start();
    }

    pub fn back_up(&mut self) {
        self.while_stopped("tar --sparse -cf backup.tar archive");
    }

    pub fn restore(&mut self) {
        self.while_stopped("rm -r archive; tar -xf backup.tar");
    }

    pub fn wipe(&mut self) {
        self.while_stopped("rm -r archive");
    }

    /// An IPC stream on its own driver.
    pub fn local(&self) -> Value {
        with(&self.site.external(), json!({"channel": SHORT_IPC}))
    }

    /// Has publishers run on `local`, one after the other, and send `count` messages each.
    pub fn record(&self, publishers: Range<u64>, count: u64) {
        publishers.for_each(|index| _ = record(&self.local(), index, count));
    }

    pub fn operator(&self) -> Operator {
        Operator::of(&self.local())
    }

    pub fn await_active(&self, count: usize) {
        self.operator().await_recordings(|all| all.iter().filter(|it| it.is_active()).count() == count);
    }

    /// The ranges that it holds of each publication, by initial term id, as Aeron's own client lists them.
    pub fn holdings(&self) -> BTreeMap<i32, Vec<Range<i64>>> {
        let (operator, mut holdings) = (self.operator(), BTreeMap::<_, Vec<Range<i64>>>::new());
        let mut recordings = operator.recordings();
        recordings.sort_by_key(|recording| recording.start_position);
        for recording in recordings {
            let range =
                recording.start_position..recording.stop_position.unwrap_or_else(|| operator.recorded(recording.id));
            if range.is_empty() {
                continue;
            }
            let ranges = holdings.entry(recording.initial_term_id).or_default();
            match ranges.last_mut() {
                Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
                _ => ranges.push(range),
            }
        }
        holdings
    }

    pub fn bytes(&self) -> i64 {
        self.holdings().values().flatten().map(|range| range.end - range.start).sum()
    }
}

/// The host of the consumers and the tool, and of publishers whose stream several Archives record.
pub struct Client {
    _driver: Process,
    pub site: Site,
    pub channel: String,
}

impl Client {
    /// For what was published on an Archive's own host.
    pub fn of_ipc() -> Self {
        let site = Site::new();
        Self { _driver: site.c_driver(json!({"lingerMillis": 100})), site, channel: SHORT_IPC.to_owned() }
    }

    pub fn of_multi_destination() -> Self {
        let channel = format!("aeron:udp?control={}|control-mode=dynamic|fc=min,t:2s|term-length=64k", endpoint());
        Self { channel, ..Self::of_ipc() }
    }

    /// The stream with these `archives`. On a busy machine an Archive that runs can be silent for seconds.
    pub fn stream(&self, hosts: &[&Host]) -> Value {
        let entry = |host: &&Host| with(&control_at(&host.address), json!({"replayChannel": ANY_PORT}));
        let failover_millis = if hosts.iter().all(|host| host.running.is_some()) { 8000 } else { 2000 };
        let archives = Value::from_iter(hosts.iter().map(entry));
        with(
            &self.site.external(),
            json!({"channel": self.channel, "archives": archives, "failoverMillis": failover_millis}),
        )
    }

    /// An `ARCHIVE` source of all publishers.
    pub fn many(&self, hosts: &[&Host]) -> Value {
        many(&self.stream(hosts), "ARCHIVE")
    }

    /// The only publisher for now. Each of `hosts` that runs is recording it.
    pub fn long(&self, hosts: &[&Host], index: u64) -> Publisher {
        let publisher = Publisher::new(&with(&self.stream(hosts), json!({"failoverMillis": 2000})), index);
        hosts.iter().filter(|host| host.running.is_some()).for_each(|host| host.await_active(1));
        publisher
    }

    /// Each sends one message, which all of `hosts` record, and closes.
    pub fn shorts(&self, hosts: &[&Host], publishers: Range<u64>) {
        let stream = with(&self.stream(hosts), json!({"minArchives": hosts.len()}));
        // Aeron's client cannot use a driver whose clock differs from its own.
        let listed = Vec::from_iter(hosts.iter().filter(|host| host.environment.is_empty()));
        let active = |host: &&&Host| host.operator().recordings().iter().filter(|it| it.is_active()).count();
        let before = Vec::from_iter(listed.iter().map(active));
        for index in publishers {
            Publisher::new(&stream, index).send(1);
        }
        listed.iter().zip(before).for_each(|(host, count)| host.await_active(count));
    }

    /// Waits until the only sink knows that this one of its `archives` records it. If it thought that none did, it would
    /// begin a new publication.
    pub fn await_sink_recorded_by(&self, index: usize) {
        let is_up =
            |line: &str| line.starts_with("aconn_sink_archive_up") && line.ends_with(&format!("\"{index}\"}} 1"));
        wait_until("the sink to be recorded", || self.run("stat --prometheus").ok().lines().any(is_up));
    }

    /// Stops and starts each Archive in turn, under a sink that sends nothing meanwhile.
    pub fn rolling_restart(&self, hosts: [&mut Host; 2]) {
        for (index, host) in hosts.into_iter().enumerate() {
            host.restart();
            host.await_active(1);
            self.await_sink_recorded_by(index);
        }
    }

    pub fn start(&self, arguments: &str) -> Running {
        start_script(&self.site, &format!("{SECRET} exec aconn {arguments}"))
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).end()
    }

    /// The flags that choose the stream on these Archives.
    pub fn flags(&self, hosts: &[&Host]) -> String {
        let archives = String::from_iter(hosts.iter().map(|host| format!(" --archives {}", host.address)));
        format!("--channel '{}' --stream-id {STREAM_ID}{archives}", self.channel)
    }

    #[track_caller]
    pub fn replicate(&self, from: &Host, to: &Host, more: &str) {
        let mut copier = self.start(&format!("replicate {} --standby {} {more}", self.flags(&[from]), to.address));
        // A hundred copies can take minutes on a busy machine, so the deadline is for each line of progress.
        for _ in 0..1000 {
            let shown = copier.stderr();
            wait_until("replicate to get on", || copier.process.has_ended() || copier.stderr() != shown);
        }
        copier.end().ok();
    }

    /// Keeps what `readers` have not read. It runs until no replay that has just ended holds anything back.
    #[track_caller]
    pub fn purge(&self, host: &Host, limits: &str, readers: &[&Consumer]) {
        let files = readers
            .iter()
            .zip(0..)
            .map(|(reader, index)| format!(" --checkpoint {}", self.save(&format!("reader-{index}"), reader)));
        let command = format!("purge {} {limits} --yes{}", self.flags(&[host]), String::from_iter(files));
        wait_until("the replays to end", || !self.run(&command).ok().contains("being replayed"));
    }

    /// Writes the consumer's token to a file, and gives the name.
    pub fn save<'a>(&self, name: &'a str, consumer: &Consumer) -> &'a str {
        fs::write(self.site.file(name), consumer.token.as_ref().unwrap()).unwrap();
        name
    }

    /// What `aconn checkpoint` says.
    #[track_caller]
    pub fn behind_bytes(&self, hosts: &[&Host], consumer: &Consumer) -> i64 {
        let flags = self.flags(hosts).replace(&format!("--stream-id {STREAM_ID}"), "");
        let report =
            self.run(&format!("checkpoint {} {flags} --json", self.save("measured", consumer))).exits(0).json();
        report["behindBytes"].as_i64().unwrap()
    }
}

/// Closes the last publisher, and waits until its recordings have stopped.
pub fn close(publisher: Publisher, hosts: &[&Host]) {
    assert_eq!(publisher.sink.close(), Ok(()));
    hosts.iter().for_each(|host| host.await_active(0));
}

/// The counts for `assert_whole` of a long publisher and the short ones after it.
pub fn long_and_shorts(long: u64, shorts: usize) -> Vec<u64> {
    [vec![long], vec![1; shorts]].concat()
}

/// The numbers of publishers that ran one after the other, and sent `count` messages each.
pub fn in_order(publishers: Range<u64>, count: u64) -> Vec<u64> {
    publishers.flat_map(|index| index * PER_PUBLISHER..index * PER_PUBLISHER + count).collect()
}
