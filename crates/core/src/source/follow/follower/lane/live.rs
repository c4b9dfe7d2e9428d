//! A lane on the live stream: joining it, and leaving it.

use super::{Claim, Lane, RETRY_PAUSE, State, Subscription};
use crate::source::follow::exchange::LaneAction;
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::outputs::SourceState;
use crate::source::follow::progress::Via;
use crate::source::session::Reading;
use aconn_archives::watched::{Entry, Published, View};
use aconn_base::config::Deliver;
use aconn_base::ids::Position;
use aconn_base::report::Topic;
use aconn_protocol::archive::LiveSample;
use std::time::{Duration, Instant};

/// With `deliver: RECORDED`, how often the live stream is checked for messages that are held back.
const HOLD_BACK_PERIOD: Duration = Duration::from_millis(1);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);
/// How long after its recording stops a live session has to show its end of stream.
const END_OF_STREAM_GRACE: Duration = Duration::from_secs(2);
/// A host that has stopped reading can hold the publisher back from here on: the smallest window is half of 64 KiB.
const STILL_LAG_BYTES: i64 = 16 * 1024;

impl Lane {
    /// Keeps a subscription to the live stream while the host is near enough to join it.
    pub(super) fn keep_subscription(&mut self, cx: &mut Context) {
        let (now, view, reached) = (cx.now, cx.catalogue.view(self.id), self.reached());
        let since = match &mut self.subscription {
            Subscription::Open { since, .. } => since,
            Subscription::Closed(retry_at) => {
                let is_reading = matches!(self.state, State::Idle { .. } | State::Replaying { .. });
                if is_reading && retry_at.is_none_or(|time| now >= time) && view.is_growing(reached) {
                    self.subscribe(cx);
                }
                return;
            }
        };
        let advice = "Messages go on coming from the Archive";
        match &self.sample.live {
            LiveSample::Refused(refusal) => {
                cx.out.warn(Topic::Setup, format_args!("{refusal}. {advice}"));
                self.unsubscribe(cx, Some(now + RESUBSCRIBE_PAUSE));
            }
            LiveSample::Awaited if now >= *since + cx.timeout() => {
                *since = now;
                let absent = format!("the live stream of {} has not arrived", view.name(reached));
                cx.out.warn(
                    Topic::Setup,
                    format_args!("{absent}. {advice}. Check that the channel reaches this machine"),
                );
            }
            _ if matches!(self.state, State::Live { .. }) => {}
            live => {
                if matches!(live, LiveSample::Gone(_)) || self.has_lagged(cx, reached < view.recorded()) {
                    self.unsubscribe(cx, Some(now + RETRY_PAUSE));
                }
            }
        }
        // What the live stream has shown of its publisher outlasts the subscription.
        // After an extension that this lane has yet to take in, the image is that of the session before.
        let is_current = cx.catalogue.view(self.id).watched.extensions == self.extensions;
        if let Some(end) = self.sample.live.image().and_then(|image| image.end_of_stream).filter(|_| is_current) {
            cx.catalogue.end_publisher(self.id, end);
        }
    }

    fn subscribe(&mut self, cx: &mut Context) {
        let (view, reached) = (cx.catalogue.view(self.id), self.reached());
        let is_near = reached >= view.recorded_before() && !view.is_unmeasured();
        let is_proven = !matches!(self.claim, Claim::Unchanged(position) if position == reached);
        let is_wanted = self.bounds.limit().is_none() && !self.standing(cx).must_check_last_frame();
        if let Some(entry) = view.watched.entries.first().filter(|_| is_near && is_proven && is_wanted) {
            self.subscription = Subscription::Open { goal: view.recorded_before(), since: cx.now, lagging_since: None };
            cx.out
                .act(self.slot, LaneAction::Subscribe(view.publication.session_id(), entry.recording.initial_term_id));
        }
    }

    /// A subscriber that does not keep up holds the publisher back, which the Archive is there to prevent. A host
    /// `is_starved` if it is behind, and has nothing on the live stream to read.
    fn has_lagged(&mut self, cx: &Context, is_starved: bool) -> bool {
        let (view, reached, is_still) = (cx.catalogue.view(self.id), self.reached(), self.still_since < cx.now);
        let (Subscription::Open { lagging_since, .. }, Some(image), Some(entry)) =
            (&mut self.subscription, self.sample.live.image(), view.watched.entries.first())
        else {
            return false;
        };
        // The driver sees a batch as read only at the next poll.
        let unread = view.recorded() - reached.min(image.released.unwrap_or(reached));
        let most = if is_still { STILL_LAG_BYTES } else { i64::MAX }.min(i64::from(entry.recording.term_length) / 4);
        *lagging_since = (unread >= most || (is_still && is_starved)).then(|| lagging_since.unwrap_or(cx.now));
        lagging_since.is_some_and(|since| cx.now - since >= cx.config.fall_behind_millis.millis())
    }

    /// How far the host may read the live stream.
    fn live_limit(&self, cx: &Context) -> Position {
        match cx.config.deliver {
            Deliver::Recorded => cx.catalogue.view(self.id).recorded_after(self.reached()),
            Deliver::Received => Position::MAX,
        }
    }

    /// Whether a host that reads only what is recorded has come to what no Archive is known to hold.
    fn is_held_at_hole(&self, view: View, limit: Position) -> bool {
        let reached = self.reached();
        limit <= reached && reached < view.recorded() && view.recorded_after(reached) == reached
    }

    pub(super) fn join_live(&mut self, cx: &mut Context) -> Option<State> {
        let (view, at) = (cx.catalogue.view(self.id), self.positions());
        let (Subscription::Open { goal, since, .. }, LiveSample::Joined(image)) =
            (self.subscription, &self.sample.live)
        else {
            return None;
        };
        let (is_level, limit) = (at.boundary >= image.join_position && at.reached >= goal, self.live_limit(cx));
        if !is_level || !view.is_growing(at.reached) || self.is_held_at_hole(view, limit) {
            return None;
        }
        self.subscription = Subscription::Open { goal, since, lagging_since: None };
        (self.claim, self.live_session_id) = (Claim::None, Some(view.publication.session_id()));
        self.name_recording(cx, view.recording_at(at.reached));
        cx.out.act(self.slot, LaneAction::Attach { via: Via::Live, limit, is_caught_up: cx.is_last_behind });
        self.follow_counter(cx);
        if cx.is_last_behind {
            cx.out.state = SourceState::CaughtUp;
        }
        Some(State::Live { limit, stopped_since: None })
    }

    /// With one Archive, its counter is all that `deliver: RECORDED` waits for.
    fn follow_counter(&self, cx: &mut Context) {
        let view = cx.catalogue.view(self.id);
        let holds_the_rest = |it: &&Entry| it.is_active() && it.recording.start_position <= self.reached();
        let is_wanted = cx.config.deliver == Deliver::Recorded && cx.config.archives.is_none();
        if let Some(entry) = view.copies().find(holds_the_rest).filter(|_| is_wanted) {
            cx.out.act(self.slot, LaneAction::FollowCounter(entry.supplier()));
        }
    }

    /// Lets the host read what has been recorded, and asks the Archives again if more than that has arrived.
    fn raise_limit(&self, cx: &mut Context, limit: Position) -> Position {
        let view = cx.catalogue.view(self.id);
        // An extension's bytes are not this session's.
        let raised = if view.watched.extensions == self.extensions { self.live_limit(cx).max(limit) } else { limit };
        if raised > limit {
            cx.out.act(self.slot, LaneAction::SetLimit(raised));
        }
        if !self.sample.follows_counter {
            cx.out.wants_positions |=
                view.is_being_recorded() && self.sample.live.image().is_some_and(|it| it.written > raised);
            cx.out.wake_at(cx.now + HOLD_BACK_PERIOD);
        }
        raised
    }

    pub(super) fn watch_live(&mut self, cx: &mut Context, limit: Position, stopped_since: Option<Instant>) -> State {
        let delivers_received = cx.config.deliver == Deliver::Received;
        let limit = if delivers_received { limit } else { self.raise_limit(cx, limit) };
        let (now, view, reached) = (cx.now, cx.catalogue.view(self.id), self.reached());
        let (is_behind, published) = (reached < view.recorded(), view.watched.published);
        let is_lost = !matches!(self.sample.live, LiveSample::Joined(_)) || self.sample.reading != Reading::Going;
        let is_growing = view.is_growing(reached) && !cx.reading.is_sent_again(view.holdings, self.id);
        let stopped_since = stopped_since.or(view.is_steady().then_some(now)).filter(|_| !is_growing);
        let has_fallen_behind = self.has_lagged(cx, is_behind && !self.sample.has_frame)
            || (is_lost && is_behind)
            || (view.is_steady() && self.is_held_at_hole(view, limit));
        let may_get_more = |since: Instant| {
            let has_more = published.end().map_or(!published.is_open(), |end| reached < end);
            // A silent Archive may be recording it still.
            let may_go_on = published.end().is_none() && view.holdings.has_silent();
            delivers_received && !is_lost && (may_go_on || (has_more && now < since + END_OF_STREAM_GRACE))
        };
        if !has_fallen_behind && (is_behind || stopped_since.is_none_or(may_get_more)) {
            let is_recorded = |id| view.copies().any(|entry| entry.recording.id == id && entry.is_active());
            if !is_recorded(self.recording_id) && view.is_being_recorded() {
                self.name_recording(cx, view.recording_at(reached));
            }
            return State::Live { limit, stopped_since };
        }
        if published == Published::Elsewhere && !has_fallen_behind {
            cx.catalogue.watch(self.id).published = Published::LeftEarly;
        }
        self.unsubscribe(cx, None);
        cx.out.wake_at(now + Duration::from_millis(1));
        let state = self.detach(cx, None);
        if has_fallen_behind {
            cx.out.fall_behind();
        }
        state
    }
}
