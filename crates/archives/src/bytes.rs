//! The fields of tokens and traces: little-endian numbers of a fixed width, and LEB128 numbers that are short if small.

use aconn_base::ids::{Position, RecordingId};

const FRAME_ALIGNMENT: i64 = 32;
/// No stored position, id or rank is as large as this, so sums of two cannot overflow.
pub(crate) const LIMIT: i64 = 1 << 62;

/// Where fields are written.
pub(crate) trait Bytes {
    fn put<const COUNT: usize>(&mut self, bytes: [u8; COUNT]);
}

impl Bytes for Vec<u8> {
    fn put<const COUNT: usize>(&mut self, bytes: [u8; COUNT]) {
        self.extend(bytes);
    }
}

/// A buffer that is known to have room. Its length stays in a register, where a vector's goes through memory for each field.
pub(crate) struct Room<'a> {
    pub buffer: &'a mut [u8],
    pub length: usize,
}

impl Bytes for Room<'_> {
    #[inline(always)]
    fn put<const COUNT: usize>(&mut self, bytes: [u8; COUNT]) {
        self.buffer[self.length..self.length + COUNT].copy_from_slice(&bytes);
        self.length += COUNT;
    }
}

pub(crate) struct Writer<'a, To = Vec<u8>>(pub &'a mut To);

impl<To: Bytes> Writer<'_, To> {
    #[inline(always)]
    pub fn fixed<const WIDTH: usize>(&mut self, number: u64) {
        self.0.put::<WIDTH>(std::array::from_fn(|index| number.to_le_bytes()[index]));
    }

    #[inline(always)]
    pub fn unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.put([number as u8 | 0x80]);
            number >>= 7;
        }
        self.0.put([number as u8]);
    }

    #[inline(always)]
    pub fn signed(&mut self, number: i64) {
        self.unsigned((number << 1 ^ number >> 63) as u64);
    }

    #[inline(always)]
    pub fn position(&mut self, position: Position) {
        self.unsigned((position.0.clamp(0, LIMIT - 1) / FRAME_ALIGNMENT) as u64);
    }

    #[inline(always)]
    pub fn recording_id(&mut self, id: Option<RecordingId>) {
        self.unsigned(id.map_or(0, |id| id.0.clamp(-1, LIMIT - 2) + 1) as u64);
    }

    /// The first is the lowest bit.
    #[inline(always)]
    pub fn flags<const COUNT: usize>(&mut self, flags: [bool; COUNT]) {
        self.0.put([flags.iter().rev().fold(0, |byte, &flag| byte << 1 | u8::from(flag))]);
    }
}

/// Each field is None if the bytes end before it does, or it is out of range.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn fixed<const WIDTH: usize>(&mut self) -> Option<u64> {
        Some(self.0.split_off(..WIDTH)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        Some(self.0.split_off(..length)?.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn below(&mut self, limit: i64) -> Option<i64> {
        i64::try_from(self.unsigned()?).ok().filter(|&number| number < limit)
    }

    pub fn position(&mut self) -> Option<Position> {
        Some(Position(self.below(LIMIT / FRAME_ALIGNMENT)? * FRAME_ALIGNMENT))
    }

    pub fn recording_id(&mut self) -> Option<Option<RecordingId>> {
        self.below(LIMIT).map(|number| (number > 0).then_some(RecordingId(number - 1)))
    }

    pub fn flags<const COUNT: usize>(&mut self) -> Option<[bool; COUNT]> {
        let byte = self.fixed::<1>().filter(|byte| byte >> COUNT == 0)?;
        Some(std::array::from_fn(|bit| byte >> bit & 1 == 1))
    }

    pub fn when<T>(&mut self, is_there: bool, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if is_there { read(self).map(Some) } else { Some(None) }
    }

    /// A count of at most `most`, and then that many.
    pub fn list<T>(&mut self, most: usize, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.below(most as i64 + 1)?).map(|_| read(self)).collect()
    }
}
