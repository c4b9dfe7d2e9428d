//! The recordings that a source has yet to read, and the choice of where it starts.

use crate::aeron::{Archive, Client, Recording};
use crate::config::{Channel, Mode, Recordings, SourceConfig};
use crate::deadline::Deadline;
use crate::error::{Error, Result, Status};
use std::collections::BTreeMap;
use std::time::Duration;

/// The most recordings named in one error.
const LISTED: usize = 8;

#[derive(Clone)]
pub(super) struct Entry {
    pub recording: Recording,
    /// How far it had got when last asked.
    pub recorded: i64,
}

impl Entry {
    fn new(archive: &Archive, recording: Recording) -> Result<Self> {
        if let Some(recorded) =
            recording.stop_position.map_or_else(|| archive.active_position(recording.id), |stop| Ok(Some(stop)))?
        {
            return Ok(Self { recording, recorded });
        }
        let recording = archive.describe(recording.id)?.ok_or_else(|| vanished(&recording))?;
        // It has just stopped, and may even have been extended since. A guess at its end could pass for a clean one.
        let recorded = recording.stop_position.or(archive.active_position(recording.id)?);
        let unknown = || Status::ArchiveFailed.because(format!("the Archive gives no position for {recording}"));
        Ok(Self { recorded: recorded.ok_or_else(unknown)?, recording })
    }
}

pub(super) fn vanished(recording: &Recording) -> Error {
    Status::NoRecording.because(format!("the Archive no longer has {recording}")).for_good()
}

fn list<'a>(recordings: impl DoubleEndedIterator<Item = &'a Recording> + Clone) -> String {
    let named: Vec<_> = recordings.clone().rev().take(LISTED).map(Recording::to_string).collect();
    match recordings.count() - named.len() {
        0 if named.is_empty() => "none".to_owned(),
        0 => named.join(", "),
        more => format!("{} and {more} earlier", named.join(", ")),
    }
}

pub(super) struct Catalogue {
    channel: Channel,
    stream_id: i32,
    timeout: Duration,
    /// The one being read, those after it, and earlier ones that are still active.
    entries: BTreeMap<i64, Entry>,
    current_id: i64,
    /// The Archive's recordings before this one have been listed.
    unlisted_id: i64,
    ambiguous_at: Option<Deadline>,
}

impl Catalogue {
    /// Also gives the position to start from, and how many recordings `LATEST` passes over.
    pub fn open(client: &Client, archive: &Archive, config: &SourceConfig) -> Result<(Self, i64, usize)> {
        let (channel, stream_id) = (config.channel.clone(), config.stream_id.int());
        let timeout = config.connection().archive.timeout_millis.millis();
        let mut catalogue = Self {
            channel,
            stream_id,
            timeout,
            entries: BTreeMap::new(),
            current_id: 0,
            unlisted_id: 0,
            ambiguous_at: None,
        };
        catalogue.refresh(archive)?;
        let is_latest = config.recording_id.is_none() && config.recordings == Recordings::Latest;
        let newest = |catalogue: &Self| catalogue.entries.keys().next_back().copied();
        let first = match config.recording_id {
            Some(id) => Some(id.0).filter(|id| catalogue.entries.contains_key(id)),
            None if is_latest => newest(&catalogue),
            None => catalogue.entries.keys().next().copied(),
        };
        let Some(first) = first else { return Err(catalogue.not_found(archive, config.recording_id.map(|id| id.0))?) };
        catalogue.current_id = first;
        // Which is the latest is not settled while an earlier one may yet turn out to be the only one alive.
        while is_latest && config.mode == Mode::CatchUp && !catalogue.is_unambiguous()? {
            client.wait_for(Deadline::after(Duration::from_millis(50)), || archive.poll().map(|_| None::<()>))?;
            catalogue.refresh(archive)?;
            catalogue.current_id = newest(&catalogue).unwrap_or(catalogue.current_id);
        }
        let passed_over = if is_latest { catalogue.entries.len() - 1 } else { 0 };
        catalogue.forget_read();
        let start = catalogue.current().recording.start_position;
        let position = config.start_position.map_or(start, |position| position.0);
        catalogue.await_position(client, archive, position)?;
        Ok((catalogue, position, passed_over))
    }

    fn not_found(&self, archive: &Archive, wanted: Option<i64>) -> Result<Error> {
        let Self { channel, stream_id, .. } = self;
        if let Some(other) = wanted.map(|id| archive.describe(id)).transpose()?.flatten() {
            let advice = "Use the channel and streamId that the checkpoint came from";
            return Ok(
                Status::BadCheckpoint.because(format!("{other} is not of {channel} stream {stream_id}. {advice}"))
            );
        }
        let wanted = wanted.map_or_else(|| format!("of {channel} stream {stream_id}"), |id| id.to_string());
        let held = list(archive.list(0, Some(*stream_id))?.iter());
        Ok(Status::NoRecording.because(format!(
            "the Archive has no recording {wanted}. For stream {stream_id} it holds: {held}. A sink with record: true makes one"
        )))
    }

    /// A checkpoint taken from the live stream can be a little ahead of its recording.
    fn await_position(&mut self, client: &Client, archive: &Archive, position: i64) -> Result<()> {
        let is_aligned = position % 32 == 0;
        client.wait_for(Deadline::after(self.timeout), || {
            let Entry { recording, recorded } = self.current();
            let may_arrive = is_aligned && position > *recorded && recording.is_active();
            if may_arrive { self.refresh_current(archive).map(|()| None) } else { Ok(Some(())) }
        })?;
        let Entry { recording, recorded } = self.current();
        match (recording.start_position..=*recorded).contains(&position) {
            true if is_aligned => Ok(()),
            true => Err(self.bad_checkpoint(position, "is in the middle of a frame of")),
            false => Err(self.bad_checkpoint(position, "is outside")),
        }
    }

    pub fn bad_checkpoint(&self, position: i64, fault: &str) -> Error {
        let Entry { recording, recorded } = self.current();
        let mut advice = "Use the recording_id and position of one event, as they were".to_owned();
        if position > *recorded && !recording.is_active() {
            advice += &format!(". If it is of a live message that was never recorded, resume from {recorded}");
        }
        Status::BadCheckpoint.because(format!(
            "startPosition {position} {fault} {recording}, whose valid range is {} to {recorded}. {advice}",
            recording.start_position
        ))
    }

    pub fn current(&self) -> &Entry {
        &self.entries[&self.current_id]
    }

    fn later(&self) -> impl Iterator<Item = &Entry> {
        self.entries.range(self.current_id + 1..).map(|(_, entry)| entry)
    }

    /// The bytes in the recordings after the current one.
    pub fn later_bytes(&self) -> i64 {
        self.later().map(|entry| entry.recorded - entry.recording.start_position).sum()
    }

    /// Moves to the next recording, if there is one.
    pub fn advance(&mut self) -> bool {
        let next = self.later().next().map(|entry| entry.recording.id);
        self.current_id = next.unwrap_or(self.current_id);
        self.forget_read();
        next.is_some()
    }

    fn forget_read(&mut self) {
        self.entries.retain(|&id, entry| id >= self.current_id || entry.recording.is_active());
    }

    /// Finds new recordings, those that have stopped, and an extension of the current one or of the last.
    pub fn refresh(&mut self, archive: &Archive) -> Result<()> {
        let last_id = self.entries.keys().next_back().copied();
        let may_change =
            |known: &&Recording| known.is_active() || known.id == self.current_id || Some(known.id) == last_id;
        let watched: Vec<_> = self.entries.values().map(|entry| &entry.recording).filter(may_change).cloned().collect();
        for known in watched {
            match archive.describe(known.id)? {
                Some(recording) => self.update(Entry::new(archive, recording)?)?,
                None if known.id < self.current_id => _ = self.entries.remove(&known.id),
                // How much of it is unread can no longer be known.
                None if known.is_active() => return Err(vanished(&known)),
                // Purging it does harm only if a replay turns out to need it.
                None => {}
            }
        }
        for recording in archive.list(self.unlisted_id, Some(self.stream_id))? {
            let id = recording.id;
            if recording.is_of(&self.channel, self.stream_id) {
                self.update(Entry::new(archive, recording)?)?;
            }
            self.unlisted_id = id + 1;
        }
        Ok(())
    }

    fn update(&mut self, entry: Entry) -> Result<()> {
        let start_time = entry.recording.start_time;
        match self.entries.insert(entry.recording.id, entry) {
            // The Archive has come back with another catalogue.
            Some(known) if known.recording.start_time != start_time => Err(vanished(&known.recording)),
            _ => Ok(()),
        }
    }

    pub fn refresh_current(&mut self, archive: &Archive) -> Result<()> {
        let entry = Entry::new(archive, self.current().recording.clone())?;
        self.update(entry)
    }

    /// Makes sure that the Archive answers, and still has the current recording.
    pub fn verify_current(&self, archive: &Archive) -> Result<()> {
        let known = &self.current().recording;
        let found = archive.describe(known.id)?.filter(|found| found.start_time == known.start_time);
        found.map(drop).ok_or_else(|| vanished(known))
    }

    /// Fails once it has been unclear for the timeout which publisher to follow.
    pub fn is_unambiguous(&mut self) -> Result<bool> {
        let active = self.entries.values().map(|entry| &entry.recording).filter(|recording| recording.is_active());
        // One session may be recorded twice. An active recording before a stopped current one would never be read.
        let is_unclear = active.clone().next().is_some_and(|first| {
            active.clone().any(|other| other.session() != first.session())
                || (first.id < self.current_id && !self.current().recording.is_active())
        });
        self.ambiguous_at = is_unclear.then(|| self.ambiguous_at.unwrap_or_else(|| Deadline::after(self.timeout)));
        if !self.ambiguous_at.is_some_and(Deadline::has_passed) {
            return Ok(!is_unclear);
        }
        let rivals = self.entries.values().map(|entry| &entry.recording);
        let rivals = list(rivals.filter(|recording| recording.is_active() || recording.id == self.current_id));
        let advice = "A checkpoint follows one publisher: pick it with session-id= in the channel";
        Err(Status::AmbiguousRecording
            .because(format!("several publishers are being recorded: {rivals}. {advice}"))
            .for_good())
    }
}
