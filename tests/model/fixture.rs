//! Plain clients of a driver and of an Archive, with none of a handle's recovery.

pub use aconn_protocol::archive::{Answer, ArchiveRefusal, Call, ReplayFault, Request};
pub use aconn_protocol::{Recording, *};
pub use aconn_shm::{Cnc, Counter, Folder, Image, LogBuffer, Reader, Writer, counter_type};
pub use std::sync::Arc;
pub use std::time::Instant;
pub use support::*;

use aconn_base::config::{ArchiveConfig, Channel};
use aconn_base::ids::{Position, RecordingId, RegistrationId, ReplaySessionId, SessionId, StreamId};
use std::path::Path;
use std::process::Command;

pub const IPC: &str = "aeron:ipc?term-length=64k";
/// A segment is as long.
pub const TERM: i64 = 64 * 1024;
pub const WINDOW: i64 = TERM / 2;
/// The stream bytes of each message.
pub const FRAME: i64 = 128;
pub const HEARTBEAT_TYPE: i32 = counter_type::CLIENT_HEARTBEAT;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub static SHARED: SharedArchive =
    SharedArchive::new(&["-Daeron.archive.segment.file.length=64k", "-Daeron.archive.connect.timeout=3s"]);

pub fn channel(uri: &str) -> Channel {
    uri.parse().unwrap()
}

/// Runs `test` on a C driver, and then on the shared Archive's Java driver.
pub fn on_each_driver(test: impl Fn(&Peer)) {
    let (site, shared) = (Site::new(), SHARED.stream(IPC));
    let _driver = site.c_driver(json!({}));
    for (name, stream) in [("C", site.external()), ("Java", shared)] {
        eprintln!("on the {name} driver");
        test(&Peer::on(&stream));
    }
}

/// For a test that needs all of a driver. Each has few counters, 64 MiB of storage, and only a loopback of its own.
pub fn on_each_cramped_driver(test: impl Fn(&Peer)) {
    let site = Site::new();
    let (directory, settings) = (site.directory(), site.file("driver.json"));
    let driver = json!({"driver": {"maxCounters": 8192}});
    std::fs::write(&settings, with(&site.embedded(), driver).to_string()).unwrap();
    let (mut c, mut java) = (Command::new(aconn_path()), java());
    c.args(["driver", "--config"]).arg(settings);
    java.arg(format!("-Daeron.dir={}", directory.display()));
    java.args(["-Daeron.threading.mode=SHARED", "-Daeron.counters.buffer.length=1m"]);
    java.args(["-Daeron.term.buffer.length=64k", "io.aeron.driver.MediaDriver"]);
    for (name, driver) in [("C", c), ("Java", java)] {
        eprintln!("on the {name} driver");
        let script = r#"ip link set lo up; mount -t tmpfs -o size=64m none "$0"; exec "$@""#;
        let mut command = Command::new("unshare");
        command.args(["-rmn", "sh", "-ec", script]).arg(directory.parent().unwrap());
        let mut process = Process::spawn(command.arg(driver.get_program()).args(driver.get_args()));
        let inside = format!("/proc/{}/root{}", process.0.id(), directory.display());
        wait_until("the driver", || {
            assert!(!process.has_ended(), "the driver ended as it started");
            Cnc::open(Path::new(&inside)).is_ok_and(|cnc| cnc.heartbeat().is_some_and(|beat| beat.0 > 0))
        });
        test(&Peer::on(&json!({"aeronDirectoryName": inside, "streamId": 1001})));
    }
}

/// A client, and the stream that its test has to itself. It sends heartbeats only while it waits.
pub struct Peer {
    pub client: Client,
    pub stream: Value,
    pub stream_id: StreamId,
}

impl Peer {
    pub fn on(stream: &Value) -> Self {
        let directory = Path::new(stream["aeronDirectoryName"].as_str().unwrap());
        let client = BlockingClient::connect(directory, PATIENCE).unwrap().client;
        Self { client, stream: stream.clone(), stream_id: StreamId(stream["streamId"].as_i64().unwrap() as i32) }
    }

    pub fn another(&self) -> Self {
        Self::on(&self.stream)
    }

    pub fn on_another_stream(&self) -> Self {
        Self { client: self.client.clone(), stream: self.stream.clone(), stream_id: self.client.private_stream_id() }
    }

    pub fn cnc(&self) -> &Arc<Cnc> {
        self.client.cnc()
    }

    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || {
            self.client.driver().poll(Instant::now()).unwrap();
            ready()
        })
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut is_ready: impl FnMut() -> bool) {
        self.wait_for(what, || is_ready().then_some(()));
    }

    #[track_caller]
    pub fn await_value(&self, counter: &Counter, value: i64) {
        self.wait_until(&format!("a counter to go from {} to {value}", counter.get()), || counter.get() == value);
    }

    /// Waits until the driver has done a whole round of its work, so that a test can say what it did not do.
    pub fn settle(&self) {
        for _ in 0..3 {
            self.on_another_stream().subscribe(IPC);
        }
    }

    pub fn heartbeat(&self) -> Option<Counter> {
        Counter::find(self.cnc(), HEARTBEAT_TYPE, self.client.id().into())
    }

    #[track_caller]
    pub fn outcome<T>(&self, mut poll: impl FnMut() -> Outcome<Option<T>>) -> Result<T, Refusal> {
        self.wait_for("the driver's answer", || poll().transpose()).map_err(|fault| match fault {
            Fault::DriverRefused(refusal) => refusal,
            fault => panic!("{fault}"),
        })
    }

    /// The log and the limit of the publication on this stream, whoever made it.
    pub fn find_log(&self, session_id: Option<SessionId>) -> Option<(RegistrationId, LogBuffer, Counter)> {
        let limits = self.cnc().counters_of(counter_type::PUBLISHER_LIMIT).map(|it| (it.id(), it.stream_key()));
        let (limit_id, key) = limits
            .filter(|(_, key)| key.stream_id == self.stream_id)
            .find(|(_, key)| session_id.is_none_or(|id| id == key.session_id))?;
        let log = LogBuffer::open(self.cnc().directory(), Folder::Publications, key.registration_id).ok()?;
        Some((key.registration_id, log, Counter::new(self.cnc(), limit_id)?))
    }

    pub fn try_publish(&self, uri: &str) -> Result<Publisher, Refusal> {
        let mut publication = Publication::add(&self.client, &channel(uri), self.stream_id, true, &[]);
        let ready = self.outcome(|| publication.poll())?;
        let (id, log, limit) = self.find_log(Some(ready.session_id)).unwrap();
        let session_id = ready.session_id;
        Ok(Publisher { publication: Some(publication), id, session_id, log, limit, writer: Writer::new(ready) })
    }

    pub fn publish(&self) -> Publisher {
        self.try_publish(IPC).unwrap()
    }

    pub fn try_subscribe(&self, uri: &str) -> Result<Subscription, Refusal> {
        let mut subscription = Subscription::add(&self.client, &channel(uri), self.stream_id, &[]);
        self.outcome(|| Ok(subscription.poll_ready()?.then_some(()))).map(|()| subscription)
    }

    pub fn subscribe(&self, uri: &str) -> Subscription {
        self.try_subscribe(uri).unwrap()
    }

    #[track_caller]
    pub fn await_image(&self, subscription: &mut Subscription) -> Reader {
        Reader::new(self.wait_for("an image", || images(subscription).pop()))
    }

    pub fn join(&self) -> (Subscription, Reader) {
        let mut subscription = self.subscribe(IPC);
        let reader = self.await_image(&mut subscription);
        (subscription, reader)
    }

    /// Each message holds the position at which it ends.
    #[track_caller]
    pub fn write_to(&self, publisher: &mut Publisher, end: i64) {
        self.wait_until("room to write", || {
            loop {
                let next = publisher.log.tail_position().0 + FRAME;
                if next > end || publisher.writer.write(&[7; FRAME as usize - 32], next).is_err() {
                    return next > end;
                }
            }
        });
    }

    #[track_caller]
    pub fn read_to(&self, reader: &mut Reader, end: i64) {
        self.wait_until("the messages", || {
            reader.read(usize::MAX, |frame| {
                assert_eq!(frame.reserved_value(), frame.end.0);
                frame.end.0 <= end
            });
            reader.commit();
            reader.position().0 == end
        });
    }

    pub fn session(&self) -> Session<'_> {
        self.session_with(json!({}))
    }

    pub fn session_with(&self, settings: Value) -> Session<'_> {
        let settings = with(&settings, json!({"timeoutMillis": PATIENCE.as_millis() as u64}));
        let archive = Archive::connect(&self.client, &serde_json::from_value::<ArchiveConfig>(settings).unwrap());
        self.wait_until("a session", || archive.poll().unwrap());
        Session { peer: self, archive }
    }
}

/// The images that it has now.
pub fn images(subscription: &mut Subscription) -> Vec<Arc<Image>> {
    subscription.poll_changes(|_| ()).unwrap();
    subscription.images().cloned().collect()
}

pub struct Publisher {
    publication: Option<Publication>,
    pub id: RegistrationId,
    pub session_id: SessionId,
    pub log: LogBuffer,
    pub limit: Counter,
    pub writer: Writer,
}

impl Publisher {
    /// Its log and its limit can still be looked at.
    pub fn close(&mut self) {
        self.publication = None;
    }

    pub fn channel(&self) -> String {
        format!("aeron:ipc?session-id={}", self.session_id)
    }
}

pub struct Session<'a> {
    peer: &'a Peer,
    pub archive: Archive,
}

impl Session<'_> {
    #[track_caller]
    pub fn answer(&self, call: &Call) -> Result<Answer, ArchiveRefusal> {
        self.peer.wait_for("the Archive's answer", || self.archive.poll().map(|_| call.take()).unwrap())
    }

    #[track_caller]
    pub fn ask(&self, request: Request) -> Result<Option<i64>, ArchiveRefusal> {
        self.answer(&self.archive.call(request)).map(|answer| match answer {
            Answer::Value(number) => Some(number).filter(|&number| number != -1),
            _ => None,
        })
    }

    fn recordings(&self, request: Request) -> (Vec<Recording>, RecordingId) {
        let Ok(Answer::Recordings { found, next_id }) = self.answer(&self.archive.call(request)) else {
            panic!("the answer is not a listing")
        };
        (found, next_id)
    }

    /// The ids of this stream's recordings, and the id that ended the listing.
    pub fn list(&self, from_id: RecordingId) -> (Vec<RecordingId>, RecordingId) {
        let (found, next_id) = self.recordings(Request::List { from_id, stream_id: Some(self.peer.stream_id) });
        (found.iter().map(|recording| recording.id).collect(), next_id)
    }

    /// Fails with the id that ended the listing.
    pub fn describe(&self, recording_id: RecordingId) -> Result<Recording, RecordingId> {
        let (mut found, next_id) = self.recordings(Request::Describe { recording_id });
        found.pop().ok_or(next_id)
    }

    pub fn position(&self, recording_id: RecordingId) -> Result<Option<i64>, ArchiveRefusal> {
        self.ask(Request::Position { recording_id })
    }

    pub fn find(&self, session_id: SessionId) -> Option<RecordingId> {
        self.ask(Request::Find { channel_part: "aeron:ipc".into(), stream_id: self.peer.stream_id, session_id })
            .unwrap()
            .map(RecordingId)
    }

    /// Gives the id of the Archive's subscription.
    pub fn start_recording(&self, publisher: &Publisher) -> Result<RegistrationId, ArchiveRefusal> {
        let (channel, stream_id) = (publisher.channel(), self.peer.stream_id);
        self.ask(Request::StartRecording { channel, stream_id, is_local: true }).map(|id| RegistrationId(id.unwrap()))
    }

    #[track_caller]
    pub fn await_recorded(&self, id: RecordingId, end: i64) {
        self.peer.wait_until("the Archive to record it", || self.position(id).unwrap() == Some(end));
    }

    #[track_caller]
    pub fn await_stopped(&self, id: RecordingId) -> Recording {
        self.peer.wait_for("the recording to stop", || self.describe(id).ok().filter(|it| !it.is_active()))
    }

    /// An active recording that has reached `end`: its publisher and its id.
    pub fn recording(&self, end: i64) -> (Publisher, RecordingId) {
        let mut publisher = self.peer.publish();
        self.start_recording(&publisher).unwrap();
        let id = self.peer.wait_for("the recording", || self.find(publisher.session_id));
        self.peer.write_to(&mut publisher, end);
        self.await_recorded(id, end);
        (publisher, id)
    }

    pub fn stopped_recording(&self, end: i64) -> Recording {
        let (_, id) = self.recording(end);
        self.await_stopped(id)
    }

    pub fn request_replay(&self, to: &Peer, recording_id: RecordingId, position: i64, length: Option<i64>) -> Call {
        let (channel, stream_id) = ("aeron:ipc".into(), to.stream_id);
        self.archive.call(Request::Replay {
            recording_id,
            position: Position(position),
            length,
            channel,
            stream_id,
            token: None,
        })
    }

    pub fn try_replay(
        &self,
        recording_id: RecordingId,
        position: i64,
        length: Option<i64>,
    ) -> Result<Replaying, ArchiveRefusal> {
        let to = self.peer.on_another_stream();
        let mut subscription = to.subscribe(IPC);
        let call = self.request_replay(&to, recording_id, position, length);
        let id = self.answer(&call)?.replay_session_id().unwrap();
        Ok(Replaying { id, reader: to.await_image(&mut subscription), subscription, call })
    }

    #[track_caller]
    pub fn replay(&self, recording_id: RecordingId, position: i64, length: Option<i64>) -> Replaying {
        self.try_replay(recording_id, position, length).unwrap()
    }

    /// Reads to `end`, and gives where the stream then ends.
    #[track_caller]
    pub fn finish(&self, replay: &mut Replaying, end: i64) -> i64 {
        self.peer.read_to(&mut replay.reader, end);
        self.peer.wait_for("the end of the replay", || replay.reader.image().end_of_stream()).0
    }
}

pub struct Replaying {
    pub id: ReplaySessionId,
    pub call: Call,
    pub subscription: Subscription,
    pub reader: Reader,
}
