//! A lane on the live stream: joining it, and leaving it.

use super::{Lane, RETRY_PAUSE, State};
use crate::source::follow::context::Context;
use crate::source::follow::entry::Entry;
use crate::source::follow::live_stream::LiveStream;
use crate::source::follow::progress::{Attachment, Positions, Via};
use crate::source::follow::published::Published;
use crate::source::session::Reading;
use aconn_base::config::Deliver;
use aconn_base::ids::Position;
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// With `deliver: RECORDED`, how often the live stream is checked for messages that are held back.
const HOLD_BACK_PERIOD: Duration = Duration::from_millis(1);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);
/// How long after its recording stops a live session has to show its end of stream.
const END_OF_STREAM_GRACE: Duration = Duration::from_secs(2);

/// Whether a host that reads only what is recorded has come to what none of several Archives is known to hold.
fn is_held_at_hole(entry: &Entry, limit: Position, reached: Position) -> bool {
    limit <= reached && reached < entry.recorded && entry.recorded_after(reached) == reached
}

impl Lane {
    /// Keeps a subscription to the live stream while the host is near enough to join it.
    pub(super) fn poll_live(&mut self, cx: &mut Context, positions: Positions) -> Outcome {
        let (now, entry) = (cx.client.now(), &cx.catalogue.entries[&self.entry_id]);
        let Some(live) = &mut self.live else {
            let is_reading = matches!(self.state, State::Idle | State::Replaying(..));
            let is_near = positions.reached >= entry.recorded_before && !entry.is_unmeasured();
            let is_proven = self.proof_due_at.is_none_or(|position| positions.reached != position);
            let is_wanted = self.bounds.limit().is_none() && !self.must_check_last_frame(cx);
            if entry.is_growing() && is_wanted && is_reading && is_near && is_proven && now >= self.subscribe_at {
                self.live = Some(LiveStream::subscribe(cx.client, cx.connection, entry));
            }
            return Ok(());
        };
        let advice = "Messages go on coming from the Archive";
        if let Err(refusal) = live.poll()? {
            cx.notifier.report.warn(Topic::Setup, format_args!("{refusal}. {advice}"));
            (self.live, self.subscribe_at) = (None, now + RESUBSCRIBE_PAUSE);
        } else if live.is_awaited() && now >= live.start + cx.timeout() {
            live.start = now;
            let absent = format!("the live stream of {} has not arrived", entry.recording);
            cx.notifier
                .report
                .warn(Topic::Setup, format_args!("{absent}. {advice}. Check that the channel reaches this host"));
        } else if !matches!(self.state, State::Live(..)) {
            let (is_still, is_behind) = (self.last_seen.1 < now, positions.reached < entry.recorded);
            let lag = live.lag(now, entry, positions.reached, is_still, is_behind);
            if live.is_gone() || lag.is_some_and(|lag| lag >= cx.config.fall_behind_millis.millis()) {
                (self.live, self.subscribe_at) = (None, now + RETRY_PAUSE);
            }
        }
        Ok(())
    }

    /// How far the host may read the live stream.
    fn live_limit(&self, cx: &Context) -> Position {
        if cx.config.deliver == Deliver::Recorded {
            self.entry(cx).recorded_after(self.positions().reached)
        } else {
            Position::MAX
        }
    }

    pub(super) fn join_live(&mut self, cx: &mut Context, positions: Positions) -> Option<State> {
        let limit = self.live_limit(cx);
        let entry = &cx.catalogue.entries[&self.entry_id];
        let live =
            self.live.as_mut().filter(|_| entry.is_active() && !is_held_at_hole(entry, limit, positions.reached))?;
        let attachment = Attachment::new(live.joinable(positions)?.clone(), Via::Live, limit);
        let attachment = cx.notifier.attach(self.slot, attachment, cx.is_last_behind);
        live.forget_lag();
        (self.claim, self.live_session_id) = (None, Some(self.entry(cx).recording.session_id));
        Some(State::Live(attachment, None))
    }

    /// Lets the host read what has been recorded, and asks the Archive again if more than that has arrived.
    fn raise_limit(&self, cx: &mut Context, attachment: &Attachment) {
        let entry = self.entry(cx);
        // An extension's bytes are not this session's.
        if entry.extensions == self.extensions {
            attachment.set_limit(self.live_limit(cx));
        }
        if attachment.image.written() > attachment.limit() {
            cx.hurry(self.entry_id);
        }
        cx.client.poll_within(HOLD_BACK_PERIOD);
    }

    pub(super) fn watch_live(
        &mut self,
        cx: &mut Context,
        attachment: Arc<Attachment>,
        stopped_since: Option<Instant>,
        positions: Positions,
    ) -> State {
        if cx.config.deliver == Deliver::Recorded {
            self.raise_limit(cx, &attachment);
        }
        let (now, entry, reached) = (cx.client.now(), &cx.catalogue.entries[&self.entry_id], positions.reached);
        let (is_still, is_behind) = (self.last_seen.1 < now, reached < entry.recorded);
        let is_starved = is_behind && !attachment.has_frame(reached);
        let lag = self.live.as_mut().and_then(|live| live.lag(now, entry, reached, is_still, is_starved));
        let is_lost = self.live.as_ref().is_none_or(LiveStream::is_gone) || !attachment.is(Reading::Going);
        let end = self.live.as_ref().and_then(LiveStream::end_of_stream).or(entry.published.end());
        let stopped_since = stopped_since.or((!entry.is_active()).then_some(now));
        let has_lagged = lag.is_some_and(|lag| lag >= cx.config.fall_behind_millis.millis());
        let has_fallen_behind = match stopped_since {
            _ if has_lagged || (is_lost && is_behind) || is_held_at_hole(entry, attachment.limit(), reached) => true,
            Some(since) if !is_behind => {
                let has_more = cx.config.deliver == Deliver::Received
                    && end.map_or(!entry.published.is_open(), |end| reached < end);
                // A silent Archive may be recording it still.
                let may_go_on = cx.config.deliver == Deliver::Received && end.is_none() && cx.archives.has_silent();
                if !is_lost && (may_go_on || (has_more && now < since + END_OF_STREAM_GRACE)) {
                    return State::Live(attachment, stopped_since);
                }
                false
            }
            _ => return State::Live(attachment, stopped_since),
        };
        // What the live stream has shown of its publisher outlasts the subscription.
        let published = &mut self.entry_mut(cx).published;
        match (end, &published) {
            (Some(end), _) => *published = Published::EndedAt(end),
            (None, Published::Elsewhere) if !has_fallen_behind => *published = Published::ElsewhereUnwatched,
            _ => {}
        }
        self.live = None;
        cx.client.poll_within(Duration::from_millis(1));
        let state = self.detach(cx);
        if has_fallen_behind {
            cx.notifier.fall_behind();
        }
        state
    }
}
