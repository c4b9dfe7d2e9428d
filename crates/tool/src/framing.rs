//! How messages are told apart in a byte stream.

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const UTF16_MARKS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];
const PREFIX_BYTES: usize = 4;
/// Aeron's longest message.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub fn length_prefix(payload: &[u8]) -> [u8; PREFIX_BYTES] {
    (payload.len() as u32).to_be_bytes()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it is longer than initialBufferCapacity, which is {0} bytes. Raise --initial-buffer-capacity")]
    LongLine(usize),
    #[error(
        "its prefix gives {length} bytes, but initialBufferCapacity is {limit}. Raise --initial-buffer-capacity, or \
         check that each prefix is 4 bytes, big-endian"
    )]
    LongFrame { length: usize, limit: usize },
    #[error("it is longer than {MAX_MESSAGE_BYTES} bytes, which no Aeron message can be")]
    ImpossibleLine,
    #[error(
        "its prefix gives {0} bytes, but no Aeron message is longer than {MAX_MESSAGE_BYTES}. Check that each prefix \
         is 4 bytes, big-endian"
    )]
    ImpossibleFrame(usize),
    #[error("it is longer than {0} bytes, which is more than any message that this sink takes would need")]
    LongJsonLine(usize),
    #[error("the input is truncated: it ends {0} bytes into the frame")]
    Truncated(usize),
    #[error("the input is UTF-16: convert it to UTF-8")]
    Utf16,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Frame,
    Line,
    JsonLine,
}

/// Cuts input into messages, wherever its reads happen to end. It holds at most one message and one read.
pub struct Splitter {
    unit: Unit,
    limit: usize,
    buffer: Vec<u8>,
    start: usize,
    /// How much after `start` is known to hold no newline.
    searched: usize,
    is_first: bool,
    has_ended: bool,
}

impl Splitter {
    pub fn new(is_binary: bool, limit: usize) -> Self {
        Self::of(if is_binary { Unit::Frame } else { Unit::Line }, limit.min(MAX_MESSAGE_BYTES))
    }

    /// `limit` is of a line, which is longer than its message.
    pub fn of_json_lines(limit: usize) -> Self {
        Self::of(Unit::JsonLine, limit)
    }

    pub fn is_of_json_lines(&self) -> bool {
        self.unit == Unit::JsonLine
    }

    fn of(unit: Unit, limit: usize) -> Self {
        Self { unit, limit, buffer: Vec::new(), start: 0, searched: 0, is_first: true, has_ended: false }
    }

    /// Takes what a read gave. An empty read is the end of the input.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(bytes);
        self.has_ended = bytes.is_empty();
    }

    pub fn unit(&self) -> &'static str {
        if self.unit == Unit::Frame { "frame" } else { "line" }
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.buffer.len()
    }

    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Malformed> {
        if self.unit == Unit::Frame { self.next_frame() } else { self.next_line() }
    }

    fn next_frame(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let rest = &self.buffer[self.start..];
        if let Some((prefix, body)) = rest.split_first_chunk() {
            let length = u32::from_be_bytes(*prefix) as usize;
            if length > MAX_MESSAGE_BYTES {
                return Err(Malformed::ImpossibleFrame(length));
            }
            if length > self.limit {
                return Err(Malformed::LongFrame { length, limit: self.limit });
            }
            if let Some(payload) = body.get(..length) {
                self.start += PREFIX_BYTES + length;
                return Ok(Some(payload));
            }
        }
        if self.has_ended && !rest.is_empty() { Err(Malformed::Truncated(rest.len())) } else { Ok(None) }
    }

    fn next_line(&mut self) -> Result<Option<&[u8]>, Malformed> {
        let rest = &self.buffer[self.start..];
        let newline = rest[self.searched..].iter().position(|&byte| byte == b'\n').map(|at| self.searched + at);
        let mut line = &rest[..newline.unwrap_or(rest.len())];
        if self.is_first {
            if UTF16_MARKS.iter().any(|mark| line.starts_with(mark)) {
                return Err(Malformed::Utf16);
            }
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        let is_whole = newline.is_some() || (self.has_ended && !line.is_empty());
        line = line.strip_suffix(b"\r").unwrap_or(line);
        // An unfinished line may yet turn out to be a byte-order mark.
        if line.len() > self.limit && (is_whole || line.len() >= BYTE_ORDER_MARK.len()) {
            return Err(match self.unit {
                Unit::JsonLine => Malformed::LongJsonLine(self.limit),
                _ if self.limit < MAX_MESSAGE_BYTES => Malformed::LongLine(self.limit),
                _ => Malformed::ImpossibleLine,
            });
        }
        if !is_whole {
            self.searched = rest.len();
            return Ok(None);
        }
        self.start += newline.map_or(rest.len(), |at| at + 1);
        (self.searched, self.is_first) = (0, false);
        Ok(Some(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the result for reads of every length.
    #[track_caller]
    fn assert_splits(is_binary: bool, input: &[u8], expected: &[&[u8]], failure: Option<Malformed>) {
        for read_length in 1..=input.len() {
            let (mut splitter, mut messages) = (Splitter::new(is_binary, 3), Vec::new());
            let outcome = input.chunks(read_length).chain([&[][..]]).try_for_each(|read| {
                splitter.push(read);
                while let Some(message) = splitter.next_message()? {
                    messages.push(message.to_vec());
                }
                Ok(())
            });
            assert_eq!(messages, expected, "reads of {read_length}");
            assert_eq!(outcome.err(), failure, "reads of {read_length}");
        }
    }

    #[test]
    fn lines_lose_their_endings_and_the_first_its_mark() {
        let input = b"\xEF\xBB\xBFone\r\n\ntwo\na\rb\n\xEF\xBB\xBF\nend";
        assert_splits(false, input, &[b"one", b"", b"two", b"a\rb", BYTE_ORDER_MARK, b"end"], None);
        assert_splits(false, BYTE_ORDER_MARK, &[], None);
    }

    #[test]
    fn bad_lines_are_refused_after_the_good_ones() {
        assert_splits(false, b"one\nfour\ntwo\n", &[b"one"], Some(Malformed::LongLine(3)));
        assert_splits(false, b"\xFF\xFEa\0\n\0", &[], Some(Malformed::Utf16));
    }

    #[test]
    fn frames_are_whole_or_refused() {
        assert_splits(true, b"\0\0\0\x02\r\n\0\0\0\0", &[b"\r\n", b""], None);
        assert_splits(true, b"\0\0\0\x01a\0\0", &[b"a"], Some(Malformed::Truncated(2)));
        assert_splits(true, b"\0\0\0\x03ab", &[], Some(Malformed::Truncated(6)));
        assert_splits(true, b"\0\0\0\x04", &[], Some(Malformed::LongFrame { length: 4, limit: 3 }));
    }
}
