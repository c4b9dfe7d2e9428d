//! The value of each message in a run of frames, and what can be wrong with those values.

use aconn_base::ids::Position;
use aconn_shm::Frame;

const VALUE_BYTES: usize = size_of::<i64>();

/// The little-endian number at `offset`. None if the payload ends before that does.
#[inline(always)]
pub fn value_at(payload: &[u8], offset: usize) -> Option<i64> {
    payload.get(offset..)?.first_chunk().copied().map(i64::from_le_bytes)
}

/// Why messages cannot be selected or ordered by value. Each position is where a frame of the message ends.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ValueFlaw {
    #[error("its value falls from {from} to {to} at position {position}")]
    Falls { position: Position, from: i64, to: i64 },
    #[error("its message at position {position} has {length} bytes, so has no 64-bit number at valueOffset")]
    TooShort { position: Position, length: usize },
}

/// What is known of a message's value after one of its frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Valued {
    Known(i64),
    /// It lies in a later fragment.
    Pending,
    /// The message's first frame was not seen.
    Orphan,
    Flawed(ValueFlaw),
}

#[derive(Clone, Copy, Debug)]
enum State {
    Between,
    /// `length` bytes of the payload have gone by, and `bytes` has what those held of the value.
    Gathering {
        length: usize,
        bytes: [u8; VALUE_BYTES],
    },
    Known(i64),
}

/// Follows frames, and finds each message's value: the reserved value of its first frame, or a number in its payload.
#[derive(Clone, Copy, Debug)]
pub struct ValueReader {
    offset: Option<usize>,
    state: State,
}

impl ValueReader {
    pub fn new(offset: Option<usize>) -> Self {
        Self { offset, state: State::Between }
    }

    /// For a frame that is a whole message. None if that is too short.
    #[inline(always)]
    pub fn of_whole(&self, frame: &Frame) -> Option<i64> {
        self.offset.map_or(Some(frame.reserved_value()), |offset| value_at(frame.payload, offset))
    }

    /// Takes the next frame that is not padding.
    pub fn take(&mut self, frame: &Frame) -> Valued {
        if frame.begins() {
            let unknown = State::Gathering { length: 0, bytes: [0; VALUE_BYTES] };
            self.state = self.of_whole(frame).map_or(unknown, State::Known);
        }
        if let (State::Gathering { length, bytes }, Some(offset)) = (self.state, self.offset) {
            self.state = gather(offset, length, bytes, frame.payload);
        }
        let valued = match self.state {
            State::Between => Valued::Orphan,
            State::Gathering { length, .. } if frame.ends() => {
                Valued::Flawed(ValueFlaw::TooShort { position: frame.end, length })
            }
            State::Gathering { .. } => Valued::Pending,
            State::Known(value) => Valued::Known(value),
        };
        if frame.ends() {
            self.state = State::Between;
        }
        valued
    }

    /// Whether a message has begun, and its value is yet to come.
    pub fn is_pending(&self) -> bool {
        matches!(self.state, State::Gathering { .. })
    }
}

/// Adds a `fragment` that follows `length` bytes of a payload.
fn gather(offset: usize, length: usize, mut bytes: [u8; VALUE_BYTES], fragment: &[u8]) -> State {
    let (unfilled, skipped) = (length.saturating_sub(offset), offset.saturating_sub(length));
    bytes[unfilled..].iter_mut().zip(fragment.iter().skip(skipped)).for_each(|(byte, given)| *byte = *given);
    match length + fragment.len() {
        length if length >= offset + VALUE_BYTES => State::Known(i64::from_le_bytes(bytes)),
        length => State::Gathering { length, bytes },
    }
}

/// The values that searches have come across.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seen {
    pub count: u64,
    pub lowest: i64,
    pub highest: i64,
}

impl Default for Seen {
    fn default() -> Self {
        Self { count: 0, lowest: i64::MAX, highest: i64::MIN }
    }
}

impl Seen {
    pub fn add(&mut self, value: i64) {
        self.join(Self { count: 1, lowest: value, highest: value });
    }

    pub fn join(&mut self, other: Self) {
        self.count += other.count;
        (self.lowest, self.highest) = (self.lowest.min(other.lowest), self.highest.max(other.highest));
    }

    /// Whether there are some, and each is 0, as it is for a message that was given no value.
    pub fn are_absent(&self) -> bool {
        (self.lowest, self.highest) == (0, 0)
    }

    /// Whether there are some, and each is the size of a time from 2001 to 2100, in nanoseconds since the epoch.
    pub fn look_like_times(&self) -> bool {
        self.count > 0 && self.lowest >= 1_000_000_000_000_000_000 && self.highest < 4_102_444_800_000_000_000
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_however_its_payload_is_cut() {
        let payload = Vec::from_iter(1..=40u8);
        for (offset, size) in (0..=33).flat_map(|offset| (1..=40).map(move |size| (offset, size))) {
            let found = payload.chunks(size).fold(State::Gathering { length: 0, bytes: [0; 8] }, |state, fragment| {
                if let State::Gathering { length, bytes } = state {
                    gather(offset, length, bytes, fragment)
                } else {
                    state
                }
            });
            let found = if let State::Known(value) = found { Some(value) } else { None };
            assert_eq!(found, value_at(&payload, offset), "at {offset}, in fragments of {size}");
        }
    }
}
