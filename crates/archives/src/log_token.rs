//! The token of a source that reads a Cluster's log. Every member has the same entries at the same positions, so it
//! holds on any of them.
//!
//! As text it is a stored format: `aconnlog`, the version, a dot, and unpadded URL-safe base64. That holds the place, the
//! streams, and an XXH3 checksum. A sequencer's table of producers is not in it: a source gets that from the last snapshot
//! before the place, so a token is as short for thousands of producers as for one.

use aconn_base::config::MAX_STREAM_IDS;
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::ids::{EpochNanos, Position, StreamId};
use aconn_protocol::cluster_log::TimeUnit;
use aconn_protocol::wire::Decoder;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use xxhash_rust::xxh3::xxh3_64;

const NAME: &str = "aconnlog";
const PREFIX: &str = "aconnlog1.";
/// A unit is stored as its index here.
const UNITS: [Option<TimeUnit>; 4] = [None, Some(TimeUnit::Millis), Some(TimeUnit::Micros), Some(TimeUnit::Nanos)];
/// The position, the anchor's three numbers, and the unit.
const PLACE_BYTES: usize = 4 * size_of::<i64>() + size_of::<i32>();
const LONGEST_BODY: usize = PLACE_BYTES + MAX_STREAM_IDS * size_of::<StreamId>() + size_of::<u64>();
/// So much of an entry holds its term, its session and its timestamp, and a little of its payload.
const HASHED_BYTES: usize = 64;

const _: () = assert!(PREFIX.len() + LONGEST_BODY.div_ceil(3) * 4 < ACONN_CHECKPOINT_MAX);

/// The last entry that was read. Nothing names a cluster, so only this tells its log from that of a rebuilt one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub start: Position,
    pub hash: u64,
    pub time: EpochNanos,
}

impl Anchor {
    /// The hash of the entry whose first frame has this payload.
    #[inline]
    pub fn hash_of(first_fragment: &[u8]) -> u64 {
        xxh3_64(&first_fragment[..first_fragment.len().min(HASHED_BYTES)])
    }
}

/// How far a log has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// All that ends at or before this is done with. Within a sequencer's batch it lies inside the anchor's entry.
    pub position: Position,
    /// None where reading began.
    pub anchor: Option<Anchor>,
    /// As the last leader that was read of named it.
    pub unit: Option<TimeUnit>,
}

impl Place {
    /// Where a replay begins that goes on from here: a frame's start, from which the anchor can be checked.
    #[inline]
    pub fn replay_start(&self) -> Position {
        self.anchor.map_or(self.position, |anchor| anchor.start)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogToken {
    pub place: Place,
    /// The streams of a sequencer that were read. Empty for `clusterLog`.
    pub stream_ids: Vec<StreamId>,
}

/// Why a text is no token of a log.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LogFlaw {
    #[error("it does not begin with {PREFIX:?}, as the token of a source with sequencer or clusterLog does")]
    NoToken,
    #[error("it is of version {0}, which needs a later release of this library")]
    Version(u32),
    #[error("it has been cut short or altered: its checksum does not match")]
    Damaged,
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

impl LogToken {
    /// Whether `text` is meant as one, sound or not.
    pub fn is_one(text: &str) -> bool {
        trimmed(text).starts_with(NAME)
    }

    /// A source that resumes from it needs the log from here on. With `sequencer` it also needs the newest snapshot at
    /// or before this position, and the log from that.
    pub fn needs_from(&self) -> Position {
        self.place.replay_start()
    }

    /// Refuses a source that would miss messages, since it reads other streams than this token has.
    pub fn check_covers(&self, stream_ids: &[StreamId]) -> Result<(), String> {
        let unread = stream_ids.iter().find(|id| !self.stream_ids.contains(id));
        match (self.stream_ids.is_empty(), stream_ids.is_empty(), unread) {
            (true, false, _) => Err("it is of a source with clusterLog, and this one has sequencer".to_owned()),
            (false, true, _) => Err("it is of a source with sequencer, and this one has clusterLog".to_owned()),
            (_, _, Some(id)) => Err(format!(
                "its source did not read stream {id}, whose earlier messages would be missed. To add a stream, start \
                 with from and no checkpoint"
            )),
            _ => Ok(()),
        }
    }

    /// Returns the length, or None if it does not fit. It allocates nothing.
    pub fn write(place: &Place, stream_ids: &[StreamId], text: &mut [u8]) -> Option<usize> {
        let anchor = place.anchor.unwrap_or(Anchor { start: Position(-1), hash: 0, time: EpochNanos(0) });
        let unit = UNITS.iter().position(|&unit| unit == place.unit)? as i32;
        let longs = [place.position.0, anchor.start.0, anchor.hash as i64, anchor.time.0].map(i64::to_le_bytes);
        let ints = [unit].into_iter().chain(stream_ids.iter().map(|id| id.0)).flat_map(i32::to_le_bytes);
        let (mut body, mut length) = ([0; LONGEST_BODY], 0);
        for byte in longs.into_iter().flatten().chain(ints) {
            *body.get_mut(length)? = byte;
            length += 1;
        }
        let checksum = xxh3_64(&body[..length]).to_le_bytes();
        let body = body.get_mut(..length + checksum.len())?;
        body[length..].copy_from_slice(&checksum);
        let (prefix, rest) = text.split_at_mut_checked(PREFIX.len())?;
        let length = BASE64.encode_slice(body, rest).ok()?;
        prefix.copy_from_slice(PREFIX.as_bytes());
        Some(PREFIX.len() + length)
    }

    fn decode(body: &str) -> Option<Self> {
        let body = BASE64.decode(body).ok().filter(|body| body.len() <= LONGEST_BODY)?;
        let (body, checksum) = body.split_last_chunk()?;
        let mut fields = (xxh3_64(body) == u64::from_le_bytes(*checksum)).then_some(Decoder(body))?;
        let (position, start) = (Position(fields.long()?), Position(fields.long()?));
        let anchor = Anchor { start, hash: fields.long()? as u64, time: EpochNanos(fields.long()?) };
        let unit = *UNITS.get(usize::try_from(fields.int()?).ok()?)?;
        let place = Place { position, anchor: (start >= Position::ZERO).then_some(anchor), unit };
        let stream_ids = Vec::from_iter(std::iter::from_fn(|| fields.int().map(StreamId)));
        let is_sound = (Position::ZERO..=position).contains(&place.replay_start()) && place.replay_start().is_aligned();
        is_sound.then_some(Self { place, stream_ids })
    }
}

impl std::str::FromStr for LogToken {
    type Err = LogFlaw;

    fn from_str(text: &str) -> Result<Self, LogFlaw> {
        let parts = trimmed(text).strip_prefix(NAME).and_then(|rest| rest.split_once('.'));
        match parts.and_then(|(version, body)| Some((version.parse().ok()?, body))) {
            None | Some((0, _)) => Err(LogFlaw::NoToken),
            Some((1, body)) => Self::decode(body).ok_or(LogFlaw::Damaged),
            Some((version, _)) => Err(LogFlaw::Version(version)),
        }
    }
}

impl std::fmt::Display for LogToken {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut text = vec![0; ACONN_CHECKPOINT_MAX];
        let length = Self::write(&self.place, &self.stream_ids, &mut text).ok_or(std::fmt::Error)?;
        out.write_str(&String::from_utf8_lossy(&text[..length]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(stream_ids: impl IntoIterator<Item = i32>) -> LogToken {
        let anchor =
            Some(Anchor { start: Position(4096), hash: u64::MAX, time: EpochNanos(1_772_460_120_250_000_000) });
        let place = Place { position: Position(4200), anchor, unit: Some(TimeUnit::Nanos) };
        LogToken { place, stream_ids: stream_ids.into_iter().map(StreamId).collect() }
    }

    #[test]
    fn a_token_is_read_as_it_was_written_and_as_an_editor_saves_it() {
        let fresh = LogToken { place: Place::default(), stream_ids: Vec::new() };
        for token in [fresh, token([7]), token(1..=MAX_STREAM_IDS as i32)] {
            assert_eq!(format!("\u{feff}{token}\r\n").parse(), Ok(token));
        }
    }

    #[test]
    fn any_damage_is_refused() {
        let text = token([7, 8]).to_string();
        for index in PREFIX.len()..text.len() {
            let other = if &text[index..=index] == "A" { "Q" } else { "A" };
            assert_eq!([&text[..index], other, &text[index + 1..]].concat().parse::<LogToken>(), Err(LogFlaw::Damaged));
            assert_eq!(text[..index].parse::<LogToken>(), Err(LogFlaw::Damaged));
        }
        assert_eq!(text.replacen('1', "2", 1).parse::<LogToken>(), Err(LogFlaw::Version(2)));
        assert_eq!("aconn2.AAAA".parse::<LogToken>(), Err(LogFlaw::NoToken));
    }

    #[test]
    fn a_token_serves_for_fewer_streams_and_never_for_more() {
        assert_eq!(token([7, 8]).check_covers(&[StreamId(8)]), Ok(()));
        assert!(token([7]).check_covers(&[StreamId(7), StreamId(8)]).unwrap_err().contains("stream 8"));
        assert!(token([7]).check_covers(&[]).is_err() && token([]).check_covers(&[StreamId(7)]).is_err());
    }
}
