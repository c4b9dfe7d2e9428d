//! What the events that are not messages mean to an operator.

use crate::failure::{Exit, Result};
use aconn_base::event::*;

pub fn describe(event: &Event) -> String {
    describe_in(event, false)
}

/// With `is_of_log`, the event's source reads a Cluster's log.
pub fn describe_in(event: &Event, is_of_log: bool) -> String {
    let Event { session_id, value, position, recording_id, flags, .. } = *event;
    let what = match event.kind {
        ACONN_EVENT_SESSION_JOINED => format!("session {session_id} joined"),
        ACONN_EVENT_SESSION_LEFT if flags & ACONN_FLAG_UNCLEAN != 0 => {
            format!("session {session_id} left with no end of stream")
        }
        ACONN_EVENT_SESSION_LEFT => format!("session {session_id} left"),
        ACONN_EVENT_GAP if value < 0 => format!("a gap of unknown size in session {session_id}"),
        ACONN_EVENT_GAP => format!("a gap of {value} bytes in session {session_id}"),
        ACONN_EVENT_MESSAGE_SKIPPED => format!("a skipped message of {value} bytes in session {session_id}"),
        ACONN_EVENT_ARCHIVE_CHANGED if is_of_log => format!("the log is now read from member {value}"),
        ACONN_EVENT_ARCHIVE_CHANGED => format!("session {session_id} is now read from archives[{value}]"),
        ACONN_EVENT_NEW_LEADER => return format!("member {value} is the cluster's new leader"),
        ACONN_EVENT_CAUGHT_UP => "caught up".to_owned(),
        ACONN_EVENT_REPLAY_ENDED => "the replay ended".to_owned(),
        ACONN_EVENT_FELL_BEHIND => "fell behind, and went back to the Archive".to_owned(),
        ACONN_EVENT_DISCONNECTED if flags & ACONN_FLAG_BATCH_SUSPECT != 0 => {
            return "disconnected while reading, so the last messages may be corrupt".to_owned();
        }
        ACONN_EVENT_DISCONNECTED => return "disconnected".to_owned(),
        ACONN_EVENT_RECONNECTED => return "reconnected".to_owned(),
        kind => format!("event {kind}"),
    };
    let recording = if recording_id < 0 { String::new() } else { format!(" of recording {recording_id}") };
    format!("{what}, at position {position}{recording}")
}

/// Counts the signs that the output is incomplete. The library warns of each as it comes, within its rate limit.
#[derive(Default)]
pub struct Losses {
    gaps: u64,
    skipped: u64,
    breaks: u64,
    first: Option<Event>,
}

impl Losses {
    pub fn note(&mut self, event: &Event, is_live: bool) {
        let count = match event.kind {
            ACONN_EVENT_GAP => &mut self.gaps,
            ACONN_EVENT_MESSAGE_SKIPPED => &mut self.skipped,
            ACONN_EVENT_SESSION_LEFT if event.flags & ACONN_FLAG_UNCLEAN != 0 => &mut self.breaks,
            // The Archive modes go on from where they were.
            ACONN_EVENT_DISCONNECTED if is_live || event.flags & ACONN_FLAG_BATCH_SUSPECT != 0 => &mut self.breaks,
            _ => return,
        };
        *count += 1;
        self.first.get_or_insert(*event);
    }

    pub fn verdict(&self) -> Result<()> {
        let Self { gaps, skipped, breaks, first: Some(first) } = self else { return Ok(()) };
        Err(Exit::Lost.because(format_args!(
            "messages may be missing (gaps: {gaps}, skipped: {skipped}, broken connections: {breaks}). First: {}",
            describe(first)
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_lose_a_message_fails_the_run() {
        let fails = |kind, flags, is_live| {
            let mut losses = Losses::default();
            losses.note(&Event { kind, flags, ..Event::default() }, is_live);
            losses.verdict().is_err_and(|failure| failure.exit == Exit::Lost)
        };
        assert!(fails(ACONN_EVENT_GAP, 0, false) && fails(ACONN_EVENT_SESSION_LEFT, ACONN_FLAG_UNCLEAN, true));
        assert!(fails(ACONN_EVENT_DISCONNECTED, 0, true) && !fails(ACONN_EVENT_DISCONNECTED, 0, false));
        assert!(fails(ACONN_EVENT_DISCONNECTED, ACONN_FLAG_BATCH_SUSPECT, false));
        assert!(!fails(ACONN_EVENT_SESSION_LEFT, 0, true) && !fails(ACONN_EVENT_FELL_BEHIND, 0, false));
    }
}
