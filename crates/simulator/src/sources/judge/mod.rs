//! Compares what one consumer is given with the one right outcome, which it works out from the truth.
//!
//! It knows the manual, and nothing of how a source works. One judge lasts from a start with no checkpoint through all
//! the runs that resume from there.

mod causes;
mod evidence;
mod gaps;
mod live;
mod position;
mod producer;
mod recorded;
mod retention;
mod rules;
mod run;
mod start;

pub use retention::Need;
pub use run::Checkpoint;

use super::options::Options;
use crate::framework::{Millis, fail, require};
use crate::message::{number_in, payload};
use crate::site::Site;
use crate::site::truth::{FrameId, Stretch};
use aconn_base::config::Mode;
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::RecordingId;
use evidence::Evidence;
use live::LiveAccount;
use recorded::Account;
use run::Run;

pub struct Judge {
    run: Run,
    last_event_at: Option<Millis>,
    /// The numbers of the messages since the last notice, for the story.
    untold: Option<(u64, u64)>,
    recorded: Account,
    live: LiveAccount,
}

impl Judge {
    pub fn new(options: Options, now: Millis) -> Self {
        let run = Run { options, checkpoint: None, checkpoint_at: None, started_at: now, created_at: None };
        Self { run, last_event_at: None, untold: None, recorded: Account::new(now), live: LiveAccount::default() }
    }

    pub fn resume(&mut self, options: Options, checkpoint: Checkpoint, now: Millis) {
        let (checkpoint, checkpoint_at) = (Some(checkpoint), self.last_event_at);
        self.run = Run { options, checkpoint, checkpoint_at, started_at: now, created_at: None };
        self.recorded.resume();
    }

    /// A token can name a publication that no event has.
    pub fn note_token(&mut self, now: Millis) {
        self.last_event_at = Some(now);
    }

    fn is_live(&self) -> bool {
        self.run.options.mode == Mode::Live
    }

    pub fn created(&mut self, site: &Site) {
        self.run.created_at = Some(site.world.now());
        let evidence = Evidence::new(site, &self.run);
        if self.is_live() { self.live.connect(&evidence) } else { self.recorded.created(&evidence) }
    }

    pub fn take(&mut self, site: &Site, event: &Event) {
        self.last_event_at = Some(site.world.now());
        let (evidence, name) = (Evidence::new(site, &self.run), &self.run.options.name);
        if event.kind == ACONN_EVENT_MESSAGE {
            // SAFETY: it is lent until the next poll.
            let bytes = unsafe { std::slice::from_raw_parts(event.data, event.length as usize) };
            let number = number_in(bytes);
            let message = evidence.find(number).filter(|_| bytes == payload(number));
            let Some(message) = message else { fail!("spoilt", "{name} got a message that was never sent") };
            evidence.check_labels(message, event);
            self.untold = Some((self.untold.map_or(number, |(first, _)| first), number));
            return match self.is_live() {
                true => self.live.message(&evidence, message),
                false => self.recorded.message(&evidence, message, event),
            };
        }
        if let Some((first, last)) = self.untold.take() {
            site.world.tell(format_args!("{name}: has had messages {first} to {last}"));
        }
        let &Event { kind, session_id, flags, value, position, .. } = event;
        let details = format_args!("session {session_id}, flags {flags}, value {value}, position {position}");
        site.world.tell(format_args!("{name}: {} ({details})", event.kind_name()));
        require!(kind != ACONN_EVENT_MESSAGE_SKIPPED, "false-alarm", "{name} skipped a message that it had room for");
        if kind == ACONN_EVENT_DISCONNECTED {
            require!(evidence.was_disturbed(), "false-alarm", "{name} was disconnected with no cause");
        }
        if self.is_live() { self.live.notice(&evidence, event) } else { self.recorded.notice(&evidence, event) }
    }

    pub fn failed(&self, site: &Site, error: &Error) {
        let has_cause = causes::has_cause(&Evidence::new(site, &self.run), &self.recorded, error.status);
        require!(has_cause, "no-cause", "{} failed with no cause in the history: {error}", self.run.options.name);
    }

    pub fn need_of(&self, site: &Site, frame: FrameId) -> Need {
        self.recorded.need_of(&Evidence::new(site, &self.run), frame)
    }

    /// Whether the host has had nothing of what `id` now names on that Archive, since the id has been given out again.
    pub fn is_reissued(&self, site: &Site, archive: usize, id: RecordingId) -> bool {
        let Some(stored) = site.archives[archive].catalogue.recordings.get(&id) else { return false };
        let is_former = |it: &Stretch| {
            (it.archive, it.recording_id) == (archive, id) && it.gone_at >= Some(self.recorded.first_started_at)
        };
        site.truth.stretches.iter().any(is_former)
            && !stored.is_tombstone()
            && self.recorded.progress(stored.publication).last_delivered.is_none()
    }

    /// Whether `aconn purge` has a cause to refuse its checkpoint, when it sees only that Archive.
    pub fn may_be_refused_on(&self, site: &Site, archive: usize) -> bool {
        causes::is_strange_to(&Evidence::new(site, &self.run), &self.recorded, archive)
    }

    /// The first thing that the host has yet to be given or told. Some need be only once the publishers have closed.
    pub fn awaited(&self, site: &Site, have_closed: bool) -> Option<String> {
        let evidence = Evidence::new(site, &self.run);
        let awaited = match self.is_live() {
            true if self.run.created_at.is_none() => Some("a source".to_owned()),
            true => self.live.awaited(&evidence, have_closed),
            false => self.recorded.awaited(&evidence, have_closed),
        };
        awaited.map(|awaited| format!("{} is still owed {awaited}", self.run.options.name))
    }
}
