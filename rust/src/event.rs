//! What a source delivers.

use aconn_base::event::{Event as Fields, *};
use aconn_core::source::Lent;
use std::fmt;

/// What an [`Event`] reports. Skip kinds that you do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A whole message.
    Message,
    /// A publisher's session appeared. With a cluster, `value` is the cluster's session id.
    SessionJoined,
    /// A session is gone. If [`Event::is_unclean`], messages may be missing.
    SessionLeft,
    /// Messages were missed. `value` is the stream bytes missed, or -1 if unknown.
    Gap,
    /// A `CatchUp` source has delivered all that was recorded, and is live.
    CaughtUp,
    /// An `Archive` source has delivered everything. No event follows.
    ReplayEnded,
    /// The media driver or the Archive was lost.
    Disconnected,
    /// The source is connected again.
    Reconnected,
    /// A `CatchUp` source lagged, and left the live stream for the Archive.
    FellBehind,
    /// A message was longer than `max_message_bytes`. `value` is its length.
    MessageSkipped,
    /// A session is now read from another of `archives`, or a cluster's log from another member. `value` is that one's
    /// index, or that member's id.
    ArchiveChanged,
    /// The cluster has a new leader, whose member id is `value`. A `Gap` follows.
    NewLeader,
}

/// A message, or a notice in order with the messages. It borrows from its source, so it cannot outlast the next poll:
///
/// ```compile_fail,E0499
/// # fn read(source: &mut aeron_connector::Source) -> aeron_connector::Result<()> {
/// let stale = source.poll()?.next().unwrap().payload();
/// source.poll()?;
/// println!("{stale:?}");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Event<'a>(pub(crate) Lent<'a>);

impl<'a> Event<'a> {
    /// Empty unless it is a message.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        self.0.payload
    }

    /// A copy that can be kept, or sent to another thread.
    pub fn to_owned_event(&self) -> OwnedEvent {
        OwnedEvent { fields: Fields { data: std::ptr::null(), ..*self.0.event }, payload: self.payload().to_vec() }
    }

    #[inline]
    fn fields(&self) -> &Fields {
        self.0.event
    }
}

/// An [`Event`] that owns its payload.
#[derive(Clone)]
pub struct OwnedEvent {
    fields: Fields,
    payload: Vec<u8>,
}

impl OwnedEvent {
    /// Empty unless it is a message.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Gives up the payload, without a copy.
    pub fn into_payload(self) -> Vec<u8> {
        self.payload
    }

    #[inline]
    fn fields(&self) -> &Fields {
        &self.fields
    }
}

macro_rules! accessors {
    ($event:ty) => {
        impl $event {
            /// What it reports.
            #[inline]
            pub fn kind(&self) -> EventKind {
                match self.fields().kind {
                    ACONN_EVENT_MESSAGE => EventKind::Message,
                    ACONN_EVENT_SESSION_JOINED => EventKind::SessionJoined,
                    ACONN_EVENT_SESSION_LEFT => EventKind::SessionLeft,
                    ACONN_EVENT_GAP => EventKind::Gap,
                    ACONN_EVENT_CAUGHT_UP => EventKind::CaughtUp,
                    ACONN_EVENT_REPLAY_ENDED => EventKind::ReplayEnded,
                    ACONN_EVENT_DISCONNECTED => EventKind::Disconnected,
                    ACONN_EVENT_RECONNECTED => EventKind::Reconnected,
                    ACONN_EVENT_FELL_BEHIND => EventKind::FellBehind,
                    ACONN_EVENT_MESSAGE_SKIPPED => EventKind::MessageSkipped,
                    ACONN_EVENT_ARCHIVE_CHANGED => EventKind::ArchiveChanged,
                    ACONN_EVENT_NEW_LEADER => EventKind::NewLeader,
                    kind => unreachable!("the core has no event {kind}"),
                }
            }

            /// Whether it is a message, and not a notice.
            #[inline]
            pub fn is_message(&self) -> bool {
                self.fields().kind == ACONN_EVENT_MESSAGE
            }

            /// Whether it says that messages are, or may be, missing.
            pub fn is_loss(&self) -> bool {
                self.fields().is_loss()
            }

            /// For a message, the value that was offered with it. Otherwise see its kind.
            #[inline]
            pub fn value(&self) -> i64 {
                self.fields().value
            }

            /// The position in its session just past the message.
            #[inline]
            pub fn position(&self) -> i64 {
                self.fields().position
            }

            /// Its publisher's session. Order holds only within a session.
            #[inline]
            pub fn session_id(&self) -> i32 {
                self.fields().session_id
            }

            /// Its stream, which matters to a source with `stream_ids`.
            #[inline]
            pub fn stream_id(&self) -> i32 {
                self.fields().stream_id
            }

            /// Its recording, if that and its [`position`](Self::position) are a place to resume from.
            pub fn recording_id(&self) -> Option<i64> {
                Some(self.fields().recording_id).filter(|&id| id >= 0)
            }

            /// Whether `binary_mode` is off and the payload is not UTF-8. It is delivered unaltered.
            pub fn is_invalid_utf8(&self) -> bool {
                self.has_flag(ACONN_FLAG_INVALID_UTF8)
            }

            /// Whether the message came from the Archive.
            pub fn is_replayed(&self) -> bool {
                self.has_flag(ACONN_FLAG_REPLAYED)
            }

            /// On `SessionLeft`: the end of its stream was not reached.
            pub fn is_unclean(&self) -> bool {
                self.has_flag(ACONN_FLAG_UNCLEAN)
            }

            fn has_flag(&self, flag: u32) -> bool {
                self.fields().flags & flag != 0
            }
        }

        impl fmt::Debug for $event {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                let mut fields = formatter.debug_struct("Event");
                fields
                    .field("kind", &self.kind())
                    .field("session_id", &self.session_id())
                    .field("position", &self.position());
                fields.field("value", &self.value()).field("length", &self.payload().len()).finish()
            }
        }
    };
}

accessors!(Event<'_>);
accessors!(OwnedEvent);
