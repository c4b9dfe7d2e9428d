//! Writes a schema's messages as Rust, over the `Reader` and `Writer` of `aconn_protocol::sbe`. rustfmt lays it out.

use super::schema::{Block, Enum, Field, Kind};
use std::collections::BTreeMap;

pub fn items(schema_id: u16, version: u16, messages: &[Block], stored: &[Block]) -> String {
    let mut items = Vec::new();
    if !messages.is_empty() {
        items.push("use super::{Header, Reader, Writer};\nuse std::borrow::Cow;".into());
    }
    items.push(format!("pub const SCHEMA_ID: u16 = {schema_id};"));
    if !messages.is_empty() {
        items.push(any_message(messages));
    }
    let mut enums = BTreeMap::new();
    messages.iter().chain(stored).for_each(|message| collect_enums(message, &mut enums));
    items.extend(enums.into_values().map(enumeration));
    items.extend(messages.iter().map(|it| message(it, version)));
    items.extend(stored.iter().map(offsets));
    items.join("\n\n")
}

/// `fileIoMaxLength` gives `file_io_max_length`, and `REPLICATE_END` gives `replicate_end`.
fn snake_case(name: &str) -> String {
    let (mut words, mut previous) = (String::new(), '_');
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            words.push('_');
        }
        words.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    words
}

fn camel_case(name: &str) -> String {
    snake_case(name).split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl FnMut(T) -> String) -> String {
    Vec::from_iter(items.into_iter().map(line)).join("\n")
}

fn borrows(block: &Block) -> bool {
    !block.data.is_empty() || block.groups.iter().any(borrows)
}

fn lifetime(block: &Block) -> &'static str {
    if borrows(block) { "<'a>" } else { "" }
}

fn collect_enums<'a>(block: &'a Block, enums: &mut BTreeMap<&'a str, &'a Enum>) {
    for field in &block.fields {
        if let Kind::Enum(found) = &field.kind {
            enums.insert(&found.name, found);
        }
    }
    block.groups.iter().for_each(|group| collect_enums(group, enums));
}

fn enumeration(Enum { name, integer, values }: &Enum) -> String {
    let (null, integer) = (integer.null(), integer.rust_type());
    let variants = lines(values, |(variant, _)| format!("{},", camel_case(variant)));
    let from_number = lines(values, |(variant, number)| format!("{number} => Self::{},", camel_case(variant)));
    let to_number = lines(values, |(variant, number)| format!("{name}::{} => {number},", camel_case(variant)));
    format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum {name} {{
            {variants}
            Null,
            /// A value of a newer schema.
            Unknown({integer}),
        }}

        impl From<{integer}> for {name} {{
            fn from(number: {integer}) -> Self {{
                match number {{ {from_number} {null} => Self::Null, _ => Self::Unknown(number), }}
            }}
        }}

        impl From<{name}> for {integer} {{
            fn from(value: {name}) -> Self {{
                match value {{ {to_number} {name}::Null => {null}, {name}::Unknown(number) => number, }}
            }}
        }}"
    )
}

fn any_message(messages: &[Block]) -> String {
    let each =
        |line: &str| lines(messages, |it| line.replace("NAME", &camel_case(&it.name)).replace("<>", lifetime(it)));
    let variants = each("NAME(NAME<>),");
    let template_ids = each("NAME::TEMPLATE_ID,");
    let decoders = each("NAME::TEMPLATE_ID => NAME::decode(bytes).map(Self::NAME),");
    let encoders = each("Self::NAME(message) => message.encode(),");
    format!(
        "/// Any of the messages in this file.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Message<'a> {{ {variants} }}

        pub const TEMPLATE_IDS: &[u16] = &[{template_ids}];

        impl<'a> Message<'a> {{
            pub fn encode(&self) -> Vec<u8> {{ match self {{ {encoders} }} }}

            /// None if it is malformed, or is none of these.
            pub fn decode(bytes: &'a [u8]) -> Option<Self> {{
                match Header::decode(bytes)?.template_id {{ {decoders} _ => None, }}
            }}
        }}"
    )
}

fn message(block: &Block, version: u16) -> String {
    let version = newest_version(block).max(version);
    let (name, lifetime, Block { id, length, .. }) = (camel_case(&block.name), lifetime(block), block);
    let bytes = if borrows(block) { "&'a [u8]" } else { "&[u8]" };
    let mutable = if block.data.is_empty() && block.groups.is_empty() { "" } else { "mut" };
    let (structs, writes, reads) = (structs(&name, block, version), writes(block, "self"), reads(&name, block));
    format!(
        "{structs}

        impl{lifetime} {name}{lifetime} {{
            pub const TEMPLATE_ID: u16 = {id};
            pub const HEADER: Header =
                Header {{ block_length: {length}, template_id: Self::TEMPLATE_ID, schema_id: SCHEMA_ID,
                    version: {version} }};

            pub fn encode(&self) -> Vec<u8> {{
                let mut writer = Writer::new(Self::HEADER);
                {writes}
                writer.finish()
            }}

            #[inline]
            pub fn decode(bytes: {bytes}) -> Option<Self> {{
                let {mutable} reader = Reader::new(Self::HEADER, bytes)?;
                Some(Self {{ {reads} }})
            }}
        }}"
    )
}

/// The version that a message must claim for all of its blocks to be read.
fn newest_version(block: &Block) -> u16 {
    let fields = block.fields.iter().map(|field| field.since_version);
    fields.chain(block.groups.iter().map(newest_version)).fold(block.since_version, u16::max)
}

/// The struct of a block, and those of its groups' entries. `version` is the one that the message claims.
fn structs(name: &str, block: &Block, version: u16) -> String {
    let declare = |field: &str, rust_type: String, since_version: u16| {
        let note = match since_version {
            0 => String::new(),
            _ if since_version <= version => format!("/// Since version {since_version}.\n"),
            _ => format!("/// Since version {since_version}, so it is ignored in a message of version {version}.\n"),
        };
        format!("{note}pub {}: {rust_type},", snake_case(field))
    };
    let mut members = Vec::new();
    for field in &block.fields {
        let rust_type = match &field.kind {
            Kind::Required(integer) => integer.rust_type(),
            Kind::Optional { integer, .. } => format!("Option<{}>", integer.rust_type()),
            Kind::Enum(Enum { name, .. }) => name.clone(),
        };
        members.push(declare(&field.name, rust_type, field.since_version));
    }
    for group in &block.groups {
        let rust_type = format!("Vec<{}{}>", entry_name(name, group), lifetime(group));
        members.push(declare(&group.name, rust_type, group.since_version));
    }
    for data in &block.data {
        let rust_type = if data.is_text { "Cow<'a, str>" } else { "&'a [u8]" };
        members.push(declare(&data.name, rust_type.into(), data.since_version));
    }
    let entries = lines(&block.groups, |group| format!("\n\n{}", structs(&entry_name(name, group), group, version)));
    let (lifetime, members) = (lifetime(block), members.join("\n"));
    format!("#[derive(Clone, Debug, PartialEq, Eq)]\npub struct {name}{lifetime} {{\n{members}\n}}{entries}")
}

fn entry_name(owner: &str, group: &Block) -> String {
    format!("{owner}{}", camel_case(&group.name))
}

/// The statements that write `value`, which is a block's struct.
fn writes(block: &Block, value: &str) -> String {
    let member = |name: &str| format!("{value}.{}", snake_case(name));
    let mut statements = Vec::new();
    for Field { name, offset, kind, .. } in &block.fields {
        let number = match kind {
            Kind::Required(_) => member(name),
            Kind::Optional { null, .. } => format!("{}.unwrap_or({null})", member(name)),
            Kind::Enum(Enum { integer, .. }) => format!("{}::from({})", integer.rust_type(), member(name)),
        };
        statements.push(format!("writer.field({offset}, {number});"));
    }
    for group in &block.groups {
        let (length, entries, entry) = (group.length, member(&group.name), writes(group, "entry"));
        statements.push(format!("writer.group({length}, &{entries}, |writer, entry| {{ {entry} }});"));
    }
    for data in &block.data {
        statements.push(format!(
            "writer.data({}{});",
            member(&data.name),
            if data.is_text { ".as_bytes()" } else { "" }
        ));
    }
    statements.join("\n")
}

/// The members of a block's struct, each read from `reader`.
fn reads(name: &str, block: &Block) -> String {
    let mut members = Vec::new();
    for Field { name, offset, since_version, kind } in &block.fields {
        let value = match kind {
            Kind::Required(_) => format!("reader.field({offset})?"),
            Kind::Optional { null, .. } => format!("reader.optional_field({offset}, {since_version}, {null})"),
            Kind::Enum(Enum { name, integer, .. }) if *since_version > 0 => {
                format!(
                    "reader.optional_field({offset}, {since_version}, {}).map_or({name}::Null, {name}::from)",
                    integer.null()
                )
            }
            Kind::Enum(Enum { integer, .. }) => format!("reader.field::<{}>({offset})?.into()", integer.rust_type()),
        };
        members.push((name, value));
    }
    for group in &block.groups {
        let (since_version, entry) = (group.since_version, entry_name(name, group));
        let value = format!("reader.group({since_version}, |reader| Some({entry} {{ {} }}))?", reads(&entry, group));
        members.push((&group.name, value));
    }
    for data in &block.data {
        members.push((
            &data.name,
            format!("reader.{}({})?", if data.is_text { "text" } else { "data" }, data.since_version),
        ));
    }
    lines(members, |(name, value)| format!("{}: {value},", snake_case(name)))
}

fn offsets(block: &Block) -> String {
    let Block { name, id, length, fields, .. } = block;
    let offsets =
        lines(fields, |it| format!("pub const {}: usize = {};", snake_case(&it.name).to_uppercase(), it.offset));
    format!(
        "/// Where the fields of a `{name}` lie in its block.
        pub mod {} {{
            pub const TEMPLATE_ID: u16 = {id};
            pub const BLOCK_LENGTH: usize = {length};
            {offsets}
        }}",
        snake_case(name)
    )
}
