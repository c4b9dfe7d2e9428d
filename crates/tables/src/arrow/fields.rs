//! Turns the fixed fields of many blocks into columns, one column at a time.

use super::spans::Spans;
use crate::charset::Charset;
use crate::layout::{Composite, Enum, Field, Kind, Version};
use crate::number::{Number, Primitive};
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, DictionaryArray, Int32Array, LargeStringArray, NullArray,
    PrimitiveArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DECIMAL128_MAX_PRECISION, Field as ArrowField, Fields};
use std::collections::HashMap;
use std::sync::Arc;

const SHORT_TEXT: usize = size_of::<u128>();

/// Blocks of one body, end to end. Each is cut or padded to the length that the schema gives it.
pub struct Blocks<'a> {
    pub bytes: &'a [u8],
    pub length: usize,
    /// One for each block.
    pub versions: &'a [Version],
    pub oldest: Version,
}

/// The bytes of one field in each block.
#[derive(Clone, Copy)]
struct Cells<'a> {
    /// From the first cell on.
    bytes: &'a [u8],
    stride: usize,
    size: usize,
    count: usize,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    fn get(&self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.stride..][..self.size]
    }

    #[inline(always)]
    fn map<const SIZE: usize, T>(self, number: Number, convert: impl Fn(u64) -> T) -> Vec<T> {
        let Self { bytes, stride, count, .. } = self;
        (0..count).map(move |row| convert(number.read_sized::<SIZE>(&bytes[row * stride..]))).collect()
    }

    /// Each cell's bits, converted. Each size has a loop of its own.
    #[inline(always)]
    fn read<T>(self, number: Number, convert: impl Fn(u64) -> T) -> Vec<T> {
        match number.primitive.size() {
            1 => self.map::<1, T>(number, convert),
            2 => self.map::<2, T>(number, convert),
            4 => self.map::<4, T>(number, convert),
            _ => self.map::<8, T>(number, convert),
        }
    }
}

/// Narrows the rows that have a value to those for which `has_value` holds. None stands for all rows.
#[inline(always)]
fn narrow(valid: Option<NullBuffer>, count: usize, has_value: impl Fn(usize) -> bool) -> Option<NullBuffer> {
    let own = Some(NullBuffer::new(BooleanBuffer::collect_bool(count, has_value))).filter(|it| it.null_count() > 0);
    NullBuffer::union(valid.as_ref(), own.as_ref())
}

impl Blocks<'_> {
    fn count(&self) -> usize {
        self.versions.len()
    }

    fn cells<'a>(&'a self, field: &'a Field) -> Cells<'a> {
        let count = self.count();
        match &field.constant {
            Some(bytes) => Cells { bytes, stride: 0, size: bytes.len(), count },
            None => {
                let bytes = self.bytes.get(field.offset..).unwrap_or_default();
                Cells { bytes, stride: self.length, size: field.size, count }
            }
        }
    }

    fn without_nulls_of(&self, field: &Field, valid: Option<NullBuffer>) -> Option<NullBuffer> {
        narrow(valid, self.count(), |row| !field.is_null(&self.bytes[row * self.length..], self.versions[row]))
    }

    /// `valid` has the rows in which the composite around the field has a value. The others' bytes were not checked.
    pub fn column(&self, field: &Field, mut valid: Option<NullBuffer>) -> ArrayRef {
        if field.since > self.oldest {
            valid = narrow(valid, self.count(), |row| field.since <= self.versions[row]);
        }
        let cells = self.cells(field);
        match &field.kind {
            Kind::Number(number) => numbers(cells, *number, valid),
            Kind::Array(number) => arrays(cells, *number, valid),
            Kind::Text(unit, charset) => {
                let valid = if unit.is_optional { self.without_nulls_of(field, valid) } else { valid };
                texts(cells, *charset, valid)
            }
            Kind::Bytes => {
                let mut spans = Spans::default();
                let is_valid = |row| valid.as_ref().is_none_or(|valid| valid.is_valid(row));
                (0..cells.count).for_each(|row| spans.push_bytes(is_valid(row).then(|| cells.get(row))));
                spans.take_bytes()
            }
            Kind::Enum(values) => names(cells, values, valid),
            Kind::Set(number, choices) => {
                let sets = cells.read(*number, |bits| bits);
                let flags = choices.iter().map(|choice| {
                    let flags = BooleanBuffer::collect_bool(sets.len(), |row| sets[row] >> choice.bit & 1 == 1);
                    (choice.name.as_str(), Arc::new(BooleanArray::new(flags, valid.clone())) as ArrayRef)
                });
                structure(flags.collect(), cells.count, valid)
            }
            Kind::Composite(composite) => self.composite(field, composite, valid),
        }
    }

    fn composite(&self, field: &Field, composite: &Composite, mut valid: Option<NullBuffer>) -> ArrayRef {
        let may_be_null = |it: &Field| it.since > self.oldest || matches!(it.kind, Kind::Number(n) if n.is_optional);
        let Composite { members, null_marker, decimal } = composite;
        if null_marker.is_some() || (decimal.is_some() && members.iter().any(may_be_null)) {
            valid = self.without_nulls_of(field, valid);
        }
        decimal.and_then(|it| self.decimals(&members[it.mantissa], &members[it.exponent], &valid)).unwrap_or_else(
            || {
                let columns = members.iter().map(|member| (member.name.as_str(), self.column(member, valid.clone())));
                structure(columns.collect(), self.count(), valid)
            },
        )
    }

    /// None unless Arrow's decimal can hold every value. It has one scale for a whole column.
    fn decimals(&self, mantissa: &Field, exponent: &Field, valid: &Option<NullBuffer>) -> Option<ArrayRef> {
        let (&Kind::Number(number), Kind::Number(power)) = (&mantissa.kind, &exponent.kind) else { return None };
        let exponent = power.primitive.integer(power.read(exponent.constant.as_ref()?));
        let digits = number.primitive.integer(u64::MAX >> (64 - 8 * number.primitive.size()) >> 1).ilog10() + 1;
        let digits = i128::from(digits) + i128::from(number.primitive == Primitive::UInt64);
        let precision = u8::try_from((digits + exponent.max(0)).max(-exponent)).ok()?;
        if precision > DECIMAL128_MAX_PRECISION {
            return None;
        }
        let factor = 10_i128.pow(exponent.max(0) as u32);
        let values = self.cells(mantissa).read(number, |bits| number.primitive.integer(bits) * factor);
        let decimals = Decimal128Array::new(values.into(), valid.clone());
        Some(Arc::new(decimals.with_precision_and_scale(precision, -exponent.min(0) as i8).ok()?))
    }
}

fn numbers(cells: Cells, number: Number, mut valid: Option<NullBuffer>) -> ArrayRef {
    fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, valid: Option<NullBuffer>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), valid))
    }
    if number.is_optional {
        valid = narrow(valid, cells.count, |row| !number.is_null_value(number.read(cells.get(row))));
    }
    match number.primitive {
        Primitive::Int8 => array::<Int8Type>(cells.map::<1, _>(number, |bits| bits as _), valid),
        Primitive::Int16 => array::<Int16Type>(cells.map::<2, _>(number, |bits| bits as _), valid),
        Primitive::Int32 => array::<Int32Type>(cells.map::<4, _>(number, |bits| bits as _), valid),
        Primitive::Int64 => array::<Int64Type>(cells.map::<8, _>(number, |bits| bits as _), valid),
        Primitive::UInt8 | Primitive::Char => array::<UInt8Type>(cells.map::<1, _>(number, |bits| bits as _), valid),
        Primitive::UInt16 => array::<UInt16Type>(cells.map::<2, _>(number, |bits| bits as _), valid),
        Primitive::UInt32 => array::<UInt32Type>(cells.map::<4, _>(number, |bits| bits as _), valid),
        Primitive::UInt64 => array::<UInt64Type>(cells.map::<8, _>(number, |bits| bits), valid),
        Primitive::Float => array::<Float32Type>(cells.map::<4, _>(number, |bits| f32::from_bits(bits as _)), valid),
        Primitive::Double => array::<Float64Type>(cells.map::<8, _>(number, f64::from_bits), valid),
    }
}

fn texts(cells: Cells, charset: Charset, valid: Option<NullBuffer>) -> ArrayRef {
    if valid.is_none() && charset.is_within_utf_8() && cells.size <= SHORT_TEXT {
        return short_texts(cells);
    }
    let mut texts = Spans::with_capacity(cells.count, cells.count * cells.size);
    for row in 0..cells.count {
        let is_valid = valid.as_ref().is_none_or(|valid| valid.is_valid(row));
        texts.push_text(charset, is_valid.then(|| charset.unpadded(cells.get(row))));
    }
    texts.take_texts()
}

/// The lengths of symbols vary at random, so this takes no branch on them. It copies a whole word for each text, and the
/// next one overwrites what was too much.
fn short_texts(cells: Cells) -> ArrayRef {
    const ONES: u128 = u128::MAX / 0xFF;
    let (mut bytes, mut end) = (vec![0; cells.count * cells.size + SHORT_TEXT], 0);
    let mut offsets = vec![0; cells.count + 1];
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        let word = cells.bytes[row * cells.stride..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; SHORT_TEXT];
            padded[..cells.size].copy_from_slice(cells.get(row));
            padded
        });
        bytes[end..][..SHORT_TEXT].copy_from_slice(&word);
        // The lowest bit that this leaves is in the first byte that is zero.
        let word = u128::from_le_bytes(word);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        end += cells.size.min(zeros.trailing_zeros() as usize / 8);
        *offset = end as i64;
    }
    bytes.truncate(end);
    bytes.shrink_to_fit();
    Arc::new(LargeStringArray::new(OffsetBuffer::new(offsets.into()), Buffer::from_vec(bytes), None))
}

fn arrays(cells: Cells, number: Number, valid: Option<NullBuffer>) -> ArrayRef {
    let (size, mut lists, mut bytes) = (number.primitive.size(), Spans::default(), Vec::new());
    for row in 0..cells.count {
        let cell = valid.as_ref().is_none_or(|valid| valid.is_valid(row)).then(|| cells.get(row));
        lists.push_length(cell.map(|cell| cell.len() / size));
        bytes.extend_from_slice(cell.unwrap_or_default());
    }
    lists.take_lists(numbers(Cells { bytes: &bytes, stride: size, size, count: bytes.len() / size }, number, None))
}

/// A value that only a newer schema has a name for is named by its number.
fn names(cells: Cells, values: &Enum, mut valid: Option<NullBuffer>) -> ArrayRef {
    const UNNAMED: i32 = -1;
    let number = values.number;
    let mut keys = cells.read(number, |bits| values.index_of(bits).map_or(UNNAMED, |index| index as i32));
    let (mut added, mut added_keys) = (Vec::new(), HashMap::new());
    if keys.contains(&UNNAMED) {
        let bits = cells.read(number, |bits| bits);
        valid = narrow(valid, cells.count, |row| keys[row] != UNNAMED || !number.is_null_value(bits[row]));
        for (row, key) in keys.iter_mut().enumerate().filter(|(_, key)| **key == UNNAMED) {
            *key = match valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                false => 0,
                true => *added_keys.entry(bits[row]).or_insert_with(|| {
                    added.push(number.primitive.integer(bits[row]).to_string());
                    (values.names.len() + added.len() - 1) as i32
                }),
            };
        }
    }
    let names = match added.is_empty() {
        true => values.names.clone(),
        false => values.names.iter().chain(added.iter().map(|name| Some(name.as_str()))).collect(),
    };
    Arc::new(DictionaryArray::new(Int32Array::new(keys.into(), valid), Arc::new(names)))
}

/// Parquet has no struct without members, so that is a column of nulls.
pub fn structure(columns: Vec<(&str, ArrayRef)>, count: usize, valid: Option<NullBuffer>) -> ArrayRef {
    if columns.is_empty() {
        return Arc::new(NullArray::new(count));
    }
    let fields: Fields =
        columns.iter().map(|(name, it)| ArrowField::new(*name, it.data_type().clone(), true)).collect();
    Arc::new(StructArray::new(fields, columns.into_iter().map(|(_, column)| column).collect(), valid))
}
