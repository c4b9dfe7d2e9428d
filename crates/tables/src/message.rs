//! Decides whether a payload is a message of the schema.

use crate::charset::Charset;
use crate::layout::{Body, Data, Field, Heading, Kind, Schema, Template, Version};
use crate::walk::{Result, Undecodable, Visitor, Walk};

/// A payload in which every value has been found, and is one that its type allows.
pub struct Message<'a> {
    schema: &'a Schema,
    payload: &'a [u8],
    block_length: u64,
    pub(crate) template: &'a Template,
    pub(crate) version: Version,
    /// About how many bytes it takes while it is decoded.
    pub(crate) weight: usize,
}

impl Schema {
    /// In the order of the schema. A template's index is its place here.
    pub fn template_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.templates.iter().map(|template| template.name.as_str())
    }

    /// The index of a template, or else a sentence that lists those that there are.
    pub fn template_named(&self, name: &str) -> std::result::Result<usize, String> {
        self.template_names().position(|it| it == name).ok_or_else(|| {
            let names: Vec<_> = self.template_names().collect();
            format!("the schema has no template named {name:?}: it has {}", names.join(", "))
        })
    }

    pub fn decode<'a>(&'a self, payload: &'a [u8]) -> Result<Message<'a>> {
        let (index, heading) = self.identify(payload)?;
        self.decode_as(index, heading, payload)
    }

    /// The index of the template that the payload's header names, and all that the header says.
    #[inline(always)]
    pub(crate) fn identify(&self, payload: &[u8]) -> Result<(usize, Heading)> {
        let (length, header_size) = (payload.len(), self.header.dimensions.size);
        if length < header_size {
            return Err(Undecodable::because(format_args!("it has {length} bytes, and a header takes {header_size}")));
        }
        let heading @ Heading { schema_id, template_id: id, .. } = self.header.read(payload);
        if let Some(ours) = self.id.filter(|&ours| ours != schema_id) {
            return Err(Undecodable::because(format_args!("its schemaId is {schema_id}, and the schema's is {ours}")));
        }
        match self.template_ids.binary_search_by_key(&id, |&(id, _)| id) {
            Ok(found) => Ok((self.template_ids[found].1, heading)),
            Err(_) => Err(Undecodable::because(format_args!("the schema has no template with the id {id}"))),
        }
    }

    /// `index` and `heading` are what `identify` gave for this payload.
    #[inline(always)]
    pub(crate) fn decode_as<'a>(&'a self, index: usize, heading: Heading, payload: &'a [u8]) -> Result<Message<'a>> {
        let template = &self.templates[index];
        let version = Version(heading.version.try_into().unwrap_or(u32::MAX));
        let is_newer = version > self.version;
        let mut walk = Walk::new(payload, version, is_newer);
        walk.message(&self.header.dimensions, &template.body, heading.block_length, &mut Check { version, is_newer })
            .map_err(|error| error.within(&template.name))?;
        // Zeros are padding. Anything else may be a second message, or a sign that the schema is not the sender's.
        if !is_newer && walk.rest.iter().any(|&byte| byte != 0) {
            let reason = format_args!("{}: {} more bytes follow its end", template.name, walk.rest.len());
            return Err(Undecodable::because(reason));
        }
        Ok(Message {
            schema: self,
            payload,
            block_length: heading.block_length,
            template,
            version,
            weight: walk.weight,
        })
    }
}

impl Message<'_> {
    pub fn template_name(&self) -> &str {
        &self.template.name
    }

    /// The visitor must not fail.
    #[inline(always)]
    pub(crate) fn visit(&self, visitor: &mut impl Visitor) {
        Walk::new(self.payload, self.version, self.version > self.schema.version)
            .message(&self.schema.header.dimensions, &self.template.body, self.block_length, visitor)
            .expect("the message has been walked before");
    }
}

struct Check {
    version: Version,
    is_newer: bool,
}

impl Check {
    #[cold]
    fn short_block(&self, body: &Body, length: usize) -> Result {
        let Some(field) = body.fields.iter().find(|field| field.end_in(self.version) > length) else { return Ok(()) };
        let (name, Version(version)) = (&field.name, self.version);
        Err(Undecodable::because(format_args!(
            "its block of {length} bytes is too short for {name}, which version {version} has"
        )))
    }

    /// Says yes to the usual values of the usual fields. `field` has the last word on the rest.
    #[inline(always)]
    fn is_plainly_valid(&self, field: &Field, block: &[u8]) -> bool {
        match &field.kind {
            _ if field.since > self.version => true,
            Kind::Enum(values) => values.index_of(values.number.read(field.bytes(block))).is_some(),
            Kind::Text(_, charset) => charset.extends_ascii() && field.bytes(block).is_ascii(),
            _ => false,
        }
    }

    fn field(&self, field: &Field, block: &[u8]) -> Result {
        let checked = match &field.kind {
            _ if field.is_null(block, self.version) => Ok(()),
            Kind::Text(_, charset) => check_text(*charset, charset.unpadded(field.bytes(block))),
            // A newer version may have added the value.
            Kind::Enum(values) if !self.is_newer => {
                let bits = values.number.read(field.bytes(block));
                let value = values.number.primitive.integer(bits);
                let unknown = || Undecodable::because(format_args!("{value} is not a value of its enum"));
                values.index_of(bits).map(drop).ok_or_else(unknown)
            }
            _ => field.members().iter().try_for_each(|member| self.field(member, block)),
        };
        checked.map_err(|error| error.within(&field.name))
    }
}

fn check_text(charset: Charset, bytes: &[u8]) -> Result {
    let name = charset.name();
    let invalid = || Undecodable::because(format_args!("it is not text in {name}, its characterEncoding"));
    charset.decode(bytes).map(drop).ok_or_else(invalid)
}

impl Visitor for Check {
    #[inline(always)]
    fn begin_body(&mut self, body: &Body, block: &[u8]) -> Result {
        if block.len() < body.block_length {
            self.short_block(body, block.len())?;
        }
        for field in &body.fallible_fields {
            if !self.is_plainly_valid(field, block) {
                self.field(field, block)?;
            }
        }
        Ok(())
    }

    fn data(&mut self, data: &Data, bytes: Option<&[u8]>) -> Result {
        data.charset.zip(bytes).map_or(Ok(()), |(charset, bytes)| check_text(charset, bytes))
    }
}
