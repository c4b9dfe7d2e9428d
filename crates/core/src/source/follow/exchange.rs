//! What passes between the follower, which decides, and the layer that talks to the driver and the Archives.

use super::notice::Notice;
use super::progress::{Value, Via};
use crate::source::session::Reading;
use crate::source::token::Slot;
use aconn_archives::PublicationId;
use aconn_archives::token::{Bookmark, Fingerprint};
use aconn_archives::watched::Positions;
use aconn_base::ids::{Position, RecordingId, SessionId, TermId};
use aconn_base::report::Topic;
use aconn_protocol::archive::{
    Answers, Findings, LiveSample, Publisher, Questions, ReplayFault, Search, Supplier, ValueFlaw,
};
use aconn_protocol::{Fault, Recording};

/// An Archive's place in `archives`, as the model counts them. The one of `archive` is 0.
pub(super) type ArchiveIndex = usize;

/// Something that has happened, or has been seen.
#[expect(clippy::large_enum_variant, reason = "an event is never stored, and most are samples")]
pub(super) enum Event {
    /// The session that `Action::Connect` asked for is open.
    Opened(ArchiveIndex),
    /// The session has ended, or never opened.
    Lost(ArchiveIndex, Fault),
    Answered(ArchiveIndex, Answers),
    /// The Archive may have begun a recording of the stream, or extended this one.
    News(ArchiveIndex, Option<RecordingId>),
    Publisher(PublicationId, Publisher),
    /// Every lane is sampled before each `Follower::advance`.
    Sampled(Slot, Sample),
    /// Whether so many notices wait for the host that no more work should be begun.
    BackedUp(bool),
}

/// Something that the follower wants done. Actions are done in order.
pub(super) enum Action {
    Connect(ArchiveIndex),
    Ask(ArchiveIndex, Questions),
    /// Look for the publisher of this recording on the driver, and report on it until it ends.
    WatchPublisher(PublicationId, Recording),
    ForgetPublisher(PublicationId),
    Lane(Slot, LaneAction),
    Tell(Notice),
    Warn(Topic, String),
    Inform(String),
    CountReconnect,
}

pub(super) enum LaneAction {
    /// Give the host a lane.
    Begin {
        bookmark: Bookmark,
        may_start_mid_message: bool,
    },
    /// Have the host go on from another position. It is not reading the lane.
    Skip {
        position: Position,
        session_id: SessionId,
        is_among_repeats: bool,
    },
    /// Have the host stop reading.
    Detach,
    /// The host may put this value of its producer in a token.
    Confirm(Value),
    /// With no `end`, the replay follows the recording.
    Replay {
        from: Supplier,
        position: Position,
        end: Option<Position>,
    },
    /// Have the next sample say whether the Archive has a replay to spare.
    CheckContention,
    Seek(Search),
    /// Try the step again at which a search failed.
    RetrySeek,
    /// Drop the replay or the search.
    Stop,
    Subscribe(SessionId, TermId),
    Unsubscribe,
    /// Have the host read the replay or the live stream, as far as `limit`.
    Attach {
        via: Via,
        limit: Position,
        is_caught_up: bool,
    },
    SetLimit(Position),
    /// Let the host read the live stream as far as this recording's counter says, if that is on this driver.
    FollowCounter(Supplier),
}

/// A lane's host, replay, search and live stream at one moment.
#[derive(Clone)]
pub(super) struct Sample {
    /// The host has taken every notice that stops it reading, and did so before `positions` were read.
    pub is_detached: bool,
    pub positions: Positions,
    /// The start of the last frame that the host has a fingerprint of. Until there is one, where the lane began.
    pub last_frame: Position,
    /// For a producer, the last that the host has read since the lane began or skipped.
    pub value: Option<Value>,
    /// How the host gets on with the image that it was last given.
    pub reading: Reading,
    /// That image has a frame for the host to read.
    pub has_frame: bool,
    /// The host sees for itself how far that image has been recorded.
    pub follows_counter: bool,
    pub replay: ReplaySample,
    /// What the search has come to, once.
    pub found: Option<Result<Findings, (Supplier, ReplayFault)>>,
    /// The host has come to a message whose value it cannot go by.
    pub flaw: Option<ValueFlaw>,
    pub live: LiveSample,
}

impl Sample {
    /// Of a lane that has nothing open.
    pub fn at(position: Position) -> Self {
        Self {
            is_detached: true,
            positions: Positions { reached: position, boundary: position },
            last_frame: position,
            value: None,
            reading: Reading::Going,
            has_frame: false,
            follows_counter: false,
            replay: ReplaySample::default(),
            found: None,
            flaw: None,
            live: LiveSample::Awaited,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct ReplaySample {
    /// It is given once.
    pub fault: Option<ReplayFault>,
    /// From when it has arrived until the host is given the replay.
    pub first_frame: Option<FirstFrame>,
    pub end_of_stream: Option<Position>,
    /// The driver has taken its image back.
    pub is_closed: bool,
    /// The Archive is still running it, and has lately had none to spare.
    pub is_in_the_way: bool,
}

#[derive(Clone, Copy)]
pub(super) struct FirstFrame {
    pub is_mid_message: bool,
    /// None for padding.
    pub fingerprint: Option<Fingerprint>,
    pub value: i64,
}
