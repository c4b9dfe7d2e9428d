//! A token as text, which is a stored format: `aconn`, the version, a dot, and unpadded URL-safe base64. That holds the
//! stream id, the summary, the bookmarks, and an XXH3 checksum.

use super::{Bookmark, Content, Fingerprint, History, Summary, Token, Token1};
use crate::bytes::{Reader, Room, Writer};
use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::ids::{Position, RecordingId, SessionId, StreamId};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use xxhash_rust::xxh3::xxh3_64;

const NAME: &str = "aconn";
const PREFIX: &str = "aconn2.";

/// The most bookmarks that a token holds, finished ones included.
pub const MAX_BOOKMARKS: usize = 208;
/// No bookmark takes more, whatever its numbers.
const LONGEST_BOOKMARK: usize = 82;
const LONGEST_BODY: usize = (ACONN_CHECKPOINT_MAX - 1 - PREFIX.len()) / 4 * 3;
/// A buffer with this capacity never grows in `Token::write`.
pub const MAX_BODY_BYTES: usize = LONGEST_BODY + LONGEST_BOOKMARK + size_of::<u64>();

/// Why a text is no token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it is empty")]
    Empty,
    #[error("it is longer than any token")]
    TooLong,
    #[error("it does not begin with {PREFIX:?} or \"aconn1.\", as a token does")]
    NoToken,
    #[error("it is of version {0}, which needs a later release of this library")]
    Version(u32),
    #[error("it has been cut short or altered: its checksum does not match")]
    Damaged,
}

impl Bookmark {
    #[inline(always)]
    fn write(&self, out: &mut Writer<Room>, previous: &mut Rank) {
        let last_frame = self.last_frame.filter(|frame| frame.start < self.position);
        let value = self.producer.and(self.value);
        let live_value = self.producer.and(self.live_value).filter(|&live| Some(live) > value);
        out.flags([
            self.is_finished,
            last_frame.is_some(),
            self.producer.is_some(),
            value.is_some(),
            live_value.is_some(),
        ]);
        out.fixed::<8>(self.publication.0);
        self.rank.write(out, previous);
        out.recording_id(Some(self.recording_id));
        out.fixed::<4>(self.session_id.0 as u64);
        out.position(self.position);
        if let Some(frame) = last_frame {
            out.position(Position(self.position - frame.start));
            out.fixed::<8>(frame.hash);
        }
        if let Some(key) = self.producer {
            out.fixed::<4>(key.0.into());
        }
        if let Some(value) = value {
            out.signed(value);
        }
        if let Some(live_value) = live_value {
            out.signed(live_value.wrapping_sub(value.unwrap_or(0)));
        }
    }

    fn read(fields: &mut Reader, previous: &mut Rank) -> Option<Self> {
        let [is_finished, has_frame, has_producer, has_value, has_live_value] = fields.flags()?;
        let (publication, rank) = (PublicationId(fields.fixed::<8>()?), Rank::read(fields, previous)?);
        let recording_id = fields.recording_id()?.unwrap_or(RecordingId::NONE);
        let (session_id, position) = (SessionId(fields.fixed::<4>()? as i32), fields.position()?);
        let last_frame = fields.when(has_frame, |fields| {
            let distance = fields.position().filter(|&distance| distance > Position::ZERO && distance <= position)?;
            Some(Fingerprint { start: position - distance.0, hash: fields.fixed::<8>()? })
        })?;
        let producer = fields.when(has_producer, |fields| Some(ProducerKey(fields.fixed::<4>()? as u32)))?;
        let value = fields.when(has_producer && has_value, Reader::signed)?;
        let live_value = fields.when(has_live_value, Reader::signed)?.map(|lead| lead.wrapping_add(value.unwrap_or(0)));
        Some(Self {
            publication,
            rank,
            recording_id,
            producer,
            session_id,
            position,
            last_frame,
            value,
            live_value,
            is_finished,
        })
    }
}

impl Token {
    /// Returns the length, or None if it does not fit. It allocates nothing if `body` has room for `MAX_BODY_BYTES`.
    #[inline]
    pub fn write(
        stream_id: StreamId,
        summary: &Summary,
        bookmarks: impl Iterator<Item = Bookmark>,
        body: &mut Vec<u8>,
        text: &mut [u8],
    ) -> Option<usize> {
        body.resize(MAX_BODY_BYTES, 0);
        let (out, mut previous) = (&mut Writer(&mut Room { buffer: body, length: 0 }), Rank::default());
        out.fixed::<4>(stream_id.0 as u64);
        out.0.buffer[out.0.length..LONGEST_BODY].get_mut(..summary.len())?.copy_from_slice(&summary.0);
        out.0.length += summary.len();
        for bookmark in bookmarks {
            bookmark.write(out, &mut previous);
            if out.0.length > LONGEST_BODY {
                return None;
            }
        }
        out.fixed::<8>(xxh3_64(&out.0.buffer[..out.0.length]));
        let (prefix, rest) = text.split_at_mut_checked(PREFIX.len())?;
        let length = BASE64.encode_slice(&out.0.buffer[..out.0.length], rest).ok()?;
        prefix.copy_from_slice(PREFIX.as_bytes());
        Some(PREFIX.len() + length)
    }

    fn decode(version: u32, body: &str, text: &str) -> Option<Self> {
        let body = BASE64.decode(body).ok()?;
        let (body, checksum) = body.split_last_chunk()?;
        let mut fields = (xxh3_64(body) == u64::from_le_bytes(*checksum)).then_some(Reader(body))?;
        let stream_id = StreamId(fields.fixed::<4>()? as i32);
        if version == 1 {
            return Some(Self { stream_id, content: Content::Version1(Token1::read(&mut fields, text)?) });
        }
        let (history, mut bookmarks, mut previous) = (History::read(&mut fields)?, Vec::new(), Rank::default());
        while !fields.0.is_empty() {
            bookmarks.push(Bookmark::read(&mut fields, &mut previous).filter(|_| bookmarks.len() < MAX_BOOKMARKS)?);
        }
        Some(Self { stream_id, content: Content::Version2(history, bookmarks) })
    }
}

impl std::str::FromStr for Token {
    type Err = Flaw;

    fn from_str(text: &str) -> Result<Self, Flaw> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let parts = text.strip_prefix(NAME).and_then(|rest| rest.split_once('.'));
        match parts.and_then(|(version, body)| Some((version.parse().ok()?, body))) {
            _ if text.is_empty() => Err(Flaw::Empty),
            _ if text.len() >= ACONN_CHECKPOINT_MAX => Err(Flaw::TooLong),
            None | Some((0, _)) => Err(Flaw::NoToken),
            Some((version @ (1 | 2), body)) => Self::decode(version, body, text).ok_or(Flaw::Damaged),
            Some((version, _)) => Err(Flaw::Version(version)),
        }
    }
}

impl std::fmt::Display for Token {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (history, bookmarks) = match &self.content {
            Content::Version1(token) => return out.write_str(&token.text),
            Content::Version2(history, bookmarks) => (history, bookmarks.iter().copied()),
        };
        let mut text = vec![0; ACONN_CHECKPOINT_MAX];
        let length = Self::write(self.stream_id, &history.summary(), bookmarks, &mut Vec::new(), &mut text);
        out.write_str(&String::from_utf8_lossy(&text[..length.ok_or(std::fmt::Error)?]))
    }
}
