//! A token as text. It is a stored format, laid out in `docs/archive.md`.

use super::{Bookmark, Fingerprint, Token, Watermark};
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId, TermId};
use aconn_protocol::wire::Decoder;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use xxhash_rust::xxh3::xxh3_64;

const NAME: &str = "aconn";
const PREFIX: &str = "aconn1.";
const HEADER_BYTES: usize = 28;
const BOOKMARK_BYTES: usize = 56;
const CHECKSUM_BYTES: usize = 8;
const NONE: i64 = i64::MIN;

pub const MAX_BOOKMARKS: usize = 208;
pub const MAX_BODY_BYTES: usize = HEADER_BYTES + MAX_BOOKMARKS * BOOKMARK_BYTES + CHECKSUM_BYTES;
const _: () = assert!(PREFIX.len() + MAX_BODY_BYTES.div_ceil(3) * 4 < ACONN_CHECKPOINT_MAX);

/// Why a text is no token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it is empty")]
    Empty,
    #[error("it is longer than any token")]
    TooLong,
    #[error("it does not begin with {PREFIX:?}, as a token does")]
    NoToken,
    #[error("it is of version {0}, which needs a later release of this library")]
    Version(u32),
    #[error("it has been cut short or altered: its checksum does not match")]
    Damaged,
}

impl Token {
    /// Returns the length, or None if it does not fit. `body` must have room for `MAX_BODY_BYTES`.
    pub(in crate::source) fn write(
        stream_id: StreamId,
        watermark: Option<Watermark>,
        bookmarks: impl Iterator<Item = Bookmark>,
        body: &mut Vec<u8>,
        text: &mut [u8],
    ) -> Option<usize> {
        body.clear();
        let marks = watermark.map_or([NONE; 3], |it| [it.start_time.0, it.highest_id.0, it.list_from.0]);
        body.extend_from_slice(&stream_id.0.to_le_bytes());
        body.extend_from_slice(marks.map(i64::to_le_bytes).as_flattened());
        for it in bookmarks {
            let (distance, hash) = it.last_frame.map_or((0, 0), |frame| (it.position - frame.start, frame.hash));
            let ints = [it.initial_term_id.0, it.term_length, it.session_id.0, i32::try_from(distance).unwrap_or(0)];
            let finished = it.finished.map_or(NONE, i64::from);
            let longs = [it.start_time.0, it.recording_id.0, it.position.0, finished, hash as i64];
            body.extend_from_slice(ints.map(i32::to_le_bytes).as_flattened());
            body.extend_from_slice(longs.map(i64::to_le_bytes).as_flattened());
        }
        body.extend_from_slice(&xxh3_64(body).to_le_bytes());
        let (prefix, rest) = text.split_at_mut_checked(PREFIX.len())?;
        let length = BASE64.encode_slice(&*body, rest).ok()?;
        prefix.copy_from_slice(PREFIX.as_bytes());
        Some(PREFIX.len() + length)
    }

    fn decode(body: &[u8]) -> Option<Self> {
        let (body, checksum) = body.split_last_chunk()?;
        let mut fields = (xxh3_64(body) == u64::from_le_bytes(*checksum)).then_some(Decoder(body))?;
        let is_sane = |number: i64| (0..1 << 62).contains(&number);
        let (stream_id, start_time, highest_id, list_from) =
            (StreamId(fields.int()?), fields.long()?, fields.long()?, fields.long()?);
        let watermark = (start_time != NONE).then_some(Watermark {
            start_time: EpochMillis(start_time),
            highest_id: RecordingId(highest_id),
            list_from: RecordingId(list_from),
        });
        if watermark.is_some() && ![start_time, highest_id.checked_add(1)?, list_from].into_iter().all(is_sane) {
            return None;
        }
        let mut bookmarks = Vec::new();
        while !fields.0.is_empty() {
            let (initial_term_id, term_length, session_id, distance) =
                (fields.int()?, fields.int()?, fields.int()?, fields.int()?);
            let (start_time, recording_id, position) = (fields.long()?, fields.long()?, fields.long()?);
            let (finished, hash, distance) =
                (Some(fields.long()?).filter(|&time| time != NONE), fields.long()? as u64, i64::from(distance));
            let is_placed = (position | distance) % 32 == 0 && (0..=position).contains(&distance);
            if !is_placed
                || ![start_time, recording_id, position].into_iter().all(is_sane)
                || bookmarks.len() == MAX_BOOKMARKS
            {
                return None;
            }
            let last_frame = (distance > 0).then_some(Fingerprint { start: Position(position - distance), hash });
            bookmarks.push(Bookmark {
                initial_term_id: TermId(initial_term_id),
                term_length,
                start_time: EpochMillis(start_time),
                recording_id: RecordingId(recording_id),
                session_id: SessionId(session_id),
                position: Position(position),
                last_frame,
                finished: finished.map(EpochMillis),
            });
        }
        Some(Self { stream_id, watermark, bookmarks })
    }
}

impl std::str::FromStr for Token {
    type Err = Flaw;

    fn from_str(text: &str) -> Result<Self, Flaw> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let version = || text.strip_prefix(NAME)?.split_once('.')?.0.parse().ok().filter(|&version| version > 1);
        match text.strip_prefix(PREFIX) {
            _ if text.is_empty() => Err(Flaw::Empty),
            _ if text.len() >= ACONN_CHECKPOINT_MAX => Err(Flaw::TooLong),
            Some(body) => BASE64.decode(body).ok().and_then(|body| Self::decode(&body)).ok_or(Flaw::Damaged),
            None => Err(version().map_or(Flaw::NoToken, Flaw::Version)),
        }
    }
}

impl std::fmt::Display for Token {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut text = vec![0; ACONN_CHECKPOINT_MAX];
        let length =
            Self::write(self.stream_id, self.watermark, self.bookmarks.iter().copied(), &mut Vec::new(), &mut text);
        out.write_str(&String::from_utf8_lossy(&text[..length.ok_or(std::fmt::Error)?]))
    }
}
