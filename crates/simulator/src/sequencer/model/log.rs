//! The entries of a cluster's log, and the frames that carry them or any other message.
//!
//! These layouts are written out here, so that a mistake in the library's codecs is not made twice.

use aconn_base::ids::{ClusterSessionId, LeadershipTermId, Position, StreamId, TermId};
use aconn_protocol::sequencer::APP_VERSION;
use aconn_protocol::wire::Encoder;
use aconn_shm::fixture::{MTU, TERM_LENGTH};
use aconn_shm::frame::{self, HEADER_LENGTH};
use std::rc::Rc;

/// Of every stream that a member sends.
pub const INITIAL_TERM_ID: TermId = TermId(7);
pub const SESSION_HEADER_LENGTH: usize = 32;
pub const NANOSECONDS: i32 = 2;

/// The index of a client's driver in the site.
pub type HostIndex = usize;

/// What a leader needs to know to reach a session.
#[derive(Clone, Copy)]
pub struct Client {
    pub host: HostIndex,
    pub stream_id: StreamId,
    pub correlation_id: i64,
}

pub enum Content {
    Message { session: ClusterSessionId, host: HostIndex, payload: Vec<u8> },
    Opened(ClusterSessionId, Client),
    Closed(ClusterSessionId),
    Snapshot,
    NewTerm { leader: usize },
}

pub struct Entry {
    pub start: Position,
    pub end: Position,
    pub term: LeadershipTermId,
    /// In epoch nanoseconds.
    pub time: i64,
    pub content: Content,
}

pub struct Frame {
    pub start: Position,
    pub bytes: Vec<u8>,
    pub term: LeadershipTermId,
    /// That which ends with this frame.
    pub entry: Option<Entry>,
}

/// Members share the frames that they have in common.
pub type Frames = Vec<Rc<Frame>>;

/// Where the first `count` frames end.
pub fn position_after(frames: &[Rc<Frame>], count: usize) -> Position {
    frames[..count].last().map_or(Position::ZERO, |frame| frame.start + frame.bytes.len() as i64)
}

/// Begins a message of the Cluster's schema.
pub fn header(template_id: u16, block_length: u16) -> Encoder {
    Encoder::default().short(block_length).short(template_id).short(111).short(14)
}

fn frame_at(position: Position, kind: u32, payload: &[u8]) -> Vec<u8> {
    let (term_count, offset) = (position.0 / TERM_LENGTH as i64, position.0 % TERM_LENGTH as i64);
    let header = Encoder::default().int((HEADER_LENGTH + payload.len()) as i32).int(kind as i32).int(offset as i32);
    let mut bytes = header.int(0).int(0).int(INITIAL_TERM_ID.0 + term_count as i32).long(0).0;
    bytes.extend(payload);
    bytes.resize(frame::aligned(bytes.len()), 0);
    bytes
}

/// The frames that a publication at `position` writes for a message: any padding, and then its fragments.
pub fn frames_of(mut position: Position, message: &[u8]) -> Vec<Vec<u8>> {
    let parts = Vec::from_iter(message.chunks(MTU - HEADER_LENGTH));
    let length: usize = parts.iter().map(|part| frame::aligned(HEADER_LENGTH + part.len())).sum();
    let (room, mut frames) = (TERM_LENGTH - position.0 as usize % TERM_LENGTH, Vec::new());
    if length > room {
        frames.push(frame_at(position, frame::PADDING, &vec![0; room - HEADER_LENGTH]));
        position += room as i64;
    }
    for (index, part) in parts.iter().enumerate() {
        let begins = if index == 0 { frame::BEGIN } else { 0 };
        let ends = if index + 1 == parts.len() { frame::END } else { 0 };
        frames.push(frame_at(position, frame::DATA | begins | ends, part));
        position += frame::aligned(HEADER_LENGTH + part.len()) as i64;
    }
    frames
}

pub fn append(frames: &mut Frames, term: LeadershipTermId, time: i64, content: Content) {
    let start = position_after(frames, frames.len());
    let message = match &content {
        Content::Message { session, payload, .. } => {
            [&header(1, 24).long(term.0).long(session.0).long(time).0[..], payload].concat()
        }
        Content::Opened(session, client) => {
            let block = header(21, 36).long(term.0).long(client.correlation_id).long(session.0).long(time);
            block.int(client.stream_id.0).text("aeron:udp").text("").0
        }
        Content::Closed(session) => header(22, 28).long(term.0).long(session.0).long(time).int(2).0,
        Content::Snapshot => header(23, 32).long(term.0).long(start.0).long(time).int(2).int(0).0,
        Content::NewTerm { leader } => {
            let block = header(24, 48).long(term.0).long(start.0).long(time).long(start.0);
            block.int(*leader as i32).int(0).int(NANOSECONDS).int(APP_VERSION).0
        }
    };
    let written = frames_of(start, &message);
    let end = start + written.iter().map(Vec::len).sum::<usize>() as i64;
    let mut entry = Some(Entry { start, end, term, time, content });
    for bytes in written {
        let start = position_after(frames, frames.len());
        let entry = entry.take_if(|_| start + bytes.len() as i64 == end);
        frames.push(Rc::new(Frame { start, bytes, term, entry }));
    }
}
