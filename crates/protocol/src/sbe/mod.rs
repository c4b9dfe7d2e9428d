//! The messages of the Archive and the Cluster, in Simple Binary Encoding. `xtask/src/sbe` generates their codecs.
//!
//! A message is a header, a block of fields at fixed offsets, and then groups and data of variable length. Each version
//! of a schema only appends to these, so a peer's block may be shorter or longer than ours. Every `decode` gives None
//! for a message that is cut short or is of another template, and ignores whatever follows the fields that it knows.

pub mod archive;
pub mod archive_mark;
pub mod cluster;

use crate::wire::{Decoder, Integer};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub block_length: u16,
    pub template_id: u16,
    pub schema_id: u16,
    pub version: u16,
}

impl Header {
    pub const LENGTH: usize = 8;

    #[inline]
    pub fn decode(message: &[u8]) -> Option<Self> {
        let mut fields = Decoder(message);
        Some(Self {
            block_length: fields.short()?,
            template_id: fields.short()?,
            schema_id: fields.short()?,
            version: fields.short()?,
        })
    }

    /// What follows the block of the message that has this header. None if the message ends within its block.
    #[inline]
    pub fn after_block(self, message: &[u8]) -> Option<&[u8]> {
        message.get(Self::LENGTH + usize::from(self.block_length)..)
    }
}

struct Writer {
    bytes: Vec<u8>,
    /// Where the block begins that `field` writes to.
    block: usize,
}

impl Writer {
    fn new(Header { block_length, template_id, schema_id, version }: Header) -> Self {
        let header = [block_length, template_id, schema_id, version].map(u16::to_le_bytes);
        let mut writer = Self { bytes: header.concat(), block: 0 };
        writer.begin_block(block_length);
        writer
    }

    fn begin_block(&mut self, length: u16) {
        self.block = self.bytes.len();
        self.bytes.resize(self.block + usize::from(length), 0);
    }

    fn field(&mut self, offset: usize, value: impl Integer) {
        value.write_at(&mut self.bytes, self.block + offset);
    }

    #[allow(dead_code, reason = "only some of a schema's messages have groups")]
    fn group<T>(&mut self, block_length: u16, entries: &[T], write: impl Fn(&mut Self, &T)) {
        let count = u16::try_from(entries.len()).expect("a group has at most 65,535 entries");
        self.bytes.extend([block_length, count].map(u16::to_le_bytes).as_flattened());
        for entry in entries {
            self.begin_block(block_length);
            write(self, entry);
        }
    }

    fn data(&mut self, data: &[u8]) {
        self.bytes.extend((data.len() as u32).to_le_bytes());
        self.bytes.extend(data);
    }

    fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

struct Reader<'a> {
    /// The sender's version, and its block with the length that it gave.
    version: u16,
    block: &'a [u8],
    rest: Decoder<'a>,
}

impl<'a> Reader<'a> {
    /// None unless the message is of the same schema and template as `ours`.
    #[inline]
    fn new(ours: Header, message: &'a [u8]) -> Option<Self> {
        let theirs = Header::decode(message)?;
        if (theirs.schema_id, theirs.template_id) != (ours.schema_id, ours.template_id) {
            return None;
        }
        let mut rest = Decoder(message.get(Header::LENGTH..)?);
        Some(Self { version: theirs.version, block: rest.bytes(theirs.block_length.into())?, rest })
    }

    #[inline]
    fn field<T: Integer>(&self, offset: usize) -> Option<T> {
        T::read_at(self.block, offset)
    }

    /// None if it is null, or the sender's version or block lacks it.
    fn optional_field<T: Integer>(&self, offset: usize, since_version: u16, null: T) -> Option<T> {
        self.field(offset).filter(|value| self.version >= since_version && *value != null)
    }

    /// Empty if the sender's version lacks it.
    #[allow(dead_code, reason = "only some of a schema's messages have groups")]
    fn group<T>(&mut self, since_version: u16, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        if self.version < since_version {
            return Some(Vec::new());
        }
        let (block_length, count) = (self.rest.short()?, self.rest.short()?);
        let read_entry = |_| {
            self.block = self.rest.bytes(block_length.into())?;
            read(self)
        };
        (0..count).map(read_entry).collect()
    }

    /// Empty if the sender's version lacks it.
    fn data(&mut self, since_version: u16) -> Option<&'a [u8]> {
        if self.version < since_version { Some(&[]) } else { self.rest.data() }
    }

    /// As `data`. Bytes that are not UTF-8 are replaced.
    fn text(&mut self, since_version: u16) -> Option<Cow<'a, str>> {
        self.data(since_version).map(String::from_utf8_lossy)
    }
}
