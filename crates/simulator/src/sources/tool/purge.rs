//! One run of `aconn purge`. It must keep what its checkpoints and its standby need, and remove the rest down to its limit.

use crate::framework::{Actor, fail, require};
use crate::site::Site;
use crate::site::archive::{SEGMENT_LENGTH, Stored};
use crate::site::truth::{FrameId, Truth};
use crate::sources::consumer::Consumer;
use crate::sources::judge::{Checkpoint, Need};
use aconn_archives::purge::{Cut, Plan, SizeLimit, Step};
use aconn_archives::token::Token;
use aconn_archives::{Listed, Origin, Scope};
use aconn_base::ids::{Position, RecordingId};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub enum Limit {
    /// So many of the first recordings that have stopped are too old.
    Oldest(usize),
    /// That share of the bytes may stay.
    Percent(i64),
}

pub struct Purge<'a> {
    pub actor: &'a Actor,
    pub archive: usize,
    pub limit: Limit,
    /// That of the checkpoints.
    pub scope: Scope,
    /// Those whose checkpoints it is given.
    pub consumers: Vec<&'a Consumer>,
    pub standby: Option<usize>,
}

impl Purge<'_> {
    /// It is killed after so many `requests`. None if it refuses a checkpoint.
    pub fn run(&self, site: &mut Site, requests: usize) -> Option<()> {
        let listing = site.archives[self.archive].catalogue.listing();
        let plan = self.plan(site, &listing)?;
        let size = self.size(&listing);
        let cuts = self.choose(&plan, size);
        cuts.iter().for_each(|(&id, &cut)| self.check_cut(site, id, cut));
        let removed = Vec::from_iter(cuts.iter().filter(|(_, cut)| **cut == Cut::Whole).map(|(&id, _)| id));
        let steps = plan.steps(&cuts);
        let is_finished = steps.len() <= requests;
        steps.into_iter().take(requests).for_each(|step| self.take(site, step, &removed));
        if let (Some(size), true) = (size, is_finished) {
            self.check_size(site, size);
        }
        Some(())
    }

    fn plan<'a>(&self, site: &Site, listing: &'a [Listed]) -> Option<Plan<'a>> {
        let mut plan = Plan::new(listing, true);
        for consumer in &self.consumers {
            let name = &consumer.options.name;
            let token: Token;
            let origin = match consumer.checkpoint.as_ref()? {
                Checkpoint::Plain(id, position) => Origin::Recording(*id, Some(*position)),
                Checkpoint::Token(text) => {
                    token = text.parse().expect("a source wrote it");
                    Origin::Token(&token)
                }
            };
            if let Err(refusal) = plan.keep_unread(self.scope.clone(), origin, name) {
                self.actor.tell(format_args!("refuses the checkpoint of {name}: {refusal}"));
                let has_cause = consumer.judge.may_be_refused_on(site, self.archive);
                require!(has_cause, "no-cause", "purge refused the checkpoint of {name}: {refusal}");
                return None;
            }
        }
        self.standby.inspect(|&it| plan.keep_uncopied(&site.archives[it].catalogue.listing(), "the standby"));
        let recordings = &site.archives[self.archive].catalogue.recordings;
        for lives in plan.producers() {
            for Listed { recording, .. } in lives {
                let last_term =
                    last_message(&recordings[&recording.id], &site.truth).map(|at| recording.term_start(at));
                plan.keep(recording.id, last_term.unwrap_or(Position::ZERO), "a producer");
                if last_term.is_some() {
                    break;
                }
            }
        }
        Some(plan)
    }

    fn size(&self, listing: &[Listed]) -> Option<i64> {
        let Limit::Percent(percent) = self.limit else { return None };
        Some(listing.iter().map(Listed::bytes).sum::<i64>() * percent / 100)
    }

    fn choose(&self, plan: &Plan, size: Option<i64>) -> BTreeMap<RecordingId, Cut> {
        let chosen = Vec::from_iter(plan.recordings());
        let allowed =
            Vec::from_iter(chosen.iter().map(|it| plan.limit(it).map_or(Some(Cut::Whole), |limit| limit.cut)));
        let mut wanted = vec![None; chosen.len()];
        if let Limit::Oldest(count) = self.limit {
            let stopped = chosen.iter().take_while(|listed| !listed.recording.is_active()).take(count).count();
            wanted[..stopped].fill(Some(Cut::Whole));
        }
        size.inspect(|&size| SizeLimit::new(&chosen, size, self.actor.clock()).raise(&allowed, &mut wanted));
        (0..chosen.len()).filter_map(|it| Some((chosen[it].recording.id, wanted[it].min(allowed[it])?))).collect()
    }

    fn take(&self, site: &mut Site, step: Step, removed: &[RecordingId]) {
        let (run, cx) = &mut site.reach_archive(self.archive).expect("it has just been listed");
        match step {
            Step::WriteTrace { recording_id, channel } => {
                self.actor.tell(format_args!("writes a trace of {removed:?} to {recording_id}"));
                // The tool first has a spacer recorded, if that is the last id.
                if recording_id.next() == cx.catalogue.next_id {
                    cx.catalogue.next_id = cx.catalogue.next_id.next();
                }
                return cx.catalogue.write_trace(recording_id, channel, removed, cx.truth);
            }
            Step::Empty { recording_id, .. } => {
                run.stop_replays(cx, recording_id, Position::MAX);
                cx.catalogue.empty(recording_id, cx.truth);
            }
            Step::Purge { recording_id } | Step::PurgeTombstone { recording_id } => {
                run.stop_replays(cx, recording_id, Position::MAX);
                cx.catalogue.purge(recording_id, cx.truth);
            }
            Step::PurgeSegments { recording_id, new_start } => {
                run.stop_replays(cx, recording_id, new_start);
                cx.catalogue.purge_segments(recording_id, new_start, cx.truth);
            }
        }
        self.actor.tell(format_args!("{step:?}"));
    }

    fn is_copied(&self, site: &Site, id: FrameId) -> bool {
        self.standby.is_none_or(|standby| site.truth.is_held_on(id, standby))
    }

    /// A recording and position that fit another recording with their id pass what lies before them, as they do for a source.
    fn seems_read(&self, site: &Site, consumer: &Consumer, id: RecordingId, position: Position) -> bool {
        let Some(Checkpoint::Plain(own_id, own_position)) = consumer.checkpoint else { return false };
        let fits = |stored: &Stored| {
            own_position <= stored.end + if stored.recording.is_active() { SEGMENT_LENGTH } else { 0 }
        };
        (id, position) < (own_id, own_position)
            && site.archives[self.archive].catalogue.recordings.get(&own_id).is_some_and(fits)
            && consumer.judge.is_reissued(site, self.archive, own_id)
    }

    fn check_cut(&self, site: &Site, id: RecordingId, cut: Cut) {
        let stored = &site.archives[self.archive].catalogue.recordings[&id];
        for (position, frame) in stored.frames.range(..cut.new_start().unwrap_or(Position::MAX)) {
            let needs_it = |consumer: &&&Consumer| {
                consumer.judge.need_of(site, frame.id) == Need::Unread
                    && !self.seems_read(site, consumer, id, *position)
            };
            if let Some(name) = self.consumers.iter().find(needs_it).map(|it| &it.options.name) {
                fail!("purged-unread", "{name} has not read position {position} of recording {id}");
            }
            require!(self.is_copied(site, frame.id), "purged-uncopied", "position {position} of recording {id}");
        }
    }

    /// While it is over its limit, nothing may be left that could have gone.
    fn check_size(&self, site: &Site, size: i64) {
        let catalogue = &site.archives[self.archive].catalogue;
        let left: i64 = catalogue.listing().iter().map(Listed::bytes).sum();
        // A producer's last message is kept too, which the scenario of producers judges.
        let is_plain = |it: &&Stored| !it.frames.is_empty() && it.recording.producer().is_none();
        for stored in catalogue.recordings.values().filter(|_| left > size).filter(is_plain) {
            let are_spare = |end: Position, need: Need| {
                let is_spare = |id| self.consumers.iter().all(|it| it.judge.need_of(site, id) <= need);
                stored.frames.range(..end).all(|(_, frame)| is_spare(frame.id) && self.is_copied(site, frame.id))
            };
            let second = stored.recording.start_position.round_down(SEGMENT_LENGTH) + SEGMENT_LENGTH;
            let could_go = (!stored.recording.is_active() && are_spare(Position::MAX, Need::Finished))
                || (stored.frames.range(second..).nth(1)).is_some_and(|(&next, _)| are_spare(next + 1, Need::Read));
            require!(
                !could_go,
                "over-limit",
                "{left} bytes are left, for a limit of {size}, with {}",
                stored.recording
            );
        }
    }
}

/// Where the last frame is that ends a message.
fn last_message(stored: &Stored, truth: &Truth) -> Option<Position> {
    let ends_message = |id: FrameId| {
        let message = truth.frame(id).message.map(|index| &truth.publications[id.publication].messages[index]);
        message.is_some_and(|message| message.frames.end == id.index + 1)
    };
    stored.frames.iter().rfind(|(_, frame)| ends_message(frame.id)).map(|(&position, _)| position)
}
