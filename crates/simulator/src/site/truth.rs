//! What runs are judged by: every frame that was published, and when each Archive held it.
//!
//! It is taken from the driver's logs and the Archives' disks. Nothing that the library says goes into it.

use crate::driver::Driver;
use crate::framework::Millis;
use crate::message::number_in;
use aconn_base::ids::{Position, RecordingId, SessionId, StreamId};
use aconn_shm::LogBuffer;
use aconn_shm::frame::{self, HEADER_LENGTH};
use std::collections::BTreeMap;
use std::ops::Range;

/// A sink can write to the log of a dead driver until it notices, and a source can read that.
const WATCH_AFTER_DRIVER: Millis = 40_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// A recording's first segments, which its start position shows.
    Segments,
    /// A recording's end: by an operator, a power cut or a restore.
    Truncation,
    /// A whole recording: by an operator, `aconn purge`, a wipe or a restore.
    Purge,
}

/// The time for which one recording held one frame.
#[derive(Debug)]
pub struct Stay {
    /// An index in `Truth::stretches`.
    pub stretch: usize,
    pub since: Millis,
    pub removed: Option<(Millis, Removal)>,
}

#[derive(Debug)]
pub struct Frame {
    pub start: Position,
    pub end: Position,
    /// An index in `Publication::branches`.
    pub branch: usize,
    /// An index in `Publication::messages`. None is padding.
    pub message: Option<usize>,
    pub written_at: Millis,
    pub stays: Vec<Stay>,
}

#[derive(Debug)]
pub struct Message {
    pub number: u64,
    pub value: i64,
    /// Indexes in `Publication::frames`.
    pub frames: Range<usize>,
}

/// What one session has written of a publication.
#[derive(Debug)]
pub struct Branch {
    pub session_id: SessionId,
    pub start: Position,
    pub began_at: Millis,
    pub ended_at: Option<Millis>,
}

/// One run of bytes. A session that extends a recording carries it on as another branch, which may take the positions
/// of frames that were truncated or never recorded.
#[derive(Debug)]
pub struct Publication {
    pub stream_id: StreamId,
    /// Its recordings bear the mark of a `producerId`.
    pub is_of_producer: bool,
    /// For a life of a producer, the value that it found recorded. With none, it begins a new sequence.
    pub resumes_after: Option<i64>,
    /// The life in which it found that value, if its Archive still had that when it began.
    pub resumes_from: Option<usize>,
    pub branches: Vec<Branch>,
    /// In the order of writing.
    pub frames: Vec<Frame>,
    pub messages: Vec<Message>,
}

impl Publication {
    pub fn frames_of(&self, message: usize) -> &[Frame] {
        &self.frames[self.messages[message].frames.clone()]
    }

    pub fn has_session(&self, session_id: SessionId) -> bool {
        self.branches.iter().any(|branch| branch.session_id == session_id)
    }

    pub fn ended_at(&self) -> Option<Millis> {
        self.branches.last()?.ended_at
    }

    /// When a later branch, up to `last_branch`, took the position of `frame`.
    pub fn overwritten_at(&self, frame: &Frame, last_branch: usize) -> Option<Millis> {
        let mut later = self.branches.iter().take(last_branch.saturating_add(1)).skip(frame.branch + 1);
        later.find(|branch| branch.start < frame.end).map(|branch| branch.began_at)
    }
}

/// Names a frame by indexes in `Truth::publications` and `Publication::frames`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrameId {
    pub publication: usize,
    pub index: usize,
}

/// What a recording got at one go: from its start or an extension to the next stop, or by one copying.
#[derive(Debug)]
pub struct Stretch {
    pub archive: usize,
    pub recording_id: RecordingId,
    pub publication: usize,
    /// The index of its first frame, which may be yet to be written.
    pub first_frame: usize,
    pub is_copy: bool,
    pub began_at: Millis,
    /// After a crash, it is when the Archive starts again.
    pub stopped_at: Option<Millis>,
    /// When the whole recording went.
    pub gone_at: Option<Millis>,
    /// The Archives that hold a trace of its recording, each with since when.
    pub traces: BTreeMap<usize, Millis>,
}

/// A log that is still being copied into a publication.
struct Tap {
    has_driver: bool,
    log: LogBuffer,
    publication: usize,
    position: Position,
}

#[derive(Default)]
pub struct Truth {
    /// Other streams carry requests, answers and replays.
    streams: Vec<StreamId>,
    taps: Vec<Tap>,
    pub publications: Vec<Publication>,
    pub stretches: Vec<Stretch>,
}

impl Truth {
    pub fn of_streams(streams: &[StreamId]) -> Self {
        Self { streams: streams.to_vec(), ..Self::default() }
    }

    /// Takes in all that has been written since the last call.
    pub fn watch(&mut self, mut driver: Option<&mut Driver>, now: Millis) {
        for (&id, logged) in driver.iter_mut().flat_map(|driver| &mut driver.publications) {
            if logged.truth.is_some() || !self.streams.contains(&logged.stream_id) {
                continue;
            }
            let publication = logged.extends.unwrap_or_else(|| {
                let stream_id = logged.stream_id;
                self.publications.push(Publication {
                    stream_id,
                    is_of_producer: false,
                    resumes_after: None,
                    resumes_from: None,
                    branches: vec![],
                    frames: vec![],
                    messages: vec![],
                });
                self.publications.len() - 1
            });
            logged.truth = Some(publication);
            let (session_id, start) = (logged.session_id, logged.start);
            self.publications[publication].branches.push(Branch { session_id, start, began_at: now, ended_at: None });
            self.taps.retain(|tap| tap.publication != publication);
            self.taps.push(Tap { has_driver: true, log: logged.log.share(id), publication, position: start });
        }
        self.taps.retain_mut(|tap| {
            let publication = &mut self.publications[tap.publication];
            tap.copy_into(publication, now);
            let is_closed = tap.log.end_of_stream().is_some();
            if is_closed || !tap.has_driver {
                publication.branches.last_mut().unwrap().ended_at.get_or_insert(now);
            }
            publication.ended_at().is_none_or(|time| !is_closed && now < time + WATCH_AFTER_DRIVER)
        });
    }

    pub fn lose_driver(&mut self) {
        self.taps.iter_mut().for_each(|tap| tap.has_driver = false);
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.publications[id.publication].frames[id.index]
    }

    pub fn is_held_on(&self, id: FrameId, archive: usize) -> bool {
        self.frame(id)
            .stays
            .iter()
            .any(|stay| stay.removed.is_none() && self.stretches[stay.stretch].archive == archive)
    }

    /// The frame that a publication's last branch has at `position`, or will have.
    pub fn frame_at(&self, publication: usize, position: Position) -> FrameId {
        let Publication { frames, branches, .. } = &self.publications[publication];
        let index = frames.partition_point(|frame| frame.branch + 1 < branches.len() || frame.start < position);
        FrameId { publication, index }
    }

    /// Gives its index.
    pub fn begin_stretch(
        &mut self,
        archive: usize,
        id: RecordingId,
        first: FrameId,
        is_copy: bool,
        now: Millis,
    ) -> usize {
        self.stretches.push(Stretch {
            archive,
            recording_id: id,
            publication: first.publication,
            first_frame: first.index,
            is_copy,
            began_at: now,
            stopped_at: is_copy.then_some(now),
            gone_at: None,
            traces: BTreeMap::new(),
        });
        self.stretches.len() - 1
    }

    pub fn hold(&mut self, id: FrameId, stretch: usize, now: Millis) {
        self.publications[id.publication].frames[id.index].stays.push(Stay { stretch, since: now, removed: None });
    }

    pub fn remove(&mut self, id: FrameId, stretch: usize, removal: Removal, now: Millis) {
        let stays = self.publications[id.publication].frames[id.index].stays.iter_mut();
        stays.filter(|stay| stay.stretch == stretch).for_each(|stay| _ = stay.removed.get_or_insert((now, removal)));
    }
}

impl Tap {
    fn copy_into(&mut self, publication: &mut Publication, now: Millis) {
        while self.position < self.log.tail_position()
            && let Some(bytes) = self.log.copy_frame(self.position)
        {
            let (index, flags) = (publication.frames.len(), u32::from_le_bytes(*bytes[4..].first_chunk().unwrap()));
            let is_data = flags & frame::TYPE_MASK == frame::DATA;
            if is_data && flags & frame::BEGIN != 0 {
                let value = i64::from_le_bytes(*bytes[HEADER_LENGTH - 8..].first_chunk().unwrap());
                // Only the scenario `sinks` has empty messages, and it asks for no numbers.
                let number = if bytes.len() == HEADER_LENGTH { 0 } else { number_in(&bytes[HEADER_LENGTH..]) };
                publication.messages.push(Message { number, value, frames: index..index });
            }
            let message = is_data.then(|| publication.messages.len() - 1);
            message.into_iter().for_each(|message| publication.messages[message].frames.end = index + 1);
            let (start, end, branch) =
                (self.position, self.position + bytes.len() as i64, publication.branches.len() - 1);
            publication.frames.push(Frame { start, end, branch, message, written_at: now, stays: Vec::new() });
            self.position = end;
        }
    }
}
