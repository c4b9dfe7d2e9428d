//! Reads an SBE schema: as much of the standard as Aeron uses. Anything else stops the generator.

use roxmltree::Node;
use std::str::FromStr;

pub struct Schema<'a>(Node<'a, 'a>);

/// A message, or an entry of one of its groups. On the wire it is a block of fields, then groups, then data.
pub struct Block {
    pub name: String,
    /// A message's template id.
    pub id: u16,
    pub since_version: u16,
    pub length: usize,
    pub fields: Vec<Field>,
    pub groups: Vec<Block>,
    pub data: Vec<Data>,
}

pub struct Field {
    pub name: String,
    pub offset: usize,
    pub since_version: u16,
    pub kind: Kind,
}

pub enum Kind {
    Required(Integer),
    /// The schema calls it optional, or older versions lack it.
    Optional {
        integer: Integer,
        null: String,
    },
    Enum(Enum),
}

#[derive(Clone, Copy)]
pub struct Integer {
    is_signed: bool,
    bytes: usize,
}

pub struct Enum {
    pub name: String,
    pub integer: Integer,
    pub values: Vec<(String, i64)>,
}

/// A field of variable length.
pub struct Data {
    pub name: String,
    pub since_version: u16,
    pub is_text: bool,
}

impl Integer {
    fn named(name: &str) -> Self {
        let bits = name.trim_start_matches('u').strip_prefix("int").and_then(|bits| bits.parse::<usize>().ok());
        let bits = bits.unwrap_or_else(|| panic!("the type {name} is not supported"));
        Self { is_signed: !name.starts_with('u'), bytes: bits / 8 }
    }

    pub fn rust_type(self) -> String {
        format!("{}{}", if self.is_signed { 'i' } else { 'u' }, 8 * self.bytes)
    }

    /// SBE's null, unless a type names another.
    pub fn null(self) -> String {
        format!("{}::{}", self.rust_type(), if self.is_signed { "MIN" } else { "MAX" })
    }
}

impl Kind {
    fn bytes(&self) -> usize {
        match self {
            Self::Required(integer) | Self::Optional { integer, .. } | Self::Enum(Enum { integer, .. }) => {
                integer.bytes
            }
        }
    }
}

fn text<'a>(node: Node<'a, 'a>, attribute: &str) -> &'a str {
    node.attribute(attribute).unwrap_or_else(|| panic!("{node:?} has no {attribute}"))
}

fn number<T: FromStr>(node: Node, attribute: &str) -> Option<T> {
    let parse = |text: &str| text.parse().unwrap_or_else(|_| panic!("the {attribute} of {node:?} is not a number"));
    node.attribute(attribute).map(parse)
}

fn since_version(node: Node) -> u16 {
    number(node, "sinceVersion").unwrap_or(0)
}

fn children<'a>(node: Node<'a, 'a>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == tag)
}

impl<'a> Schema<'a> {
    pub fn new(root: Node<'a, 'a>) -> Self {
        let schema = Self(root);
        assert_eq!(text(root, "byteOrder"), "littleEndian");
        schema.require_composite("messageHeader", &["uint16"; 4]);
        schema
    }

    pub fn id(&self) -> u16 {
        number(self.0, "id").expect("a schema has an id")
    }

    pub fn message(&self, name: &str) -> Block {
        let found = children(self.0, "message").find(|message| text(*message, "name") == name);
        self.block(found.unwrap_or_else(|| panic!("schema {} has no message {name}", self.id())))
    }

    fn type_named(&self, name: &str) -> Option<Node<'a, 'a>> {
        children(self.0, "types").flat_map(|types| types.children()).find(|it| it.attribute("name") == Some(name))
    }

    /// The codecs' `Reader` and `Writer` know only one layout for each of a schema's composites.
    fn require_composite(&self, name: &str, expected: &[&str]) -> Node<'a, 'a> {
        let composite = self.type_named(name).unwrap_or_else(|| panic!("there is no type {name}"));
        let members = Vec::from_iter(children(composite, "type").map(|member| text(member, "primitiveType")));
        assert_eq!(members, expected, "the layout of {name} is not supported");
        composite
    }

    fn block(&self, node: Node<'a, 'a>) -> Block {
        let (mut fields, mut end) = (Vec::new(), 0);
        for field in children(node, "field") {
            let (offset, kind) = (number(field, "offset").unwrap_or(end), self.kind(field));
            end = offset + kind.bytes();
            fields.push(Field { name: text(field, "name").into(), offset, since_version: since_version(field), kind });
        }
        Block {
            name: text(node, "name").into(),
            id: number(node, "id").expect("a message or a group has an id"),
            since_version: since_version(node),
            length: number(node, "blockLength").unwrap_or(end),
            fields,
            groups: children(node, "group").map(|group| self.group(group)).collect(),
            data: children(node, "data").map(|data| self.data(data)).collect(),
        }
    }

    fn group(&self, node: Node<'a, 'a>) -> Block {
        self.require_composite(node.attribute("dimensionType").unwrap_or("groupSizeEncoding"), &["uint16"; 2]);
        self.block(node)
    }

    fn data(&self, node: Node<'a, 'a>) -> Data {
        let encoding = self.require_composite(text(node, "type"), &["uint32", "uint8"]);
        let is_text = children(encoding, "type").any(|member| member.has_attribute("characterEncoding"));
        Data { name: text(node, "name").into(), since_version: since_version(node), is_text }
    }

    fn kind(&self, field: Node<'a, 'a>) -> Kind {
        let type_name = text(field, "type");
        let declared = self.type_named(type_name);
        let of_type = |attribute| declared.and_then(|declared| declared.attribute(attribute));
        let presence = field.attribute("presence").or(of_type("presence"));
        assert!(presence != Some("constant") && of_type("length").is_none(), "{field:?} is not supported");
        if let Some(declared) = declared.filter(|declared| declared.has_tag_name("enum")) {
            return Kind::Enum(enumeration(declared));
        }
        let integer = Integer::named(of_type("primitiveType").unwrap_or(type_name));
        if presence == Some("optional") || since_version(field) > 0 {
            Kind::Optional { integer, null: of_type("nullValue").map_or(integer.null(), String::from) }
        } else {
            Kind::Required(integer)
        }
    }
}

fn enumeration<'a>(node: Node<'a, 'a>) -> Enum {
    assert!(!node.has_attribute("nullValue"), "{node:?} is not supported");
    let value = |value: Node<'a, 'a>| {
        let number = value.text().and_then(|text| text.trim().parse().ok());
        (text(value, "name").into(), number.expect("a valid value is a number"))
    };
    Enum {
        name: text(node, "name").into(),
        integer: Integer::named(text(node, "encodingType")),
        values: children(node, "validValue").map(value).collect(),
    }
}
