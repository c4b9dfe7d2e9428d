//! Which troubles can lead to which status. The times are those of the manual, for the default configuration.

use super::evidence::{Evidence, Goal};
use super::troubles::Trouble::{self, *};
use crate::framework::Millis;
use aconn_base::error::Status;

/// How long a sink can feel a trouble after that is over: `archive.timeoutMillis`, and then the time to reconnect.
pub const AFTERMATH: Millis = 20_000;
/// `driverTimeoutMillis` and the driver's own timeout for a client, less the second between two heartbeats.
const DRIVER_PATIENCE: Millis = 9000;
/// An only Archive that is silent for this long is offered nothing more.
const SILENCE_THAT_HOLDS_OFFERS: Millis = 2000;
/// An Archive gives up a session that it cannot reach for this long, which is sooner than a sink gives up on it.
const SILENCE_THAT_ENDS_A_SESSION: Millis = 5000;
/// Of the 4.5 s, half a second can have passed since the last answer to a ping.
const SILENCE_THAT_DOUBTS_A_LEADER: Millis = 4000;
/// How long a sink can refuse offers after a trouble that has left it nothing to time out.
const TIME_TO_RESUME: Millis = 2000;
const FAILOVER: Millis = 1000;
const ARCHIVE_TIMEOUT: Millis = 15_000;
/// A request can be this old as a silence begins, and a sink can take as long to act once the silence is long enough.
const LEEWAY: Millis = 300;

impl Evidence<'_> {
    fn has_had(&self, counts: impl Fn(Trouble) -> bool) -> bool {
        self.troubles.any_since(self.since, counts)
    }

    fn has_had_for(&self, length: Millis, counts: impl Fn(Trouble) -> bool) -> bool {
        self.troubles.longest_since(self.since, counts) >= length - LEEWAY
    }

    fn may_have_lost_driver(&self) -> bool {
        self.has_had(|it| matches!(it, DriverDown | ClockStepped))
            || self.has_had_for(DRIVER_PATIENCE, |it| matches!(it, DriverPaused | HostPaused))
    }

    fn may_be_refused(&self) -> bool {
        self.has_had(|it| matches!(it, Shortage | SessionIdTaken))
    }

    /// Whether so many Archives may have failed that too few are left. An only one has `patience`.
    fn may_lack_archives(&self, patience: Millis) -> bool {
        let Goal::Recorded { archives, needed } = self.promise.goal else { return false };
        let patience = if archives == 1 { patience } else { FAILOVER };
        // A sink goes on working while it lacks some of several.
        let earlier = Evidence { since: self.felt_since, ..*self };
        let left = (0..archives).filter(|&index| !earlier.may_have_lost_archive(index, patience)).count();
        left < needed && (0..archives).any(|index| self.may_have_lost_archive(index, patience))
    }

    fn may_have_lost_archive(&self, index: usize, patience: Millis) -> bool {
        let silences = [ArchivePaused(index), CutOff(index), LateAnswers(index), DriverPaused, HostPaused];
        self.has_had(|it| [ArchiveDown(index), RecordingStopped(index), Shortage, Rival].contains(&it))
            || self.has_had_for(patience, |it| silences.contains(&it))
            || (self.promise.is_producer && self.has_had_for(ARCHIVE_TIMEOUT, |it| it == NoReplays(index)))
    }

    /// Whether the sink may be refused at create with this status, or finish with it if `reconnect` is off.
    pub fn explains_failure(&self, status: Status) -> bool {
        match status {
            // A refusal is no final status, so a handle that it finishes gives this one.
            Status::DriverLost => self.may_have_lost_driver() || self.may_be_refused(),
            Status::DriverRefused => self.may_be_refused(),
            Status::ArchiveFailed => self.may_lack_archives(SILENCE_THAT_ENDS_A_SESSION),
            Status::ClusterFailed => self.has_had(|it| it == Unserved),
            Status::MaxPosition => self.has_had(|it| it == Full),
            _ => false,
        }
    }

    /// Whether the sink may have given its publication up.
    pub fn explains_retirement(&self) -> bool {
        use Status::*;
        let failures = [DriverLost, DriverRefused, ArchiveFailed, ClusterFailed, MaxPosition];
        self.has_had(|it| it == Closing) || failures.into_iter().any(|status| self.explains_failure(status))
    }

    /// Whether all troubles are over, and none has left a session or a request that the sink must wait out.
    fn must_have_resumed(&self) -> bool {
        let is_silence = |it| matches!(it, ArchivePaused(_) | LateAnswers(_) | DriverPaused | HostPaused);
        let lingers = |it| !is_silence(it) && !matches!(it, Removal(_) | Closing);
        !self.troubles.any_since(self.scene.now() - TIME_TO_RESUME, |_| true)
            && !self.troubles.any_since(self.felt_since, lingers)
            && self.troubles.longest_since(self.felt_since, is_silence) < SILENCE_THAT_ENDS_A_SESSION - LEEWAY
    }

    /// Whether an offer may be told to try again. Its publication is `first_log` or a later one.
    pub fn explains_retry(&self, status: Status, first_log: usize) -> bool {
        let is_held_back = |is_connected: bool| {
            let mut logs = self.scene.logs.range(first_log..).map(|(_, log)| log);
            logs.any(|log| log.is_at_limit() && log.buffer.is_connected() == is_connected)
        };
        match status {
            Status::BackPressured => is_held_back(true),
            Status::NotConnected => is_held_back(false),
            _ if !self.promise.is_ingress && self.must_have_resumed() => false,
            Status::NotRecording => self.may_lack_archives(SILENCE_THAT_HOLDS_OFFERS),
            Status::Reconnecting if self.promise.is_ingress => {
                let is_silence = |it| matches!(it, LeaderPaused | EgressFull | DriverPaused | HostPaused);
                // A driver that is slow to add a publication makes a silent leader doubtful sooner.
                let is_slow = self.has_had(|it| matches!(it, Shortage | DriverPaused | HostPaused));
                let patience = if is_slow { FAILOVER } else { SILENCE_THAT_DOUBTS_A_LEADER };
                self.has_had(|it| it == Unserved)
                    || self.may_have_lost_driver()
                    || self.has_had_for(patience, is_silence)
            }
            Status::Reconnecting if self.promise.reconnects => {
                self.may_have_lost_driver() || self.may_be_refused() || self.has_had(|it| it == Full)
            }
            _ => false,
        }
    }

    /// Whether a flush may still be waiting for an Archive.
    pub fn explains_delay(&self) -> bool {
        self.has_had(|it| !matches!(it, Removal(_) | Closing))
    }

    /// What the sink must have noticed by now, so that it takes no offer.
    pub fn reason_to_refuse(&self) -> Option<&'static str> {
        let has_lasted = |trouble, length: Millis| {
            let length = length + LEEWAY;
            self.troubles.has_lasted(trouble, length)
                && !self.troubles.any_since(self.scene.now() - length, |it| matches!(it, HostPaused | ClockStepped))
        };
        let is_hidden = self.scene.site.world.host(crate::site::MAIN).hides_driver.get();
        let has_stepped = self.troubles.any_since(0, |it| it == ClockStepped);
        if !(is_hidden && has_stepped) && has_lasted(DriverDown, if is_hidden { DRIVER_PATIENCE + 1000 } else { 0 }) {
            return Some("its driver is dead");
        }
        let Goal::Recorded { archives, needed } = self.promise.goal else { return None };
        let patience = if archives == 1 { SILENCE_THAT_HOLDS_OFFERS } else { FAILOVER };
        let is_silent =
            |&index: &usize| has_lasted(ArchiveDown(index), patience) || has_lasted(ArchivePaused(index), patience);
        (archives - (0..archives).filter(is_silent).count() < needed).then_some("too few Archives answer")
    }
}
