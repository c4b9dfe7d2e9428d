//! Reads an SBE schema: its header, and the layout of each template.

mod element;
mod types;
mod xml;

pub use element::SchemaError;

use crate::layout::{Body, Data, Dimensions, Field, Group, Header, Kind, Schema, Slot, Template, Version};
use crate::limits;
use element::{Element, Result};
use std::collections::HashSet;
use std::path::Path;
use types::{Types, place, too_deep};

impl Schema {
    /// Reads a schema's file, and those that it includes.
    pub fn read(path: &Path) -> Result<Self> {
        compile(&xml::read(path)?)
    }

    /// Reads a schema that includes nothing. It opens no file.
    pub fn parse(xml: &[u8]) -> Result<Self> {
        compile(&xml::parse(xml)?)
    }
}

fn compile(root: &Element) -> Result<Schema> {
    if root.tag != "messageSchema" {
        return Err(root.error("an SBE schema begins with messageSchema"));
    }
    let is_big_endian = match root.get("byteOrder") {
        None | Some("littleEndian") => false,
        Some("bigEndian") => true,
        Some(other) => return Err(root.error(format_args!("byteOrder is littleEndian or bigEndian, not {other:?}"))),
    };
    let (mut type_elements, mut messages) = (Vec::new(), Vec::new());
    sort_declarations(root, &mut type_elements, &mut messages)?;
    let mut types = Types::new(&type_elements, is_big_endian)?;
    let header = header(&mut types, root)?;

    let (mut templates, mut template_ids, mut ids, mut names) =
        (Vec::new(), Vec::new(), HashSet::new(), HashSet::new());
    for message in messages {
        let (name, id) = (message.name()?, message.count("id")?.ok_or_else(|| message.error("it needs an id"))?);
        if !ids.insert(id) || !names.insert(name.clone()) {
            return Err(message.error("another message has the same name or id"));
        }
        let mut reader = TemplateReader { types: &mut types, body_count: 0, data_count: 0 };
        let body = reader.body(message, 0)?;
        template_ids.push((id, templates.len()));
        let TemplateReader { body_count, data_count, .. } = reader;
        templates.push(Template { name, body, body_count, data_count, columns: Default::default() });
    }
    if templates.is_empty() {
        return Err(root.error("it has no message"));
    }
    template_ids.sort_unstable();
    let version = Version(root.count("version")?.unwrap_or(0));
    Ok(Schema { id: root.count("id")?, version, header, templates, template_ids })
}

/// An included file brings its own root, so these wrappers come at any depth.
fn sort_declarations<'a>(
    parent: &'a Element,
    types: &mut Vec<&'a Element>,
    messages: &mut Vec<&'a Element>,
) -> Result<()> {
    for child in &parent.children {
        match child.tag.as_str() {
            "messageSchema" | "types" | "messages" => sort_declarations(child, types, messages)?,
            "type" | "enum" | "set" | "composite" => types.push(child),
            "message" => messages.push(child),
            _ => return Err(child.error("a schema holds only types and messages")),
        }
    }
    Ok(())
}

/// The composite that comes before a message, a group or variable data.
struct HeaderType<'a> {
    name: &'a str,
    composite: Field,
    user: &'a Element,
}

impl<'a> HeaderType<'a> {
    fn named(types: &mut Types<'a>, name: &'a str, user: &'a Element) -> Result<Self> {
        Ok(Self { name, composite: types.named(name, user)?, user })
    }

    fn member(&self, name: &str) -> Option<&Field> {
        self.composite.members().iter().find(|member| member.name == name)
    }

    fn slot(&self, name: &str) -> Result<Slot> {
        match self.member(name) {
            Some(&Field { kind: Kind::Number(number), offset, ref constant, .. }) if number.primitive.is_integer() => {
                Ok(Slot { offset, number, constant: constant.as_ref().map(|bytes| number.read(bytes)) })
            }
            _ => Err(self.user.error(format_args!("{:?} must be a composite with the integer {name}", self.name))),
        }
    }

    fn dimensions(&self) -> Result<Dimensions> {
        Ok(Dimensions {
            size: self.composite.size,
            block_length: self.slot("blockLength")?,
            group_count: self.slot("numGroups").ok(),
            data_count: self.slot("numVarDataFields").ok(),
        })
    }
}

fn header<'a>(types: &mut Types<'a>, root: &'a Element) -> Result<Header> {
    let header = HeaderType::named(types, root.get("headerType").unwrap_or("messageHeader"), root)?;
    Ok(Header::new(header.dimensions()?, header.slot("templateId")?, header.slot("schemaId")?, header.slot("version")?))
}

struct TemplateReader<'t, 'a> {
    types: &'t mut Types<'a>,
    body_count: usize,
    data_count: usize,
}

impl<'a> TemplateReader<'_, 'a> {
    fn body(&mut self, element: &'a Element, depth: usize) -> Result<Body> {
        element.expect_children(&["field", "group", "data"])?;
        if depth > limits::NESTING {
            return Err(too_deep(element));
        }
        self.types.count_fields(1, element)?;
        let index = self.body_count;
        self.body_count += 1;
        let (mut fields, mut groups, mut data, mut block_length) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for child in &element.children {
            match child.tag.as_str() {
                "field" if groups.is_empty() && data.is_empty() => {
                    let field = place(self.types.of_field(child)?, child, &mut block_length)?;
                    if depth + field.depth() > limits::NESTING {
                        return Err(too_deep(child));
                    }
                    fields.push(field);
                }
                "group" if data.is_empty() => groups.push(self.group(child, depth + 1)?),
                "data" => data.push(self.data(child)?),
                _ => return Err(child.error("fields come first, then groups, and then data")),
            }
        }
        if let Some(stated) = element.count::<usize>("blockLength")?.filter(|it| (1..block_length).contains(it)) {
            return Err(element.error(format_args!("its blockLength is {stated}, and its fields take {block_length}")));
        }
        let column_count = 1 + fields.iter().map(Field::column_count).sum::<usize>() + groups.len() + data.len();
        let fallible_fields = fields.iter().filter(|field| field.is_fallible()).cloned().collect();
        Ok(Body { index, fields, groups, data, block_length, fallible_fields, weight: block_length + 8 * column_count })
    }

    fn group(&mut self, element: &'a Element, depth: usize) -> Result<Group> {
        let type_name = element.get("dimensionType").unwrap_or("groupSizeEncoding");
        let header = HeaderType::named(self.types, type_name, element)?;
        Ok(Group {
            name: element.name()?,
            since: element.since()?,
            dimensions: header.dimensions()?,
            entry_count: header.slot("numInGroup")?,
            entry: self.body(element, depth)?,
        })
    }

    fn data(&mut self, element: &'a Element) -> Result<Data> {
        let header = HeaderType::named(self.types, element.require("type")?, element)?;
        let length = header.slot("length")?;
        let bytes = header.member("varData").filter(|bytes| bytes.offset > length.offset).ok_or_else(|| {
            element.error(format_args!("{:?} must be a composite with length and then varData", header.name))
        })?;
        self.data_count += 1;
        Ok(Data {
            index: self.data_count - 1,
            name: element.name()?,
            since: element.since()?,
            length,
            header_size: bytes.offset,
            charset: if let Kind::Text(_, charset) = bytes.kind { Some(charset) } else { None },
        })
    }
}
