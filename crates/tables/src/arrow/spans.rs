//! A column whose values vary in length: text, bytes or lists.

use crate::charset::Charset;
use arrow_array::{ArrayRef, LargeBinaryArray, LargeListArray, LargeStringArray};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use std::mem::take;
use std::sync::Arc;

/// In each `push`, None is a null. Each `take` leaves it empty.
pub struct Spans {
    /// One more than there are rows.
    offsets: Vec<i64>,
    end: usize,
    null_rows: Vec<usize>,
    /// Empty for lists, whose items are a column of their own.
    bytes: Vec<u8>,
}

impl Default for Spans {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl Spans {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, end: 0, null_rows: Vec::new(), bytes: Vec::with_capacity(bytes) }
    }

    #[inline(always)]
    pub fn push_length(&mut self, length: Option<usize>) {
        match length {
            Some(length) => self.end += length,
            None => self.null_rows.push(self.offsets.len() - 1),
        }
        self.offsets.push(self.end as i64);
    }

    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: Option<&[u8]>) {
        self.bytes.extend_from_slice(bytes.unwrap_or_default());
        self.push_length(bytes.map(<[u8]>::len));
    }

    /// The bytes have been checked to be text.
    #[inline(always)]
    pub fn push_text(&mut self, charset: Charset, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) if !charset.is_within_utf_8() => {
                self.push_bytes(Some(charset.decode(bytes).expect("the text has been checked").as_bytes()));
            }
            _ => self.push_bytes(bytes),
        }
    }

    fn take_parts(&mut self) -> (OffsetBuffer<i64>, Buffer, Option<NullBuffer>) {
        let Self { mut offsets, null_rows, mut bytes, .. } = take(self);
        let valid = (!null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(offsets.len() - 1);
            valid.append_n(offsets.len() - 1, true);
            null_rows.into_iter().for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        offsets.shrink_to_fit();
        bytes.shrink_to_fit();
        (OffsetBuffer::new(offsets.into()), Buffer::from_vec(bytes), valid)
    }

    pub fn take_texts(&mut self) -> ArrayRef {
        let (offsets, bytes, valid) = self.take_parts();
        Arc::new(LargeStringArray::new(offsets, bytes, valid))
    }

    pub fn take_bytes(&mut self) -> ArrayRef {
        let (offsets, bytes, valid) = self.take_parts();
        Arc::new(LargeBinaryArray::new(offsets, bytes, valid))
    }

    pub fn take_lists(&mut self, items: ArrayRef) -> ArrayRef {
        let (offsets, _, valid) = self.take_parts();
        let item = Field::new_list_field(items.data_type().clone(), true);
        Arc::new(LargeListArray::new(Arc::new(item), offsets, items, valid))
    }
}
