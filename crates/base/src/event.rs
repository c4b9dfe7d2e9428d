//! What a source delivers, and what a sink takes in a batch.

use crate::ids::RecordingId;

/// A whole message.
pub const ACONN_EVENT_MESSAGE: u32 = 0;
/// A session appeared. In LIVE mode, `position` is where reading begins.
pub const ACONN_EVENT_SESSION_JOINED: u32 = 1;
/// A session is gone. In LIVE mode, `position` is where reading stopped.
pub const ACONN_EVENT_SESSION_LEFT: u32 = 2;
/// Messages of a session were missed. `value` is the stream bytes missed, or -1 if unknown. In LIVE mode, `position`
/// is where reading resumes.
pub const ACONN_EVENT_GAP: u32 = 3;
/// A CATCH_UP source has delivered all that was recorded, and is live.
pub const ACONN_EVENT_CAUGHT_UP: u32 = 4;
/// An ARCHIVE source has delivered everything. No event follows.
pub const ACONN_EVENT_REPLAY_ENDED: u32 = 5;
/// The media driver or the Archive was lost.
pub const ACONN_EVENT_DISCONNECTED: u32 = 6;
/// The source is connected again.
pub const ACONN_EVENT_RECONNECTED: u32 = 7;
/// A CATCH_UP source lagged, and left the live stream for the Archive.
pub const ACONN_EVENT_FELL_BEHIND: u32 = 8;
/// A message was longer than `maxMessageBytes`, or there was no memory for it. `value` is its length, and `position` is
/// just past it.
pub const ACONN_EVENT_MESSAGE_SKIPPED: u32 = 9;
/// A session is now read from another of `archives`. `value` is that one's index in the list. With `sequencer` or
/// `clusterLog`, the log is now read from the member whose id is `value`. Since ABI 1.1.
pub const ACONN_EVENT_ARCHIVE_CHANGED: u32 = 10;
/// A Cluster session has a new leader, whose member id is `value`. A GAP of -1 follows. Since ABI 1.1.
pub const ACONN_EVENT_NEW_LEADER: u32 = 11;

/// The message came from the Archive.
pub const ACONN_FLAG_REPLAYED: u32 = 1;
/// `binaryMode` is off and the payload is not UTF-8. It is delivered unaltered.
pub const ACONN_FLAG_INVALID_UTF8: u32 = 2;
/// On SESSION_LEFT: the end of the stream was not reached, so messages may be missing.
pub const ACONN_FLAG_UNCLEAN: u32 = 4;
/// On DISCONNECTED or SESSION_LEFT: the driver stopped protecting a batch while it was lent, so its payloads may have
/// changed.
pub const ACONN_FLAG_BATCH_SUSPECT: u32 = 8;

/// Room for any checkpoint token, with its terminator.
pub const ACONN_CHECKPOINT_MAX: usize = 16384;

/// One message, or a notice in order with the messages. 64 bytes, for ever.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Event {
    /// Lent until the next poll, wait or close. NULL unless a message.
    pub data: *const u8,
    /// The payload's length in bytes.
    pub length: u32,
    /// ACONN_EVENT_*. Skip kinds that you do not know.
    pub kind: u32,
    /// Just past this message. In the Archive modes, other events carry the last checkpoint.
    pub position: i64,
    /// -1 if none, as with `publishers: MANY` or `archives`. Otherwise (recording_id, position) is a checkpoint.
    pub recording_id: i64,
    /// For a message, its frame's reserved value. Otherwise see the kind.
    pub value: i64,
    /// Signed. Order holds within a session only.
    pub session_id: i32,
    pub stream_id: i32,
    /// ACONN_FLAG_*.
    pub flags: u32,
    /// Zero.
    pub reserved: [u32; 3],
}

#[allow(unsafe_code)]
// SAFETY: an event is a plain value. Reading through its pointer takes `unsafe`, and a reason of its own.
unsafe impl Send for Event {}
#[allow(unsafe_code)]
// SAFETY: sharing an event gives only its pointer's value, as sending one does.
unsafe impl Sync for Event {}

const KIND_NAMES: [&str; 12] = [
    "MESSAGE",
    "SESSION_JOINED",
    "SESSION_LEFT",
    "GAP",
    "CAUGHT_UP",
    "REPLAY_ENDED",
    "DISCONNECTED",
    "RECONNECTED",
    "FELL_BEHIND",
    "MESSAGE_SKIPPED",
    "ARCHIVE_CHANGED",
    "NEW_LEADER",
];

impl Event {
    /// The name of the event's kind, as in its constant but without `ACONN_EVENT_`.
    pub fn kind_name(&self) -> &'static str {
        KIND_NAMES.get(self.kind as usize).unwrap_or(&"UNKNOWN")
    }

    /// The kind that `kind_name` gives this name, in any letter case.
    pub fn kind_named(name: &str) -> Option<u32> {
        KIND_NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|kind| kind as u32)
    }

    /// Whether this event says that messages are, or may be, missing or spoilt.
    #[inline]
    pub fn is_loss(&self) -> bool {
        matches!(self.kind, ACONN_EVENT_GAP | ACONN_EVENT_MESSAGE_SKIPPED)
            || self.flags & (ACONN_FLAG_UNCLEAN | ACONN_FLAG_BATCH_SUSPECT) != 0
    }
}

impl Default for Event {
    fn default() -> Self {
        Self {
            data: std::ptr::null(),
            length: 0,
            kind: ACONN_EVENT_MESSAGE,
            position: 0,
            recording_id: RecordingId::NONE.0,
            value: 0,
            session_id: 0,
            stream_id: 0,
            flags: 0,
            reserved: [0; 3],
        }
    }
}

/// One message of a batch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Buffer {
    /// May be NULL if `length` is 0.
    pub data: *const u8,
    pub length: usize,
    /// Goes in the frames' reserved value. The other offers write 0.
    pub value: i64,
}
