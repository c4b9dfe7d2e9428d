//! Archives that are only catalogues, and publishers whose messages all have one length. It marks recordings, purges and
//! replicates by the model's own plans, and does to a catalogue what Aeron's Archive does.

use aconn_archives::mark::{EncodedId, Life, ProducerMark};
use aconn_archives::purge::{self, Cut, Step};
use aconn_archives::token::Token;
use aconn_archives::{Holdings, Listed, Origin, Rank, Refusal, Scope, replicate};
use aconn_base::config::Channel;
use aconn_base::ids::{ControlSessionId, EpochMillis, Position, RecordingId, SessionId, StreamId, TermId};
use aconn_protocol::Recording;
use std::collections::BTreeMap;

pub const STREAM: StreamId = StreamId(1001);
pub const MESSAGE_BYTES: i64 = 64;
const TERM_BYTES: i32 = 1024;

pub fn scope() -> Scope {
    Scope::of_channel(&Channel::default(), STREAM)
}

#[derive(Clone, Default)]
pub struct Archive {
    pub recordings: BTreeMap<RecordingId, Listed>,
    pub next_id: RecordingId,
    pub skew: i64,
    pub is_down: bool,
}

pub struct Publisher {
    term_id: TermId,
    channel: Channel,
    pub position: Position,
    /// The Archives that record it while they are up, each with its active recording.
    recordings: BTreeMap<usize, Option<RecordingId>>,
    /// For a producer, the value before its first.
    pub after: Option<i64>,
}

pub struct World {
    pub archives: Vec<Archive>,
    pub publishers: Vec<Publisher>,
    /// Whether sinks mark their publications. Those of 8bb66af and of Aeron do not.
    pub marks: bool,
    /// Whether every publisher has the same session and term ids.
    pub pins: bool,
    pub leaves_trace: bool,
    pub sink_skew: i64,
    now: i64,
}

impl World {
    pub fn new(archive_count: usize, marks: bool) -> Self {
        let archives = vec![Archive::default(); archive_count];
        let now = 1_800_000_000_000;
        Self { archives, publishers: Vec::new(), marks, pins: false, leaves_trace: true, sink_skew: 0, now }
    }

    pub fn wait(&mut self, millis: i64) {
        self.now += millis;
    }

    fn clock(&mut self, archive: usize) -> EpochMillis {
        self.now += 1;
        EpochMillis(self.now + self.archives[archive].skew)
    }

    /// In another order than that of their ids.
    pub fn listing(&self, archive: usize) -> Vec<Listed> {
        let mut listing = Vec::from_iter(self.archives[archive].recordings.values().cloned());
        listing.sort_by_key(|listed| listed.recording.id.0.wrapping_mul(0x1e37_79b9_7f4a_7c15));
        listing
    }

    pub fn holdings(&self, archives: &[usize]) -> Holdings {
        let listings =
            Vec::from_iter(archives.iter().map(|&it| (!self.archives[it].is_down).then(|| self.listing(it))));
        Holdings::of(scope(), listings.iter().map(Option::as_deref))
    }

    pub fn publisher_of(&self, recording: &Recording) -> usize {
        let alias = recording.channel.split_once("alias=").unwrap().1;
        alias.split('|').next().unwrap().parse().unwrap()
    }

    pub fn open(&mut self, archives: &[usize]) -> usize {
        self.open_on(archives, Channel::default(), None)
    }

    /// A sink with `stampTime`, and the time in nanoseconds.
    pub fn open_stamped(&mut self, archives: &[usize]) -> (usize, i64) {
        (self.open_on(archives, Channel::default().with("aconn-values", "times"), None), self.now * 1_000_000)
    }

    /// Two sinks that are created at once, so that neither sees the other.
    pub fn open_two(&mut self, archive: usize) -> [usize; 2] {
        let first = self.open(&[archive]);
        let unseen = self.archives[archive].recordings.pop_last().unwrap();
        let second = self.open(&[archive]);
        self.archives[archive].recordings.extend([unseen]);
        [first, second]
    }

    /// A sink that has marked its publication, and is recorded only once `start_archive` is called.
    pub fn open_unrecorded(&mut self, archive: usize) -> usize {
        let index = self.open(&[archive]);
        self.archives[archive].recordings.pop_last();
        self.publishers[index].recordings.insert(archive, None);
        index
    }

    pub fn open_life(&mut self, archives: &[usize], number: u64, after: Option<i64>) -> usize {
        let mark = ProducerMark { life: Life { number, draw: 0 }, part: 0, after };
        let parameters = mark.parameters(&EncodedId::new("pricer"));
        let channel = parameters.iter().fold(Channel::default(), |channel, (key, value)| channel.with(key, value));
        self.open_on(archives, channel, Some(after.unwrap_or(0)))
    }

    fn open_on(&mut self, archives: &[usize], channel: Channel, after: Option<i64>) -> usize {
        let index = self.publishers.len();
        self.wait(if self.pins { 1000 } else { 0 });
        let draw = if self.pins { 7 } else { (index as i32 + 1).wrapping_mul(0x2545_f491) | 1 << 20 };
        let mut channel = channel.with("alias", index).with("session-id", !draw);
        if self.marks {
            // A sink lists only the newest recordings.
            let newest = |archive: &Archive| Vec::from_iter(archive.recordings.values().rev().take(32).cloned());
            let listings = archives.iter().map(|&it| &self.archives[it]).map(|it| (!it.is_down).then(|| newest(it)));
            let listings = Vec::from_iter(listings);
            let mut holdings = Holdings::of(scope(), listings.iter().map(Option::as_deref));
            let clock = Rank::new(self.now + self.sink_skew);
            let session = archives.iter().min().map(|&archive| ControlSessionId(((archive << 32) + index) as i64));
            channel =
                holdings.mark_for(TermId(draw), SessionId(!draw), index as u64, clock, session).added_to(&channel);
        }
        let recordings = archives.iter().map(|&archive| (archive, None)).collect();
        self.publishers.push(Publisher { term_id: TermId(draw), channel, position: Position::ZERO, recordings, after });
        archives.iter().for_each(|&archive| self.record(index, archive));
        index
    }

    fn add(&mut self, archive: usize, recording: Recording) -> RecordingId {
        let archive = &mut self.archives[archive];
        let id = archive.next_id;
        archive.next_id = id.next();
        archive.recordings.insert(id, Recording { id, ..recording }.into());
        id
    }

    fn record(&mut self, index: usize, archive: usize) {
        if self.archives[archive].is_down || self.publishers[index].recordings.get(&archive) != Some(&None) {
            return;
        }
        // A recording that joins at the very start of a term looks as if its first segments had been purged.
        if self.publishers[index].position > Position::ZERO && self.publishers[index].position.offset_in(1024) == 0 {
            self.send(index, 1);
        }
        let start_time = self.clock(archive);
        let Publisher { term_id, channel, position, .. } = &self.publishers[index];
        let recording = Recording {
            channel: channel.to_string(),
            stream_id: STREAM,
            session_id: channel.session_id().unwrap(),
            initial_term_id: *term_id,
            term_length: TERM_BYTES,
            segment_length: TERM_BYTES,
            start_position: *position,
            start_time,
            ..Recording::default()
        };
        let id = self.add(archive, recording);
        self.publishers[index].recordings.insert(archive, Some(id));
    }

    pub fn send(&mut self, index: usize, count: i64) {
        let publisher = &mut self.publishers[index];
        publisher.position += count * MESSAGE_BYTES;
        for (&archive, id) in &publisher.recordings {
            let listed = id.and_then(|id| self.archives[archive].recordings.get_mut(&id));
            listed.into_iter().for_each(|listed| listed.end = publisher.position);
        }
    }

    fn stop(&mut self, archive: usize, id: RecordingId) {
        let time = self.clock(archive);
        let listed = self.archives[archive].recordings.get_mut(&id).unwrap();
        (listed.recording.stop_position, listed.recording.stop_time) = (Some(listed.end), Some(time));
    }

    pub fn close(&mut self, index: usize) {
        for (archive, id) in std::mem::take(&mut self.publishers[index].recordings) {
            id.into_iter().for_each(|id| self.stop(archive, id));
        }
    }

    pub fn open_publishers(&self) -> Vec<usize> {
        (0..self.publishers.len()).filter(|&index| !self.publishers[index].recordings.is_empty()).collect()
    }

    /// One publisher sends so many, and closes.
    pub fn run(&mut self, archives: &[usize], count: i64) -> usize {
        let index = self.open(archives);
        self.send(index, count);
        self.close(index);
        index
    }

    pub fn shorts(&mut self, archives: &[usize], count: usize) {
        (0..count).for_each(|_| _ = self.run(archives, 1));
    }

    pub fn stop_archive(&mut self, archive: usize) {
        for index in self.open_publishers() {
            let id = self.publishers[index].recordings.get_mut(&archive).and_then(Option::take);
            id.into_iter().for_each(|id| self.stop(archive, id));
        }
        self.archives[archive].is_down = true;
    }

    pub fn start_archive(&mut self, archive: usize) {
        self.archives[archive].is_down = false;
        self.open_publishers().into_iter().for_each(|index| self.record(index, archive));
    }

    pub fn backup(&mut self, archive: usize) -> Archive {
        self.stop_archive(archive);
        let backup = self.archives[archive].clone();
        self.start_archive(archive);
        backup
    }

    /// It gives its ids out again. A default one is a wipe.
    pub fn restore(&mut self, archive: usize, backup: Archive) {
        self.stop_archive(archive);
        self.archives[archive] = Archive { skew: self.archives[archive].skew, ..backup };
        self.start_archive(archive);
    }

    pub fn bytes(&self, archive: usize) -> i64 {
        self.archives[archive].recordings.values().map(Listed::bytes).sum()
    }

    /// Each is a publisher and the number of one of its messages.
    pub fn messages_on(&self, archive: usize) -> std::collections::BTreeSet<(usize, i64)> {
        let messages = |listed: &Listed| {
            let publisher = self.publisher_of(&listed.recording);
            (listed.recording.start_position.0 / MESSAGE_BYTES..listed.end.0 / MESSAGE_BYTES)
                .map(move |it| (publisher, it))
        };
        self.archives[archive].recordings.values().flat_map(messages).collect()
    }

    /// The steps of `aconn purge --max-size`.
    pub fn plan_purge(
        &self,
        archive: usize,
        size: i64,
        token: Option<&Token>,
        standby: Option<usize>,
    ) -> Result<Vec<Step>, Refusal> {
        let listing = self.listing(archive);
        let mut plan = purge::Plan::new(&listing, self.leaves_trace);
        token.map(|token| plan.keep_unread(scope(), Origin::Token(token), "unread")).transpose()?;
        standby.into_iter().for_each(|standby| plan.keep_uncopied(&self.listing(standby), "uncopied"));
        let chosen = Vec::from_iter(plan.recordings());
        let allowed = Vec::from_iter(chosen.iter().map(|it| plan.limit(it).map_or(Some(Cut::Whole), |it| it.cut)));
        let mut wanted = vec![None; chosen.len()];
        let now = EpochMillis(self.now + self.archives[archive].skew);
        purge::SizeLimit::new(&chosen, size, now).raise(&allowed, &mut wanted);
        let cuts = chosen.iter().zip(wanted).zip(allowed);
        Ok(plan
            .steps(&cuts.filter_map(|((it, wanted), allowed)| Some((it.recording.id, wanted.min(allowed)?))).collect()))
    }

    pub fn purge(&mut self, archive: usize, size: i64, token: Option<&Token>) {
        self.plan_purge(archive, size, token, None).unwrap().into_iter().for_each(|step| self.take_step(archive, step));
    }

    pub fn take_step(&mut self, archive: usize, step: Step) {
        let recordings = &mut self.archives[archive].recordings;
        match step {
            Step::WriteTrace { recording_id, channel } => {
                assert!(channel.parse::<Channel>().is_ok(), "{channel}");
                recordings.get_mut(&recording_id).unwrap().recording.channel = channel;
            }
            Step::Empty { recording_id, start } => {
                let listed = recordings.get_mut(&recording_id).unwrap();
                assert!(!listed.recording.is_active());
                (listed.end, listed.recording.stop_position) = (start, Some(start));
            }
            Step::Purge { recording_id } | Step::PurgeTombstone { recording_id } => {
                assert!(!recordings.remove(&recording_id).unwrap().recording.is_active());
            }
            Step::PurgeSegments { recording_id, new_start } => {
                recordings.get_mut(&recording_id).unwrap().recording.start_position = new_start;
            }
        }
    }

    /// `aconn replicate`, until the standby is level or `most` requests have been made.
    pub fn replicate_some(&mut self, primary: usize, standby: usize, again: bool, mut most: usize) {
        for _ in 0..100 {
            let options = replicate::Options { again, follows: false };
            let rows = replicate::plan(&self.listing(primary), &self.listing(standby), options);
            if rows.iter().all(|row| row.task.is_none()) {
                return assert!(rows.iter().all(|row| row.lacking_bytes == 0), "{rows:#?}");
            }
            for (id, task) in rows.iter().filter_map(|row| Some((row.recording_id, row.task?))) {
                let Some(left) = most.checked_sub(1) else { return };
                most = left;
                self.copy(self.archives[primary].recordings[&id].clone(), standby, task);
            }
        }
        panic!("the standby never becomes level");
    }

    pub fn replicate(&mut self, primary: usize, standby: usize, again: bool) {
        self.replicate_some(primary, standby, again, usize::MAX);
    }

    pub fn copy(&mut self, original: Listed, standby: usize, task: replicate::Task) {
        let Recording { start_position, start_time, .. } = original.recording;
        let empty =
            Recording { stop_position: Some(start_position), stop_time: Some(start_time), ..original.recording };
        let id = task.extends.unwrap_or_else(|| self.add(standby, empty.clone()));
        let copy = self.archives[standby].recordings.get_mut(&id).unwrap();
        assert!(
            !copy.recording.is_active() && !aconn_archives::is_tombstone(&copy.recording) || task.extends.is_none()
        );
        if copy.bytes() == 0 {
            *copy = Recording { id, ..empty }.into();
        }
        let end = task.stop_position.unwrap_or(original.end);
        assert!(copy.end == task.from && start_position <= task.from && task.from <= end && end <= original.end);
        if end > copy.end {
            copy.end = end;
            let cut = task.trim_to.and_then(|position| purge::Segments::of(copy).cut_before(position));
            copy.recording.start_position = cut.and_then(Cut::new_start).unwrap_or(copy.recording.start_position);
            self.stop(standby, id);
        }
    }
}
