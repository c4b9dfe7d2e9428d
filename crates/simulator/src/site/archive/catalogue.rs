//! What a model Archive keeps on disk. Each change is one that a real Archive can be asked for, and is told to the truth.

use crate::framework::{Actor, Millis};
use crate::site::truth::{FrameId, Removal, Truth};
use aconn_archives::mark::ProducerMark;
use aconn_archives::{Listed, is_tombstone};
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_protocol::Recording;
use aconn_shm::fixture::TERM_LENGTH;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub const SEGMENT_LENGTH: i64 = TERM_LENGTH as i64;
/// As in `aconn archive`: after a restore, ids go by the clock, and leap at least this far.
const MILLIS_PER_ID: i64 = 4;
const SHORTEST_LEAP: i64 = 1 << 24;

#[derive(Clone)]
pub struct StoredFrame {
    pub bytes: Rc<[u8]>,
    pub id: FrameId,
    /// An index in `Truth::stretches`.
    stretch: usize,
}

#[derive(Clone)]
pub struct Stored {
    pub recording: Recording,
    pub frames: BTreeMap<Position, StoredFrame>,
    pub end: Position,
    /// An index in `Truth::publications`.
    pub publication: usize,
    /// Indexes in `Truth::stretches`, oldest first.
    pub stretches: Vec<usize>,
    /// The stretches that the trace in its channel tells of.
    traced: BTreeSet<usize>,
}

impl Stored {
    pub fn is_tombstone(&self) -> bool {
        is_tombstone(&self.recording)
    }

    pub fn append(&mut self, bytes: Rc<[u8]>, id: FrameId, truth: &mut Truth, now: Millis) {
        let (start, stretch) = (self.end, *self.stretches.last().expect("it has begun"));
        self.end += bytes.len() as i64;
        truth.hold(id, stretch, now);
        self.frames.insert(start, StoredFrame { bytes, id, stretch });
    }

    fn end_stretch(&self, truth: &mut Truth, now: Millis) {
        self.stretches.iter().for_each(|&stretch| _ = truth.stretches[stretch].stopped_at.get_or_insert(now));
    }
}

/// A clone is a backup.
#[derive(Clone)]
pub struct Catalogue {
    /// The index of its Archive, whose clock gives the times in its descriptors.
    pub archive: usize,
    actor: Rc<Actor>,
    pub recordings: BTreeMap<RecordingId, Stored>,
    pub next_id: RecordingId,
}

impl Catalogue {
    pub fn new(archive: usize, actor: &Rc<Actor>) -> Self {
        Self { archive, actor: actor.clone(), recordings: BTreeMap::new(), next_id: RecordingId::FIRST }
    }

    /// As the tool lists it.
    pub fn listing(&self) -> Vec<Listed> {
        self.recordings.values().map(|it| Listed { recording: it.recording.clone(), end: it.end }).collect()
    }

    fn stored(&mut self, id: RecordingId) -> &mut Stored {
        self.recordings.get_mut(&id).expect("the recording exists")
    }

    /// Lists an empty recording under the next id.
    fn add(&mut self, recording: Recording, publication: usize) -> RecordingId {
        let (id, end) = (self.next_id, recording.start_position);
        let recording = Recording { id, stop_position: None, stop_time: None, ..recording };
        let (frames, stretches, traced) = Default::default();
        self.recordings.insert(id, Stored { recording, frames, end, publication, stretches, traced });
        self.next_id = id.next();
        id
    }

    fn begin_stretch(&mut self, id: RecordingId, first: FrameId, is_copy: bool, truth: &mut Truth) {
        let stretch = truth.begin_stretch(self.archive, id, first, is_copy, self.actor.now());
        self.stored(id).stretches.push(stretch);
    }

    /// The last life before `next` that is recorded here, and that has sent `value` or went on from it.
    fn life_with(&self, value: i64, next: usize, truth: &Truth) -> Option<usize> {
        let has_it = |&index: &usize| {
            let life = &truth.publications[index];
            life.is_of_producer
                && (life.resumes_after == Some(value) || life.messages.iter().any(|it| it.value == value))
        };
        let lives = self.recordings.values().filter(|it| !it.is_tombstone()).map(|it| it.publication);
        lives.filter(|&index| index < next).filter(has_it).max()
    }

    /// It gives `recording` its id and its start time.
    pub fn begin(&mut self, recording: Recording, publication: usize, truth: &mut Truth) -> RecordingId {
        truth.publications[publication].is_of_producer |= recording.producer().is_some();
        let mark = ProducerMark::read(&recording.channel.parse().expect("it was checked"));
        let after = mark.and_then(|mark| mark.after);
        truth.publications[publication].resumes_after = after;
        truth.publications[publication].resumes_from = after.and_then(|it| self.life_with(it, publication, truth));
        let first = truth.frame_at(publication, recording.start_position);
        let id = self.add(Recording { start_time: self.actor.clock(), ..recording }, publication);
        self.begin_stretch(id, first, false, truth);
        id
    }

    /// The id and the start time stay, and the session becomes the new publisher's.
    pub fn extend(&mut self, id: RecordingId, session_id: SessionId, truth: &mut Truth) {
        let Stored { recording, publication, end, .. } = self.stored(id);
        (recording.session_id, recording.stop_position, recording.stop_time) = (session_id, None, None);
        let first = truth.frame_at(*publication, *end);
        self.begin_stretch(id, first, false, truth);
    }

    pub fn stop(&mut self, id: RecordingId, truth: &mut Truth) {
        let (now, clock, stored) = (self.actor.now(), self.actor.clock(), self.stored(id));
        (stored.recording.stop_position, stored.recording.stop_time) = (Some(stored.end), Some(clock));
        stored.end_stretch(truth, now);
    }

    /// Replicates `original` up to `stop`, into a new recording or onto the end of the stopped one that is named.
    /// A new copy keeps all of the descriptor but its id and its stop.
    pub fn replicate(&mut self, original: &Stored, onto: Option<RecordingId>, stop: Position, truth: &mut Truth) {
        let id = onto.unwrap_or_else(|| self.add(original.recording.clone(), original.publication));
        if onto.is_none() && !original.traced.is_empty() {
            self.stored(id).traced = original.traced.clone();
            self.tell_traces(truth);
        }
        if original.is_tombstone() {
            return self.stop(id, truth);
        }
        let stored = self.stored(id);
        if stored.frames.is_empty() && stored.end < original.recording.start_position {
            (stored.recording.start_position, stored.end) =
                (original.recording.start_position, original.recording.start_position);
        }
        let (now, start) = (self.actor.now(), self.stored(id).end);
        let frames = original.frames.range(start..stop.max(start)).map(|(_, frame)| frame);
        let first = frames.clone().next().map_or_else(|| truth.frame_at(original.publication, start), |it| it.id);
        self.begin_stretch(id, first, true, truth);
        frames.for_each(|frame| self.stored(id).append(frame.bytes.clone(), frame.id, truth, now));
        self.stored(id).recording.session_id = original.recording.session_id;
        self.stop(id, truth);
    }

    fn forget<'a>(&self, frames: impl Iterator<Item = &'a StoredFrame>, removal: Removal, truth: &mut Truth) {
        frames.for_each(|frame| truth.remove(frame.id, frame.stretch, removal, self.actor.now()));
    }

    /// The stop time stays.
    pub fn truncate(&mut self, id: RecordingId, position: Position, truth: &mut Truth) {
        let stored = self.stored(id);
        let cut = stored.frames.split_off(&position);
        (stored.end, stored.recording.stop_position) = (position, stored.recording.stop_position.map(|_| position));
        self.forget(cut.values(), Removal::Truncation, truth);
    }

    pub fn purge_segments(&mut self, id: RecordingId, position: Position, truth: &mut Truth) {
        let stored = self.stored(id);
        let kept = stored.frames.split_off(&position);
        stored.recording.start_position = position;
        let purged = std::mem::replace(&mut stored.frames, kept);
        self.forget(purged.values(), Removal::Segments, truth);
    }

    pub fn purge(&mut self, id: RecordingId, truth: &mut Truth) {
        self.empty(id, truth);
        self.recordings.remove(&id);
        self.tell_traces(truth);
    }

    /// Truncates it to its start. The stop time stays.
    pub fn empty(&mut self, id: RecordingId, truth: &mut Truth) {
        let (now, stored) = (self.actor.now(), self.stored(id));
        (stored.end, stored.recording.stop_position) =
            (stored.recording.start_position, Some(stored.recording.start_position));
        stored.end_stretch(truth, now);
        stored.stretches.iter().for_each(|&stretch| _ = truth.stretches[stretch].gone_at.get_or_insert(now));
        let frames = std::mem::take(&mut stored.frames);
        self.forget(frames.values(), Removal::Purge, truth);
    }

    /// Gives `id` a channel with a trace, which also tells of the recordings in `removed`.
    pub fn write_trace(&mut self, id: RecordingId, channel: String, removed: &[RecordingId], truth: &mut Truth) {
        let stretches = Vec::from_iter(removed.iter().flat_map(|id| self.recordings[id].stretches.clone()));
        let (archive, stored) = (self.archive, self.stored(id));
        stored.recording.channel = channel;
        // The new trace leaves out what an earlier purge named and did not remove.
        stored.traced.retain(|&it| truth.stretches[it].gone_at.is_some() || truth.stretches[it].archive != archive);
        stored.traced.extend(stretches);
        // One that was empty is a tombstone from now on.
        if stored.is_tombstone() {
            self.empty(id, truth);
        }
        self.tell_traces(truth);
    }

    fn tell_traces(&self, truth: &mut Truth) {
        let traced = BTreeSet::from_iter(self.recordings.values().flat_map(|stored| &stored.traced));
        for (index, stretch) in truth.stretches.iter_mut().enumerate() {
            match traced.contains(&index) {
                true => _ = stretch.traces.entry(self.archive).or_insert(self.actor.now()),
                false => _ = stretch.traces.remove(&self.archive),
            }
        }
    }

    /// What `aconn archive` does on a directory that has been restored.
    pub fn leap_ids(&mut self) {
        self.next_id = RecordingId((self.actor.clock().0 / MILLIS_PER_ID).max(self.next_id.0 + SHORTEST_LEAP)).next();
    }

    /// Puts a backup in the place of the directory, so that later ids are given out again.
    pub fn restore(&mut self, backup: &Self, truth: &mut Truth) {
        let is_same = |one: &Stored, other: &Stored| {
            !one.is_tombstone() && !other.is_tombstone() && one.stretches[0] == other.stretches[0]
        };
        let is_kept = |id: &RecordingId| backup.recordings.get(id).is_some_and(|it| is_same(it, &self.recordings[id]));
        for id in Vec::from_iter(self.recordings.keys().copied().filter(|id| !is_kept(id))) {
            self.empty(id, truth);
            self.recordings.remove(&id);
        }
        for (&id, saved) in &backup.recordings {
            self.restore_recording(id, saved, truth);
        }
        self.next_id = backup.next_id;
        self.tell_traces(truth);
    }

    fn restore_recording(&mut self, id: RecordingId, saved: &Stored, truth: &mut Truth) {
        let (now, mut restored) = (self.actor.now(), saved.clone());
        let (mut present, stretches) =
            self.recordings.remove(&id).map(|it| (it.frames, it.stretches)).unwrap_or_default();
        let mut returned = None;
        for (position, frame) in &mut restored.frames {
            if present.get(position).is_some_and(|it| it.id == frame.id) {
                *frame = present.remove(position).unwrap();
            } else {
                frame.stretch =
                    *returned.get_or_insert_with(|| truth.begin_stretch(self.archive, id, frame.id, true, now));
                truth.hold(frame.id, frame.stretch, now);
            }
        }
        // One that returns with nothing in it is listed again too.
        if stretches.is_empty() && returned.is_none() && !saved.is_tombstone() {
            let first = truth.frame_at(saved.publication, saved.end);
            returned = Some(truth.begin_stretch(self.archive, id, first, true, now));
        }
        self.forget(present.values(), Removal::Truncation, truth);
        if !stretches.is_empty() {
            restored.stretches = stretches;
        }
        restored.stretches.extend(returned);
        restored.end_stretch(truth, now);
        self.recordings.insert(id, restored);
    }
}
