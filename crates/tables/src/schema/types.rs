//! A schema's types. Each is read once, as a field at offset 0, and is copied to wherever it is used.

use super::element::{Element, Result};
use crate::charset::Charset;
use crate::layout::{Choice, Composite, Decimal, Enum, Field, Kind, Version};
use crate::limits;
use crate::number::{Number, Primitive};
use arrow_array::Array;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Types<'a> {
    is_big_endian: bool,
    declared: HashMap<&'a str, &'a Element>,
    read: HashMap<&'a str, Field>,
    /// The value of each `valueRef` that has been met.
    referred: HashMap<&'a str, (Arc<Enum>, u64)>,
    /// The types that are being read, outermost first.
    open: Vec<&'a Element>,
    fields_left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Required,
    Optional,
    Constant,
}

fn presence(element: &Element) -> Result<Option<Presence>> {
    match element.get("presence") {
        None => Ok(None),
        Some("required") => Ok(Some(Presence::Required)),
        Some("optional") => Ok(Some(Presence::Optional)),
        Some("constant") => Ok(Some(Presence::Constant)),
        Some(other) => Err(element.error(format_args!("presence is required, optional or constant, not {other:?}"))),
    }
}

pub fn too_deep(element: &Element) -> super::SchemaError {
    element.error(format_args!("groups and composites may nest {} deep", limits::NESTING))
}

impl<'a> Types<'a> {
    pub fn new(elements: &[&'a Element], is_big_endian: bool) -> Result<Self> {
        let mut declared = HashMap::new();
        for &element in elements {
            // Two files may include the same one.
            if declared.insert(element.require("name")?, element).is_some_and(|other| !other.is_like(element)) {
                return Err(element.error("another type has the same name"));
            }
        }
        let (read, referred, open) = Default::default();
        Ok(Self { is_big_endian, declared, read, referred, open, fields_left: limits::FIELDS })
    }

    /// Types that each use the last twice would otherwise double at every step.
    pub fn count_fields(&mut self, count: usize, element: &Element) -> Result<()> {
        let too_many = || element.error(format_args!("a schema may have {} fields, at all depths", limits::FIELDS));
        self.fields_left = self.fields_left.checked_sub(count).ok_or_else(too_many)?;
        Ok(())
    }

    /// The type of that name, for which `user` asks.
    pub fn named(&mut self, name: &'a str, user: &Element) -> Result<Field> {
        if !self.read.contains_key(name) {
            let field = match (self.declared.get(name), Primitive::named(name)) {
                (Some(element), _) => self.define(element)?,
                (None, Some(primitive)) => scalar(Number::required(primitive, self.is_big_endian)),
                (None, None) => return Err(user.error(format_args!("the schema has no type named {name:?}"))),
            };
            self.read.insert(name, field);
        }
        self.count_fields(self.read[name].column_count(), user)?;
        Ok(self.read[name].clone())
    }

    /// A `field` element's type, with what the element itself says of its presence. It has yet to be placed.
    pub fn of_field(&mut self, element: &'a Element) -> Result<Field> {
        let type_name = element.require("type")?;
        let mut field = self.named(type_name, element)?;
        let inherited = self.declared.get(type_name).map_or(Ok(None), |it| presence(it))?;
        if let Kind::Number(number) | Kind::Array(number) | Kind::Text(number, _) = &mut field.kind {
            read_null_value(element, number)?;
        }
        match presence(element)?.or(inherited) {
            Some(Presence::Constant) if field.size > 0 || element.get("valueRef").is_some() => {
                self.make_constant(&mut field, element)?;
            }
            Some(Presence::Optional) => set_optional(&mut field, true),
            Some(Presence::Required) => set_optional(&mut field, false),
            _ => {}
        }
        Ok(field)
    }

    fn define(&mut self, element: &'a Element) -> Result<Field> {
        if self.open.iter().any(|open| std::ptr::eq(*open, element)) {
            return Err(element.error("it contains itself"));
        }
        // An enum and its encoding add two to the deepest composite.
        if self.open.len() > limits::NESTING + 2 {
            return Err(too_deep(element));
        }
        self.open.push(element);
        let mut field = match element.tag.as_str() {
            "type" => self.simple(element)?,
            "enum" => self.enumeration(element)?,
            "set" => self.set(element)?,
            "composite" => self.composite(element)?,
            _ => return Err(element.error("a type is a type, an enum, a set or a composite")),
        };
        self.open.pop();
        shift(&mut field, 0, element.since()?);
        Ok(field)
    }

    fn simple(&mut self, element: &'a Element) -> Result<Field> {
        let name = element.require("primitiveType")?;
        let primitive =
            Primitive::named(name).ok_or_else(|| element.error(format_args!("{name:?} is no primitive")))?;
        let mut number = Number::required(primitive, self.is_big_endian);
        number.is_optional = presence(element)? == Some(Presence::Optional);
        read_null_value(element, &mut number)?;
        let length = element.count::<u32>("length")?.unwrap_or(1) as usize;
        let mut field = Field { size: length * primitive.size(), ..scalar(number) };
        // Variable data may leave out its length of 0.
        let is_several = length != 1 || element.get("name") == Some("varData");
        match element.get("characterEncoding") {
            Some(name) if primitive == Primitive::Char || (primitive.size() == 1 && is_several) => {
                field.kind = Charset::named(name).map_or(Kind::Bytes, |charset| Kind::Text(number, charset));
            }
            _ if primitive != Primitive::Char && length != 1 => field.kind = Kind::Array(number),
            _ => {}
        }
        if presence(element)? == Some(Presence::Constant) {
            self.make_constant(&mut field, element)?;
        }
        Ok(field)
    }

    /// The number that holds an enum or a set.
    fn encoding(&mut self, element: &'a Element) -> Result<Number> {
        let name = element.require("encodingType")?;
        let field = match Primitive::named(name) {
            Some(primitive) => scalar(Number::required(primitive, self.is_big_endian)),
            None => self.named(name, element)?,
        };
        match field.kind {
            Kind::Number(number) if number.primitive.is_integer() => Ok(number),
            Kind::Text(number, _) if field.size == 1 => Ok(number),
            _ => Err(element.error(format_args!("its encodingType, {name:?}, must be one integer or one char"))),
        }
    }

    fn enumeration(&mut self, element: &'a Element) -> Result<Field> {
        element.expect_children(&["validValue"])?;
        let mut number = self.encoding(element)?;
        read_null_value(element, &mut number)?;
        self.count_fields(1 + element.children.len(), element)?;
        let values = element.children.iter().map(|it| Ok((it.name()?, parse(it, it.value(), number.primitive)?)));
        let values = Enum::new(number, values.collect::<Result<_>>()?);
        Ok(Field { kind: Kind::Enum(Arc::new(values)), ..scalar(number) })
    }

    fn set(&mut self, element: &'a Element) -> Result<Field> {
        element.expect_children(&["choice"])?;
        let number = self.encoding(element)?;
        let bits = 8 * number.primitive.size() as u32;
        let choices = element.children.iter().map(|choice| match choice.value().parse() {
            Ok(bit) if bit < bits => Ok(Choice { name: choice.name()?, bit }),
            _ => Err(choice.error(format_args!("{:?} is not a bit from 0 to {}", choice.value(), bits - 1))),
        });
        Ok(Field { kind: Kind::Set(number, choices.collect::<Result<_>>()?), ..scalar(number) })
    }

    fn composite(&mut self, element: &'a Element) -> Result<Field> {
        element.expect_children(&["type", "enum", "set", "composite", "ref"])?;
        let (mut members, mut end) = (Vec::new(), 0);
        for child in &element.children {
            let member = match child.tag.as_str() {
                "ref" => self.named(child.require("type")?, child)?,
                _ => self.define(child)?,
            };
            self.count_fields(1, child)?;
            members.push(place(member, child, &mut end)?);
        }
        let integer = |name: &str| {
            let is_integer = |it: &Field| matches!(it.kind, Kind::Number(number) if number.primitive.is_integer());
            members.iter().position(|it| it.name.eq_ignore_ascii_case(name) && is_integer(it))
        };
        let parts = integer("mantissa").zip(integer("exponent")).filter(|_| members.len() == 2);
        let decimal = parts.map(|(mantissa, exponent)| Decimal { mantissa, exponent });
        let kind = Kind::Composite(Composite { members, null_marker: None, decimal });
        let field = Field { name: String::new(), since: Version(0), offset: 0, size: end, constant: None, kind };
        if field.depth() > limits::NESTING { Err(too_deep(element)) } else { Ok(field) }
    }

    fn make_constant(&mut self, field: &mut Field, element: &'a Element) -> Result<()> {
        let referred = element.get("valueRef").map(|it| self.referred_value(it, element)).transpose()?;
        let bytes = match (&mut field.kind, referred) {
            (Kind::Enum(ours), Some((theirs, bits))) => {
                *ours = theirs;
                ours.number.encode(bits)
            }
            (Kind::Number(number), referred) => {
                let text = referred.map(|(values, bits)| values.number.primitive.integer(bits).to_string());
                number.encode(parse(element, text.as_deref().unwrap_or(element.value()), number.primitive)?)
            }
            (Kind::Text(..), Some((_, bits))) => char::from(bits as u8).to_string().into_bytes(),
            (Kind::Text(..) | Kind::Bytes, None) if !element.value().is_empty() => element.value().into(),
            _ => return Err(element.error("a constant needs a value, or a valueRef, that suits its type")),
        };
        if let Kind::Text(..) | Kind::Bytes = field.kind {
            field.kind = Kind::Text(Number::required(Primitive::Char, false), Charset::UTF_8);
        }
        set_optional(field, false);
        self.count_fields(bytes.len() / 8, element)?;
        (field.constant, field.size, field.since) = (Some(bytes.into()), 0, Version(0));
        Ok(())
    }

    fn referred_value(&mut self, reference: &'a str, user: &Element) -> Result<(Arc<Enum>, u64)> {
        if let Some(known) = self.referred.get(reference) {
            return Ok(known.clone());
        }
        let unknown = || user.error(format_args!("its valueRef, {reference:?}, names no value of an enum"));
        let (type_name, value_name) = reference.split_once('.').ok_or_else(unknown)?;
        let Kind::Enum(values) = self.named(type_name, user)?.kind else { return Err(unknown()) };
        // The search reads every value.
        self.count_fields(values.names.len() / 256, user)?;
        let bits = values.value_named(value_name).ok_or_else(unknown)?;
        self.referred.insert(reference, (values.clone(), bits));
        Ok((values, bits))
    }
}

fn scalar(number: Number) -> Field {
    let is_text = number.primitive == Primitive::Char;
    let kind = if is_text { Kind::Text(number, Charset::Ascii) } else { Kind::Number(number) };
    Field { name: String::new(), since: Version(0), offset: 0, size: number.primitive.size(), constant: None, kind }
}

fn parse(element: &Element, text: &str, primitive: Primitive) -> Result<u64> {
    let name = || format!("{primitive:?}").to_lowercase();
    primitive.parse(text).ok_or_else(|| element.error(format_args!("{text:?} is not a value of {}", name())))
}

fn read_null_value(element: &Element, number: &mut Number) -> Result<()> {
    if let Some(text) = element.get("nullValue") {
        number.null = parse(element, text, number.primitive)?;
    }
    Ok(())
}

fn set_optional(field: &mut Field, is_optional: bool) {
    match &mut field.kind {
        Kind::Number(number) | Kind::Array(number) | Kind::Text(number, _) => {
            number.is_optional = is_optional && field.constant.is_none();
        }
        // The standard marks a composite as null in its first member. Otherwise each member has its own presence.
        Kind::Composite(Composite { members, null_marker, decimal }) if is_optional => {
            *null_marker = decimal.map(|it| it.mantissa).or(members.iter().position(|member| member.size > 0));
            if let Some(index) = *null_marker {
                set_optional(&mut members[index], true);
            }
        }
        _ => {}
    }
}

/// Gives a type the name, the offset and the version of the field or member that uses it. `end` is that of the last.
pub fn place(mut field: Field, element: &Element, end: &mut usize) -> Result<Field> {
    // Aeron's generator reads an offset of 0 as none.
    let offset = element.count::<u32>("offset")?.filter(|&offset| offset > 0).map_or(*end, |offset| offset as usize);
    if offset < *end && field.size > 0 {
        return Err(element.error(format_args!("its offset is {offset}, and what comes before it ends at {end}")));
    }
    *end = (offset + field.size).max(*end);
    if *end > limits::BLOCK_BYTES {
        return Err(element.error(format_args!("a block may have {} MiB", limits::BLOCK_BYTES >> 20)));
    }
    field.name = element.name()?;
    shift(&mut field, offset, element.since()?);
    Ok(field)
}

fn shift(field: &mut Field, offset: usize, since: Version) {
    field.offset += offset;
    // A constant needs nothing from the wire, so every version has it.
    if field.constant.is_none() {
        field.since = field.since.max(since);
    }
    if let Kind::Composite(composite) = &mut field.kind {
        composite.members.iter_mut().for_each(|member| shift(member, offset, since));
    }
}
