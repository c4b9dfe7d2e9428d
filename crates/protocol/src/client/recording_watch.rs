//! Lets the sources on one conductor share the work of noticing an Archive's new recordings.
//!
//! An Archive on the same driver adds a counter for each recording that it begins or extends, and the driver tells
//! every client of that. For an Archive elsewhere, one source lists the new recordings of all streams for the others.

use super::schedule::Schedule;
use aconn_base::ids::{RecordingId, StreamId};
use aconn_shm::CounterRecord;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

/// The idle sources of one Archive ask it this often between them.
const SHARED_PERIOD: Duration = Duration::from_millis(25);
/// An Archive on the same driver shows each new recording by a counter, so even a lone source rests this long.
const SHORTEST_LOCAL_REST: Duration = Duration::from_millis(100);
/// However many are idle, each asks at least this often.
const LONGEST_REST: Duration = Duration::from_secs(2);

/// An Archive may have begun or extended a recording.
#[derive(Clone, Copy)]
pub struct News {
    /// The last that a counter was added for. It may be of another Archive on the driver.
    pub recording_id: Option<RecordingId>,
}

struct Member {
    stream_id: StreamId,
    schedule: Schedule,
    news: Cell<Option<News>>,
}

/// The sources that have a session with one Archive.
struct Group {
    members: RefCell<Vec<Rc<Member>>>,
    idle_count: Cell<u32>,
    /// The member that lists new recordings for all.
    lister: RefCell<Weak<Member>>,
    /// The Archive has refused such a listing, so each member must make its own.
    is_listing_refused: Cell<bool>,
    /// What some of the members use together. Its type is theirs.
    shared: RefCell<Vec<Weak<dyn Any>>>,
    /// Rests end at whole periods from here, so that the Archive is woken once for all members.
    epoch: Instant,
}

impl Group {
    fn announce(&self, stream_id: Option<StreamId>, recording_id: Option<RecordingId>, now: Instant) {
        for member in self.members.borrow().iter().filter(|it| stream_id.is_none_or(|id| id == it.stream_id)) {
            member.news.set(Some(News { recording_id }));
            member.schedule.poll_by(now);
        }
    }
}

/// The groups of one connection to a driver, by the Archive's address.
#[derive(Default)]
pub(super) struct RecordingWatches(RefCell<BTreeMap<String, Weak<Group>>>);

impl RecordingWatches {
    pub fn join(&self, address: String, stream_id: StreamId, schedule: &Schedule, now: Instant) -> RecordingWatch {
        let mut groups = self.0.borrow_mut();
        groups.retain(|_, group| group.strong_count() > 0);
        let group = groups.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (members, idle_count, lister, is_listing_refused, shared) = Default::default();
            Rc::new(Group { members, idle_count, lister, is_listing_refused, shared, epoch: now })
        });
        groups.insert(address, Rc::downgrade(&group));
        let member = Rc::new(Member { stream_id, schedule: schedule.clone(), news: Cell::new(None) });
        group.members.borrow_mut().push(member.clone());
        RecordingWatch { group, member, is_idle: false }
    }

    /// An Archive on the driver has added the position `counter` of a recording.
    pub fn note_recording_counter(&self, counter: CounterRecord, now: Instant) {
        // The label is `rec-pos: RECORDING SESSION STREAM CHANNEL`. The key does not have the stream.
        let label = counter.label();
        let recording_id = label.split(' ').nth(1).and_then(|word| word.parse().ok());
        let stream_id = label.split(' ').nth(3).and_then(|word| word.parse().ok());
        for group in self.0.borrow().values().filter_map(Weak::upgrade) {
            group.announce(stream_id, recording_id, now);
        }
    }
}

/// One source's place among those of an Archive.
pub struct RecordingWatch {
    group: Rc<Group>,
    member: Rc<Member>,
    is_idle: bool,
}

impl RecordingWatch {
    /// What has been heard of its stream since the last call.
    pub fn take_news(&self) -> Option<News> {
        self.member.news.take()
    }

    pub fn set_idle(&mut self, is_idle: bool) {
        let others = self.group.idle_count.get() - u32::from(std::mem::replace(&mut self.is_idle, is_idle));
        self.group.idle_count.set(others + u32::from(is_idle));
    }

    /// How many of the Archive's sources are idle.
    pub fn idle_count(&self) -> u32 {
        self.group.idle_count.get()
    }

    /// What another member has made and `fits`, or else a new one for others to find. It goes with its last user.
    pub fn share<T: Any>(&self, fits: impl Fn(&Rc<T>) -> bool, make: impl FnOnce() -> T) -> Rc<T> {
        let mut shared = self.group.shared.borrow_mut();
        shared.retain(|it| it.strong_count() > 0);
        let found = shared.iter().filter_map(|it| it.upgrade()?.downcast().ok()).find(fits);
        found.unwrap_or_else(|| {
            let made = Rc::new(make());
            shared.push(Rc::downgrade(&made) as Weak<dyn Any>);
            made
        })
    }

    fn do_members_rest(&self) -> bool {
        self.group.idle_count.get() > 1 && !self.group.is_listing_refused.get()
    }

    /// When an idle source that has just had its answers should next ask.
    pub fn rest_until(&self, now: Instant, is_archive_local: bool) -> Instant {
        let idle_count = self.group.idle_count.get();
        let shortest = match is_archive_local && self.is_idle {
            true => SHORTEST_LOCAL_REST,
            false if self.do_members_rest() => Duration::ZERO,
            false => return now,
        };
        let period = (SHARED_PERIOD * idle_count).clamp(shortest, LONGEST_REST);
        let elapsed = (now - self.group.epoch).as_nanos() % period.as_nanos();
        now + period - Duration::from_nanos(elapsed as u64)
    }

    /// Whether this source is to list the new recordings of all streams, and `announce` them.
    pub fn is_lister(&self, now: Instant) -> bool {
        let mut lister = self.group.lister.borrow_mut();
        if lister.strong_count() == 0 && self.do_members_rest() {
            *lister = Rc::downgrade(&self.member);
            // Its first listing may begin beyond where another member's last ended.
            self.group.announce(None, None, now);
        }
        lister.as_ptr() == Rc::as_ptr(&self.member) && self.group.members.borrow().len() > 1
    }

    pub fn announce(&self, stream_id: StreamId, now: Instant) {
        self.group.announce(Some(stream_id), None, now);
    }

    /// The Archive will not list all streams for this source.
    pub fn stop_sharing(&self, now: Instant) {
        self.group.is_listing_refused.set(true);
        self.group.lister.take();
        self.group.announce(None, None, now);
    }
}

impl Drop for RecordingWatch {
    fn drop(&mut self) {
        self.set_idle(false);
        self.group.members.borrow_mut().retain(|member| !Rc::ptr_eq(member, &self.member));
    }
}
