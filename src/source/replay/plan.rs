//! Decides, for one recording, when to replay it, when to join its live stream and when to leave that again.

use std::time::{Duration, Instant};

/// How long after its recording stops a live session has to show its end of stream.
const END_OF_STREAM_GRACE: Duration = Duration::from_millis(500);
/// A host that has stopped reading can hold the publisher back from here on: the smallest window is half of 64 KiB.
const STILL_LAG_BYTES: i64 = 16 * 1024;

/// An image that the host reads, or is about to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Supply {
    pub join_position: i64,
    /// The position that the driver sees. It follows the host's only at the next poll.
    pub released: i64,
    pub is_closed: bool,
    /// It has no frame at the host's position.
    pub is_dry: bool,
    /// The host has read it to its end of stream.
    pub is_finished: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub now: Instant,
    pub reached: i64,
    pub boundary: i64,
    pub recorded: i64,
    /// The mode is CATCH_UP, so the recording's end can move.
    pub follows: bool,
    /// `recorded` is the end: the recording has stopped, or the mode is ARCHIVE.
    pub is_final: bool,
    pub term_length: i64,
    pub replay: Option<Supply>,
    pub is_subscribed: bool,
    pub live: Option<Supply>,
    /// The host has polled since it was last told anything.
    pub is_informed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Start a replay at the boundary.
    Replay,
    /// Give up the replay, for this reason.
    Abandon(&'static str),
    /// Drop a replay that ran to the end of a recording which has since been extended.
    Retire,
    Subscribe,
    /// Warn that the live subscription has had no image for the timeout.
    MissLive,
    /// Drop the live subscription, whether or not the host has moved to it.
    Unsubscribe,
    /// Move the host to the live image, and drop the replay.
    GoLive,
    Finish {
        is_unclean: bool,
    },
}

/// Tells how long a condition has held without a break.
#[derive(Default)]
struct Streak(Option<Instant>);

impl Streak {
    fn lasted(&mut self, holds: bool, now: Instant, length: Duration) -> bool {
        self.0 = holds.then(|| self.0.unwrap_or(now));
        self.0.is_some_and(|since| now - since >= length)
    }
}

pub(super) struct Planner {
    fall_behind: Duration,
    timeout: Duration,
    pub is_live: bool,
    /// The host is keeping up once it has read what was recorded a moment ago.
    recently_recorded: i64,
    /// It goes live only when it has read what was recorded as it subscribed.
    recorded_at_subscribe: i64,
    last_reached: i64,
    /// It has left the live stream, and the host has not polled since. To rejoin would be to lag again.
    awaits_host: bool,
    lagging: Streak,
    stalled: Streak,
    ended: Streak,
    unheard: Streak,
}

impl Planner {
    pub fn new(fall_behind: Duration, timeout: Duration, recorded: i64) -> Self {
        let (lagging, stalled, ended, unheard) = Default::default();
        let (recently_recorded, recorded_at_subscribe) = (recorded, recorded);
        Self {
            fall_behind,
            timeout,
            is_live: false,
            recently_recorded,
            recorded_at_subscribe,
            last_reached: -1,
            awaits_host: false,
            lagging,
            stalled,
            ended,
            unheard,
        }
    }

    /// Call it with the recording's position just before that is asked for again.
    pub fn was_recorded(&mut self, position: i64) {
        self.recently_recorded = position;
    }

    /// The caller carries the step out, and asks again.
    pub fn step(&mut self, facts: &Facts) -> Option<Step> {
        let Facts { now, reached, boundary, recorded, is_final, replay, live, .. } = *facts;
        let is_behind = reached < recorded;
        let is_still = std::mem::replace(&mut self.last_reached, reached) == reached;
        self.awaits_host &= !facts.is_informed;
        if is_final && !is_behind {
            let watched = live.filter(|_| self.is_live);
            let may_yet_end = watched.is_some_and(|live| !live.is_finished && !live.is_closed);
            let is_out_of_time = self.ended.lasted(true, now, END_OF_STREAM_GRACE);
            let is_unclean = watched.is_some_and(|live| !live.is_finished);
            return (!may_yet_end || is_out_of_time).then_some(Step::Finish { is_unclean });
        }
        if let Some(live) = live {
            if !self.is_live
                && !live.is_closed
                && boundary >= live.join_position
                && reached >= self.recorded_at_subscribe
            {
                (self.is_live, self.lagging, self.stalled, self.unheard) =
                    (true, Streak::default(), Streak::default(), Streak::default());
                return Some(Step::GoLive);
            }
            // A subscriber that does not keep up holds the publisher back, which the Archive is there to prevent.
            let is_starved = is_behind && is_still && (live.is_dry || !self.is_live);
            let most_lag = if is_still { STILL_LAG_BYTES } else { i64::MAX }.min(facts.term_length / 4);
            let is_lagging = is_starved || recorded - reached.min(live.released) >= most_lag;
            // A stream that has ended properly is about to have its recording stop.
            let is_lost = live.is_closed && (is_behind || !self.is_live);
            if self.lagging.lasted(is_lagging, now, self.fall_behind) || is_lost {
                (self.is_live, self.lagging, self.recently_recorded) =
                    (false, Streak::default(), recorded.max(reached));
                self.awaits_host = true;
                return Some(Step::Unsubscribe);
            }
        }
        if self.is_live {
            return None;
        }
        if !facts.is_subscribed && !is_final && !self.awaits_host && reached >= self.recently_recorded {
            self.recorded_at_subscribe = self.recently_recorded;
            return Some(Step::Subscribe);
        }
        if self.unheard.lasted(facts.is_subscribed && live.is_none(), now, self.timeout) {
            self.unheard = Streak::default();
            return Some(Step::MissLive);
        }
        let is_stalled = is_behind && is_still && replay.is_some_and(|replay| replay.is_dry);
        let has_stalled = self.stalled.lasted(is_stalled, now, self.timeout);
        match replay {
            None if is_behind => Some(Step::Replay),
            Some(replay) if replay.is_finished && is_behind && facts.follows && boundary > replay.join_position => {
                Some(Step::Retire)
            }
            Some(replay) if replay.is_closed && is_behind => Some(Step::Abandon("it was stopped")),
            Some(_) if has_stalled => Some(Step::Abandon("nothing came for archive.timeoutMillis")),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TERM: i64 = 4096;
    const TICK: Duration = Duration::from_millis(20);

    /// A publisher, an Archive and a host, in which every byte is a message.
    struct World {
        planner: Planner,
        facts: Facts,
        is_finished: bool,
        /// Ticks for which the live subscription has held the publisher back.
        blocking_for: u32,
    }

    impl World {
        fn new(recorded: i64) -> Self {
            let (replay, live, now) = (None, None, Instant::now());
            let facts = Facts {
                now,
                reached: 0,
                boundary: 0,
                recorded,
                follows: true,
                is_final: false,
                term_length: TERM,
                replay,
                is_subscribed: false,
                live,
                is_informed: true,
            };
            Self { planner: Planner::new(TICK * 5, TICK * 50, recorded), facts, is_finished: false, blocking_for: 0 }
        }

        fn tick(&mut self, written: i64, read: i64) {
            let facts = &mut self.facts;
            facts.now += TICK;
            facts.is_informed |= read > 0;
            self.planner.was_recorded(facts.recorded);
            if facts.is_subscribed {
                let (join_position, released) = (facts.recorded, facts.recorded);
                facts.live.get_or_insert(Supply { join_position, released, ..Supply::default() });
            }
            if let Some(live) = facts.live.as_mut().filter(|_| self.planner.is_live && read > 0) {
                live.released = facts.reached;
            }
            let held_at = facts.live.filter(|live| !live.is_closed).map(|live| live.released);
            let room = held_at.map_or(written, |position| (position + TERM / 2 - facts.recorded).clamp(0, written));
            self.blocking_for = if room == 0 && written > 0 { self.blocking_for + 1 } else { 0 };
            facts.recorded += room;
            let supply = if self.planner.is_live { facts.live } else { facts.replay };
            if let Some(supply) = supply.filter(|supply| !supply.is_closed) {
                assert!(supply.join_position <= facts.reached, "the host would skip messages");
                facts.reached = (facts.reached + read).min(facts.recorded);
                facts.boundary = facts.reached;
            }
            for round in 0.. {
                assert!(round < 8, "the planner does not settle");
                match self.planner.step(facts) {
                    None => break,
                    Some(Step::Replay) => {
                        facts.replay = Some(Supply { join_position: facts.boundary, ..Supply::default() })
                    }
                    Some(Step::Abandon(_) | Step::Retire | Step::GoLive) => facts.replay = None,
                    Some(Step::MissLive) => panic!("the live stream always arrives"),
                    Some(Step::Subscribe) => facts.is_subscribed = true,
                    Some(Step::Unsubscribe) => {
                        (facts.is_subscribed, facts.live, facts.is_informed) = (false, None, false)
                    }
                    Some(Step::Finish { .. }) => return self.is_finished = true,
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn whatever_happens_it_skips_nothing_blocks_no_one_and_ends_up_live(
            recorded in 0..20_000i64,
            ticks in prop::collection::vec((0..1500i64, prop_oneof![Just(0), 0..3000i64], 0..20u8), 0..120),
        ) {
            let mut world = World::new(recorded);
            for (written, read, fault) in ticks {
                match (fault, &mut world.facts.replay, &mut world.facts.live) {
                    (0, Some(supply), _) | (1, _, Some(supply)) => supply.is_closed = true,
                    _ => {}
                }
                world.tick(written, read);
                prop_assert!(world.blocking_for <= 12 && !world.is_finished);
            }
            (0..200).for_each(|_| world.tick(10, 3000));
            prop_assert!(world.planner.is_live && world.facts.replay.is_none());
            // The host takes a whole window in one poll, and stalls.
            world.tick(TERM / 2, 3000);
            (0..20).for_each(|_| world.tick(10, 0));
            prop_assert!(world.blocking_for == 0 && !world.facts.is_subscribed);
            world.facts.is_final = true;
            (0..50).for_each(|_| world.tick(0, 3000));
            prop_assert!(world.is_finished && world.facts.reached == world.facts.recorded);
        }
    }

    #[test]
    fn a_stalled_host_rejoins_only_when_it_polls() {
        let mut world = World::new(0);
        (0..5).for_each(|_| world.tick(0, 1));
        world.tick(TERM / 2, 3000);
        (0..20).for_each(|_| world.tick(0, 0));
        assert!(world.facts.reached == world.facts.recorded && !world.facts.is_subscribed);
        (0..5).for_each(|_| world.tick(0, 1));
        assert!(world.planner.is_live);
    }

    #[test]
    fn a_replay_that_closes_early_is_never_the_end() {
        let mut world = World::new(1000);
        (world.facts.follows, world.facts.is_final) = (false, true);
        world.facts.replay = Some(Supply { is_closed: true, is_finished: true, ..Supply::default() });
        (world.facts.reached, world.facts.boundary) = (999, 999);
        assert_eq!(world.planner.step(&world.facts), Some(Step::Abandon("it was stopped")));
    }

    #[test]
    fn only_a_dry_replay_has_stalled() {
        let mut world = World::new(1000);
        (0..100).for_each(|_| world.tick(0, 0));
        world.facts.replay.as_mut().expect("a slow host keeps its replay").is_dry = true;
        assert_eq!(world.planner.step(&world.facts), None);
        world.facts.now += TICK * 50;
        assert!(matches!(world.planner.step(&world.facts), Some(Step::Abandon(_))));
    }
}
