//! The waits of a CATCH_UP source that only its publishers can end. Each is warned of, or fails the source in time.

use super::catalogue::RecordingList;
use super::context::Context;
use super::entry::Entry;
use super::fault::FollowFault;
use super::lanes::Lanes;
use aconn_base::config::Publishers;
use aconn_base::ids::RecordingId;
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use std::time::{Duration, Instant};

/// The log leaves out a warning that comes within 5 s of the last.
const WARNING_PAUSE: Duration = Duration::from_secs(6);

/// What is being waited for, and since when.
#[derive(Default)]
struct Wait(Option<(RecordingId, Instant)>);

impl Wait {
    /// How long the wait for `subject` has lasted. Another subject begins another wait.
    fn lasted(&mut self, subject: Option<RecordingId>, now: Instant) -> Duration {
        self.0 = subject.map(|subject| self.0.filter(|&(known, _)| known == subject).unwrap_or((subject, now)));
        self.0.map_or(Duration::ZERO, |(_, since)| now - since)
    }
}

/// It is made afresh after a lost connection, since nothing shows that a wait lasted through that.
#[derive(Default)]
pub(super) struct Waits {
    /// For the oldest of the recordings that are rivals to stop.
    rivalry: Wait,
    /// For the next recording to be given a lane.
    room: Wait,
    /// For the recording that is being read to stop, while a later one has messages.
    turn: Wait,
    /// For a first recording.
    absence: Wait,
    /// The recording that was last named as held back.
    named_later: Option<RecordingId>,
    /// How many recordings of other channels there were when they were last named.
    named_others: Option<usize>,
    next_warning: Option<Instant>,
}

impl Waits {
    /// Call it when the catalogue has just been brought up to date.
    pub fn check(&mut self, cx: &Context, lanes: &Lanes) -> Outcome {
        if cx.config.publishers == Publishers::One {
            self.check_rivals(cx, lanes)?;
            self.name_held_back(cx, lanes);
        }
        self.name_others(cx, lanes);
        self.check_room(cx, lanes)
    }

    /// False if the log might have left it out, so that it must be given again.
    fn warn(&mut self, cx: &Context, warning: impl FnOnce() -> String) -> bool {
        let now = cx.client.now();
        let is_due = self.next_warning.is_none_or(|time| now >= time);
        if is_due {
            self.next_warning = Some(now + WARNING_PAUSE);
            cx.notifier.report.warn(Topic::Wait, warning());
        }
        is_due
    }

    /// Fails once one publisher has been recorded beside others for the timeout.
    fn check_rivals(&mut self, cx: &Context, lanes: &Lanes) -> Outcome {
        let rivals = lanes.current_id().and_then(|id| cx.catalogue.rivals(id, |id| lanes.is_yet_to_read(id)));
        let oldest = rivals.as_ref().and_then(|_| cx.catalogue.entries.values().find(|it| it.is_being_recorded()));
        let lasted = self.rivalry.lasted(oldest.map(|entry| entry.recording.id), cx.client.now());
        rivals.filter(|_| lasted >= cx.timeout()).map_or(Ok(()), |rivals| Err(FollowFault::Ambiguous(rivals).into()))
    }

    /// A publisher that came and went beside the one that is being read is no rival, but its messages wait.
    fn name_held_back(&mut self, cx: &Context, lanes: &Lanes) {
        let entries = &cx.catalogue.entries;
        let current = lanes.current_id().map(|id| &entries[&id]).filter(|entry| entry.is_being_recorded());
        let held_back = current.and_then(|current| {
            let waits = |later: &&Entry| {
                later.recording.session() != current.recording.session()
                    && !later.due.is_empty()
                    && lanes.is_queued(later.recording.id)
            };
            Some((&current.recording, &cx.catalogue.after(current.recording.id).find(waits)?.recording))
        });
        let lasted = self.turn.lasted(held_back.map(|(_, later)| later.id), cx.client.now());
        let Some((current, later)) = held_back else { return };
        let warning = || format!("{later} is not read until {current} stops. To read both, set publishers to MANY");
        if lasted >= cx.timeout() && self.named_later != Some(later.id) && self.warn(cx, warning) {
            self.named_later = Some(later.id);
        }
    }

    /// While a source has nothing to read, a newer recording of its stream on another channel may be the one meant.
    fn name_others(&mut self, cx: &Context, lanes: &Lanes) {
        let latest_start = cx.catalogue.entries.values().next_back().map(|entry| entry.recording.start_time);
        let lasted = self.absence.lasted(latest_start.is_none().then_some(RecordingId::NONE), cx.client.now());
        if !lanes.are_finished() {
            return;
        }
        let count = cx.others().map(RecordingList::count).sum();
        let has_newer = cx.others().any(|others| others.latest_start() > latest_start);
        let warning = || {
            let (channel, stream_id, held) = (&cx.connection.channel, cx.connection.stream_id, cx.held());
            format!(
                "waiting for a recording of {channel} stream {stream_id}. For that stream the Archive holds: {held}"
            )
        };
        if (has_newer || lasted >= cx.timeout()) && self.named_others != Some(count) && self.warn(cx, warning) {
            self.named_others = Some(count);
        }
    }

    /// The recordings of publishers that were killed stay active for a while, so room is waited for until the timeout.
    fn check_room(&mut self, cx: &Context, lanes: &Lanes) -> Outcome {
        let shut_out = lanes.shut_out(cx.catalogue);
        let lasted = self.room.lasted(shut_out, cx.client.now());
        let crowd = FollowFault::TooMany(lanes.count());
        if lasted >= cx.timeout() {
            return Err(crowd.into());
        } else if shut_out.is_some() {
            let outlook = "This source fails unless one stops within archive.timeoutMillis";
            self.warn(cx, || format!("{crowd}. {outlook}"));
        }
        Ok(())
    }
}
