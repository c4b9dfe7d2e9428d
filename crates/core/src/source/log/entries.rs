//! Turns the frames of one replay after another into the log's entries, each once and whole.

use crate::source::assembler::{Assembler, Outcome};
use aconn_archives::log_token::{Anchor, Place};
use aconn_base::ids::{Position, StreamId};
use aconn_protocol::cluster_log::Entry;
use aconn_shm::{Frame, Image, Reader};
use std::sync::Arc;

/// An entry whose last fragment has been read.
#[derive(Clone, Copy)]
pub(super) struct Whole {
    pub entry: Entry,
    pub start: Position,
    pub end: Position,
    pub length: usize,
    /// False if it was too long to keep, or there was no memory for it.
    pub is_kept: bool,
}

pub(super) enum Step {
    Entry(Whole),
    /// A frame was taken that ends no entry.
    Passed,
    /// There is no frame, or no room for it until the next release.
    Waiting,
    /// The replay is not of the log that was read before, as its frame at this position shows.
    Diverged(Position),
    /// The frame at this position is not one that Aeron writes.
    Malformed(Position),
}

/// What is known of an entry from its first fragment.
#[derive(Clone, Copy)]
struct Head {
    entry: Entry,
    start: Position,
    hash: u64,
}

pub(super) struct Entries {
    /// With the replay's own stream.
    reader: Option<(Reader, StreamId)>,
    /// Each entry is copied here. The conductor drops a replay without waiting for the host, so nothing is lent in place.
    assembler: Assembler,
    head: Option<Head>,
    /// Just past the last whole entry, or the padding after it.
    pub read: Place,
    /// Just past the last frame, which may be in the middle of an entry.
    pub reached: Position,
}

impl Entries {
    /// An entry of more than `longest` bytes is not kept. None if there is no memory.
    pub fn new(longest: usize) -> Option<Self> {
        let assembler = Assembler::with_room(longest)?;
        Some(Self { reader: None, assembler, head: None, read: Place::default(), reached: Position::ZERO })
    }

    /// Goes on from `position`, with the next replay.
    pub fn begin_at(&mut self, position: Position) {
        self.detach();
        (self.read.position, self.read.anchor, self.reached) = (position, None, position);
    }

    pub fn attach(&mut self, image: Arc<Image>, stream_id: StreamId) {
        debug_assert!(image.join_position <= self.read.position, "a replay begins after entries that are unread");
        self.detach();
        self.reader = Some((Reader::new(image), stream_id));
    }

    pub fn detach(&mut self) {
        self.assembler.abandon();
        self.reader = None;
    }

    pub fn image(&self) -> Option<(&Image, StreamId)> {
        self.reader.as_ref().map(|(reader, stream_id)| (&**reader.image(), *stream_id))
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.reader.as_ref().is_some_and(|(reader, _)| reader.has_frame())
    }

    /// The position in the replay, which changes with each frame.
    pub fn cursor(&self) -> Position {
        self.reader.as_ref().map_or(Position::ZERO, |(reader, _)| reader.position())
    }

    /// The last `length` bytes of the last whole entry. They stay where they are until `release`.
    #[inline(always)]
    pub fn tail(&self, length: usize) -> &[u8] {
        self.assembler.tail(length)
    }

    #[inline(always)]
    pub fn release(&mut self) {
        self.assembler.release();
    }

    /// Lets the Archive send more.
    #[inline]
    pub fn commit(&mut self) {
        self.reader.iter_mut().for_each(|(reader, _)| _ = reader.commit());
    }

    /// Takes one frame.
    #[inline]
    pub fn step(&mut self) -> Step {
        let Self { reader: Some((reader, _)), assembler, head, read, .. } = self else { return Step::Waiting };
        let (mut step, mut is_padding, position) = (Step::Waiting, false, reader.position());
        let is_well_formed = reader.read(1, |frame| {
            if position < read.position {
                step = if is_as_before(&frame, read) { Step::Passed } else { Step::Diverged(read.replay_start()) };
            } else if frame.is_padding() {
                assembler.abandon();
                (step, is_padding) = (Step::Passed, true);
            } else {
                step = assemble(assembler, head, &frame);
            }
            !matches!(step, Step::Waiting)
        });
        if !reader.is_held() {
            // What was just read may have been overwritten as it was read. The conductor sends another replay.
            self.detach();
            return Step::Waiting;
        }
        self.reached = self.reached.max(reader.position());
        match (&step, *head) {
            _ if !is_well_formed => return Step::Malformed(position),
            (Step::Entry(whole), Some(Head { entry, start, hash })) => {
                let time = entry.time(read.unit).or(read.anchor.map(|before| before.time)).unwrap_or_default();
                let (anchor, unit) = (Some(Anchor { start, hash, time }), entry.unit(read.unit));
                *read = Place { position: whole.end, anchor, unit };
            }
            _ if is_padding => read.position = reader.position(),
            _ => {}
        }
        step
    }
}

/// Whether a frame that begins before `read` fits what was read there before.
#[cold]
fn is_as_before(frame: &Frame, read: &Place) -> bool {
    let anchor = read.anchor.filter(|anchor| (frame.start()..frame.end).contains(&anchor.start));
    let is_of = |anchor: Anchor| {
        frame.start() == anchor.start && !frame.is_padding() && Anchor::hash_of(frame.payload) == anchor.hash
    };
    frame.end <= read.position && anchor.is_none_or(is_of)
}

#[inline(always)]
fn assemble(assembler: &mut Assembler, head: &mut Option<Head>, frame: &Frame) -> Step {
    if frame.begins() {
        // The commit can fall inside an entry whose leader then dies. Its fragments stay in the log, and its end never
        // comes. No service applied it.
        assembler.abandon();
        let (entry, hash) = (Entry::decode(frame.payload), Anchor::hash_of(frame.payload));
        *head = Some(Head { entry, start: frame.start(), hash });
    }
    let Some(Head { entry, start, .. }) = *head else { return Step::Passed };
    let whole = |entry, length, is_kept| Step::Entry(Whole { entry, start, end: frame.end, length, is_kept });
    match assembler.push(frame.begins(), frame.ends(), frame.payload) {
        Outcome::Message(bytes) => whole(if frame.begins() { entry } else { Entry::decode(bytes) }, bytes.len(), true),
        Outcome::TooLong(length) => whole(entry, length, false),
        Outcome::Absorbed | Outcome::Broken => Step::Passed,
        Outcome::Full => Step::Waiting,
    }
}
