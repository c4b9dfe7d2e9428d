//! Where a schema puts each value on the wire, and what the value is.

use crate::charset::Charset;
use crate::number::Number;
use arrow_array::StringArray;
use arrow_schema::SchemaRef;
use std::sync::{Arc, OnceLock};

/// A version of a schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

/// An SBE schema, ready to decode with.
#[derive(Debug, PartialEq)]
pub struct Schema {
    pub(crate) id: Option<u64>,
    pub(crate) version: Version,
    pub(crate) header: Header,
    pub(crate) templates: Vec<Template>,
    /// Each template's id with its index, in order of id.
    pub(crate) template_ids: Vec<(u64, usize)>,
}

/// A number in a header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub offset: usize,
    pub number: Number,
    /// Its value, if the schema has that and the wire does not.
    pub constant: Option<u64>,
}

impl Slot {
    #[inline(always)]
    pub fn read(&self, header: &[u8]) -> u64 {
        self.constant.unwrap_or_else(|| self.number.read(&header[self.offset..]))
    }
}

/// What the header of a message and that of a group both say of the blocks that follow.
#[derive(Debug, PartialEq)]
pub struct Dimensions {
    /// Of the header itself.
    pub size: usize,
    pub block_length: Slot,
    pub group_count: Option<Slot>,
    pub data_count: Option<Slot>,
}

#[derive(Debug, PartialEq)]
pub struct Header {
    pub dimensions: Dimensions,
    pub template_id: Slot,
    pub schema_id: Slot,
    pub version: Slot,
    /// Whether it begins as the standard recommends: these four as little-endian `uint16`s, in the order of `Heading`.
    pub is_usual: bool,
}

/// What the header of one message says.
#[derive(Clone, Copy)]
pub struct Heading {
    pub block_length: u64,
    pub template_id: u64,
    pub schema_id: u64,
    pub version: u64,
}

impl Header {
    pub fn new(dimensions: Dimensions, template_id: Slot, schema_id: Slot, version: Slot) -> Self {
        let is_usual = [dimensions.block_length, template_id, schema_id, version].iter().enumerate().all(
            |(index, Slot { offset, number, constant })| {
                *offset == 2 * index && number.primitive.size() == 2 && !number.is_big_endian && constant.is_none()
            },
        );
        Self { dimensions, template_id, schema_id, version, is_usual }
    }

    /// The payload must be as long as a header.
    #[inline(always)]
    pub fn read(&self, payload: &[u8]) -> Heading {
        let [block_length, template_id, schema_id, version] = match payload.first_chunk() {
            Some(&bytes) if self.is_usual => {
                let all = u64::from_le_bytes(bytes);
                [all & 0xFFFF, all >> 16 & 0xFFFF, all >> 32 & 0xFFFF, all >> 48]
            }
            _ => [self.dimensions.block_length, self.template_id, self.schema_id, self.version]
                .map(|it| it.read(payload)),
        };
        Heading { block_length, template_id, schema_id, version }
    }
}

#[derive(Debug)]
pub struct Template {
    pub name: String,
    pub body: Body,
    /// How many bodies and how many fields of variable data it has, at any depth.
    pub body_count: usize,
    pub data_count: usize,
    /// Those of its table, once they have been asked for.
    pub columns: OnceLock<SchemaRef>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.body) == (&other.name, &other.body)
    }
}

/// A message, or an entry of a group. On the wire it is a block of fields, then groups, then variable data.
#[derive(Debug, PartialEq)]
pub struct Body {
    /// Among its template's.
    pub index: usize,
    pub fields: Vec<Field>,
    pub groups: Vec<Group>,
    pub data: Vec<Data>,
    /// Where the last field ends.
    pub block_length: usize,
    /// Those of the fields in which some bytes are no value.
    pub fallible_fields: Vec<Field>,
    /// About how many bytes one takes while it is decoded, apart from its groups' entries and its data.
    pub weight: usize,
}

#[derive(Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub since: Version,
    pub dimensions: Dimensions,
    pub entry_count: Slot,
    pub entry: Body,
}

#[derive(Debug, PartialEq)]
pub struct Data {
    /// Among its template's.
    pub index: usize,
    pub name: String,
    pub since: Version,
    pub length: Slot,
    pub header_size: usize,
    /// None for bytes.
    pub charset: Option<Charset>,
}

/// A field of a block, or a member of a composite.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub since: Version,
    /// From the start of the block, also for a member.
    pub offset: usize,
    /// On the wire, so 0 for a constant.
    pub size: usize,
    /// A constant's bytes, as they would be on the wire.
    pub constant: Option<Arc<[u8]>>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number(Number),
    Array(Number),
    /// One character or several. The number is that of one byte.
    Text(Number, Charset),
    /// Text in an encoding that is not known here.
    Bytes,
    Enum(Arc<Enum>),
    Set(Number, Arc<[Choice]>),
    Composite(Composite),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Composite {
    pub members: Vec<Field>,
    /// The index of the member whose null value makes the whole null.
    pub null_marker: Option<usize>,
    pub decimal: Option<Decimal>,
}

/// The indexes of the two members of a decimal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    pub mantissa: usize,
    pub exponent: usize,
}

#[derive(Debug, PartialEq)]
pub struct Choice {
    pub name: String,
    pub bit: u32,
}

#[derive(Debug, PartialEq)]
pub struct Enum {
    pub number: Number,
    /// Every column of this enum shares them as its dictionary.
    pub names: StringArray,
    /// Each value with the index of its name, in order of value.
    values: Vec<(u64, u32)>,
    /// The same for the values of one byte, which most are, by value.
    small_values: [Option<u32>; 256],
}

impl Enum {
    pub fn new(number: Number, named_values: Vec<(String, u64)>) -> Self {
        let mut values: Vec<_> = named_values.iter().map(|&(_, bits)| bits).zip(0..).collect();
        values.sort_unstable();
        let names = StringArray::from_iter_values(named_values.iter().map(|(name, _)| name));
        let small_values = std::array::from_fn(|bits| search(&values, bits as u64));
        Self { number, names, values, small_values }
    }

    /// The index of the value's name. Of two names for one value, the first counts.
    #[inline(always)]
    pub fn index_of(&self, bits: u64) -> Option<u32> {
        if bits < 256 { self.small_values[bits as usize] } else { search(&self.values, bits) }
    }

    pub fn value_named(&self, name: &str) -> Option<u64> {
        self.values.iter().find(|&&(_, index)| self.names.value(index as usize) == name).map(|&(bits, _)| bits)
    }
}

fn search(values: &[(u64, u32)], bits: u64) -> Option<u32> {
    let found = values.get(values.partition_point(|&(value, _)| value < bits));
    found.filter(|&&(value, _)| value == bits).map(|&(_, index)| index)
}

impl Field {
    /// Not for a composite, whose later members an older block may lack.
    #[inline(always)]
    pub fn bytes<'a>(&'a self, block: &'a [u8]) -> &'a [u8] {
        match &self.constant {
            Some(bytes) => bytes,
            None => &block[self.offset..][..self.size],
        }
    }

    pub fn members(&self) -> &[Field] {
        if let Kind::Composite(composite) = &self.kind { &composite.members } else { &[] }
    }

    /// Whether a message of this version lacks it, or has it and leaves it unset.
    #[inline]
    pub fn is_null(&self, block: &[u8], version: Version) -> bool {
        self.since > version
            || match &self.kind {
                Kind::Number(number) => number.is_null(number.read(self.bytes(block))),
                Kind::Text(unit, charset) => unit.is_optional && is_unset_text(self.bytes(block), unit, *charset),
                Kind::Enum(values) => {
                    let bits = values.number.read(self.bytes(block));
                    values.index_of(bits).is_none() && values.number.is_null_value(bits)
                }
                Kind::Composite(composite) => composite.is_null(block, version),
                Kind::Array(_) | Kind::Bytes | Kind::Set(..) => false,
            }
    }

    /// How long a block of this version must be to hold it.
    pub fn end_in(&self, version: Version) -> usize {
        match &self.kind {
            _ if self.since > version || self.constant.is_some() => 0,
            Kind::Composite(composite) => composite.members.iter().map(|it| it.end_in(version)).max().unwrap_or(0),
            _ => self.offset + self.size,
        }
    }

    /// How many columns it makes. A long constant counts for as many as would take the same room.
    pub fn column_count(&self) -> usize {
        let choices = if let Kind::Set(_, choices) = &self.kind { choices.len() } else { 0 };
        let constant = self.constant.as_ref().map_or(0, |bytes| bytes.len() / 8);
        1 + choices + constant + self.members().iter().map(Self::column_count).sum::<usize>()
    }

    /// How many composites deep it is.
    pub fn depth(&self) -> usize {
        self.members().iter().map(|member| member.depth() + 1).max().unwrap_or(0)
    }

    pub fn is_fallible(&self) -> bool {
        let has_invalid_bytes = matches!(self.kind, Kind::Text(..) | Kind::Enum(_)) && self.constant.is_none();
        has_invalid_bytes || self.members().iter().any(Self::is_fallible)
    }
}

fn is_unset_text(bytes: &[u8], unit: &Number, charset: Charset) -> bool {
    charset.unpadded(bytes).is_empty() || bytes.iter().all(|&byte| u64::from(byte) == unit.null)
}

impl Composite {
    fn is_null(&self, block: &[u8], version: Version) -> bool {
        let is_null = |index: usize| self.members[index].is_null(block, version);
        match self.decimal {
            Some(Decimal { mantissa, exponent }) => is_null(mantissa) || is_null(exponent),
            None => self.null_marker.is_some_and(is_null),
        }
    }
}
