//! Finds the blocks, groups and variable data of a message, and shows them to a visitor in the order of the wire.

use crate::layout::{Body, Data, Dimensions, Group, Version};
use crate::limits;
use std::fmt::Display;

/// Why a payload is not a message of the schema.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undecodable(Box<str>);

impl Undecodable {
    #[cold]
    #[inline(never)]
    pub(crate) fn because(reason: impl Display) -> Self {
        Self(reason.to_string().into())
    }

    #[cold]
    pub(crate) fn within(self, name: &str) -> Self {
        Self::because(format_args!("{name}: {self}"))
    }
}

pub type Result<T = ()> = std::result::Result<T, Undecodable>;

/// A count or data that is None is one that the message is too old to have.
pub trait Visitor {
    fn begin_body(&mut self, body: &Body, block: &[u8]) -> Result;
    fn end_body(&mut self) {}
    fn begin_group(&mut self, _group: &Group, _count: Option<usize>) {}
    fn end_group(&mut self, _count: Option<usize>) {}
    fn data(&mut self, data: &Data, bytes: Option<&[u8]>) -> Result;
}

pub struct Walk<'a> {
    /// What has yet to be visited.
    pub rest: &'a [u8],
    /// About how many bytes the part that has been visited takes while it is decoded.
    pub weight: usize,
    weight_limit: usize,
    version: Version,
    is_newer: bool,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    pub fn new(payload: &'a [u8], version: Version, is_newer: bool) -> Self {
        Self { rest: payload, weight: 0, weight_limit: limits::decoded_bytes(payload.len()), version, is_newer }
    }

    #[inline(always)]
    pub fn message(
        &mut self,
        dimensions: &Dimensions,
        body: &Body,
        block_length: u64,
        visitor: &mut impl Visitor,
    ) -> Result {
        let header = self.take(dimensions.size as u64, "its header")?;
        // Whatever a newer message has added at its very end need not be stepped over.
        if self.is_newer && !body.data.is_empty() {
            refuse_added_groups(dimensions, header, body)?;
        }
        self.weight = body.weight;
        self.body(body, block_length, visitor)
    }

    #[inline(always)]
    fn take(&mut self, length: u64, what: &str) -> Result<&'a [u8]> {
        let left = self.rest.len();
        self.rest.split_off(..length as usize).ok_or_else(move || overrun(what, length, left))
    }

    #[inline(always)]
    fn body(&mut self, body: &Body, block_length: u64, visitor: &mut impl Visitor) -> Result {
        visitor.begin_body(body, self.take(block_length, "its block")?)?;
        for group in &body.groups {
            self.group(group, visitor).map_err(|error| error.within(&group.name))?;
        }
        for data in &body.data {
            self.data(data, visitor).map_err(|error| error.within(&data.name))?;
        }
        visitor.end_body();
        Ok(())
    }

    #[inline(never)]
    fn group(&mut self, group: &Group, visitor: &mut impl Visitor) -> Result {
        if group.since > self.version {
            visitor.begin_group(group, None);
            visitor.end_group(None);
            return Ok(());
        }
        let header = self.take(group.dimensions.size as u64, "its header")?;
        let (block_length, count) = (group.dimensions.block_length.read(header), group.entry_count.read(header));
        let (count, left) = (count as usize, self.rest.len());
        if count.saturating_mul(block_length as usize) > left {
            let reason = format_args!("{count} entries of {block_length} bytes do not fit in the {left} that are left");
            return Err(Undecodable::because(reason));
        }
        self.weight = self.weight.saturating_add(count.saturating_mul(group.entry.weight));
        if self.weight > self.weight_limit {
            let reason = format_args!("{count} entries would take over {} bytes once decoded", self.weight_limit);
            return Err(Undecodable::because(reason));
        }
        if self.is_newer && count > 0 {
            refuse_added_groups(&group.dimensions, header, &group.entry)?;
            refuse_added_data(&group.dimensions, header, &group.entry)?;
        }
        visitor.begin_group(group, Some(count));
        (0..count).try_for_each(|_| self.body(&group.entry, block_length, visitor))?;
        visitor.end_group(Some(count));
        Ok(())
    }

    #[inline(never)]
    fn data(&mut self, data: &Data, visitor: &mut impl Visitor) -> Result {
        if data.since > self.version {
            return visitor.data(data, None);
        }
        let length = data.length.read(self.take(data.header_size as u64, "its length")?);
        let bytes = self.take(length, "it")?;
        self.weight += bytes.len();
        visitor.data(data, Some(bytes))
    }
}

#[cold]
fn overrun(what: &str, length: u64, left: usize) -> Undecodable {
    Undecodable::because(format_args!("{what} needs {length} bytes, and {left} are left"))
}

/// Nothing on the wire says how long a group is whose layout the schema lacks, so what follows it cannot be found.
fn refuse_added_groups(dimensions: &Dimensions, header: &[u8], body: &Body) -> Result {
    match dimensions.group_count.is_some_and(|count| count.read(header) > body.groups.len() as u64) {
        true => Err(Undecodable::because("it has a group that the schema lacks: use a newer schema")),
        false => Ok(()),
    }
}

fn refuse_added_data(dimensions: &Dimensions, header: &[u8], body: &Body) -> Result {
    match dimensions.data_count.is_some_and(|count| count.read(header) > body.data.len() as u64) {
        true => Err(Undecodable::because("it has variable data that the schema lacks: use a newer schema")),
        false => Ok(()),
    }
}
