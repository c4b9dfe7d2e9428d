//! A client and an Archive session that wait for their answers, for the tool and the tests.

use super::archive::{Alias, AliasCheck, Answer, ArchiveRefusal, Call, ReplayFault, Request, Scan};
use super::client::{DriverFinder, Schedule};
use super::{Archive, Client, DriverAbsence, Fault, Machine, Outcome, Recording};
use aconn_base::config::{ArchiveConfig, Channel};
use aconn_base::error::{Result, Status};
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_shm::Frame;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

const LONGEST_NAP: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct BlockingClient {
    pub client: Client,
    schedule: Schedule,
}

impl BlockingClient {
    pub fn connect(directory: &Path, timeout: Duration) -> Result<Self> {
        let (start, mut finder) = (Instant::now(), DriverFinder::new(Rc::new(Machine::new(directory.to_owned()))));
        loop {
            let absence = match finder.find(Instant::now()) {
                Ok(driver) if driver.is_responsive(timeout) => {
                    let schedule = Schedule::new(start);
                    return Ok(Self { client: Client::new(&driver, timeout, &schedule), schedule });
                }
                Ok(driver) => DriverAbsence::Silent(driver.cnc().pid()),
                Err(absence) => absence,
            };
            if let Some(fault) = Fault::of_absence(directory, &absence, start.elapsed(), timeout) {
                return Err(fault.into());
            }
            std::thread::sleep(10 * LONGEST_NAP);
        }
    }

    /// Polls until `ready` gives a value. What it waits for must have a timeout of its own.
    pub fn wait_for<T>(&self, mut ready: impl FnMut() -> Outcome<Option<T>>) -> Result<T> {
        loop {
            let now = Instant::now();
            self.schedule.set(now + LONGEST_NAP);
            self.client.driver().poll(now)?;
            self.client.check()?;
            if let Some(value) = ready()? {
                return Ok(value);
            }
            std::thread::sleep(self.schedule.due().saturating_duration_since(now));
        }
    }
}

pub struct BlockingArchive {
    archive: Archive,
    client: BlockingClient,
}

impl BlockingArchive {
    pub fn connect(client: &BlockingClient, config: &ArchiveConfig) -> Result<Self> {
        Archive::check_supported()?;
        client.wait_for(|| Ok(Some(())))?;
        let archive = Archive::connect(&client.client, config);
        client.wait_for(|| Ok(archive.poll()?.then_some(())))?;
        Ok(Self { archive, client: client.clone() })
    }

    /// The first two of `archives` that are one, if any are. They must have one client.
    pub fn find_alias(archives: &[&Self]) -> Result<Option<Alias>> {
        let (mut check, sessions) =
            (AliasCheck::default(), Vec::from_iter(archives.iter().map(|it| Some(&it.archive))));
        let Some(Self { client, .. }) = archives.first() else { return Ok(None) };
        client.wait_for(|| {
            archives.iter().try_for_each(|it| it.archive.poll().map(drop))?;
            Ok(if let Poll::Ready(alias) = check.poll(&sessions)? { Some(alias) } else { None })
        })
    }

    pub fn can_update_channels(&self) -> bool {
        self.archive.can_update_channels()
    }

    pub fn timeout(&self) -> Duration {
        self.archive.timeout()
    }

    /// An Archive ends a session whose pings are not taken, and a driver a client that is not polled.
    pub fn keep_alive(&self) -> Result<()> {
        self.client.wait_for(|| self.archive.poll().map(|_| Some(())))
    }

    /// Gives the call too, since a replication can be refused after it has been accepted.
    pub fn ask(&self, request: Request) -> Result<(Result<Answer, ArchiveRefusal>, Call)> {
        // The request's timeout runs from the last poll.
        self.keep_alive()?;
        let call = self.archive.call(request);
        let answer = self.client.wait_for(|| {
            call.hurry(&self.client.client);
            self.archive.poll().map(|_| call.take())
        })?;
        Ok((answer, call))
    }

    /// As `ask`, where a refusal is a failure.
    pub fn call(&self, request: Request, doing: &str) -> Result<Answer> {
        self.ask(request)?.0.map_err(|refusal| refusal.into_fault(doing).into())
    }

    /// As `Scan`.
    pub fn scan(
        &self,
        recording_id: RecordingId,
        positions: Range<Position>,
        mut take: impl FnMut(&Frame) -> ControlFlow<()>,
    ) -> Result<()> {
        self.keep_alive()?;
        let (client, start) = (&self.client.client, positions.start);
        let mut scan = Scan::start(client, &self.archive, &Channel::default(), recording_id, positions);
        let outcome = self.client.wait_for(|| self.archive.poll().and_then(|_| scan.poll(client, &mut take)))?;
        outcome.map_err(|fault: ReplayFault| {
            Status::ArchiveFailed.because(format!("cannot read recording {recording_id} at position {start}: {fault}"))
        })
    }

    /// The recordings from `from_id` on, in order: those of one stream, or all.
    pub fn list(&self, from_id: RecordingId, stream_id: Option<StreamId>) -> Result<Vec<Recording>> {
        self.call(Request::List { from_id, stream_id }, "cannot list the recordings").map(Answer::into_recordings)
    }

    pub fn describe(&self, recording_id: RecordingId) -> Result<Option<Recording>> {
        Ok(self.call(Request::Describe { recording_id }, "cannot look up a recording")?.into_recordings().pop())
    }

    /// How far an active recording has got. None if it has stopped.
    pub fn active_position(&self, recording_id: RecordingId) -> Result<Option<Position>> {
        Ok(self.call(Request::Position { recording_id }, "cannot get the position of a recording")?.position())
    }
}
