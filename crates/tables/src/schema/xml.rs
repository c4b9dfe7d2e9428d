//! Reads a schema's files into one tree of elements, with what they include in place.

use super::element::{Element, Result, SchemaError, XmlFile};
use crate::limits;
use encoding_rs::{Encoding, UTF_8};
use roxmltree::{Document, Node};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct Loader {
    bytes_left: usize,
    includes_left: usize,
    /// The included files that are being read, outermost first. None where a schema has no file, and may include none.
    open_includes: Option<Vec<PathBuf>>,
}

pub fn read(path: &Path) -> Result<Element> {
    let mut loader = Loader::new(Some(Vec::new()));
    let bytes = loader.read(path).map_err(|error| SchemaError(format!("{}: {error}", path.display())))?;
    loader.parse(path, &bytes, &[], 0)
}

pub fn parse(bytes: &[u8]) -> Result<Element> {
    Loader::new(None).parse(Path::new("the schema"), bytes, &[], 0)
}

impl Loader {
    fn new(open_includes: Option<Vec<PathBuf>>) -> Self {
        Self { bytes_left: limits::SCHEMA_BYTES, includes_left: limits::INCLUDES, open_includes }
    }

    /// Reads at most one byte too many.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(self.bytes_left as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// `steps` lead from the document to the element that is wanted: each is a child's number, from 1.
    fn parse(&mut self, path: &Path, bytes: &[u8], steps: &[usize], depth: usize) -> Result<Element> {
        let refuse = |cause: &str| SchemaError(format!("{}: {cause}", path.display()));
        let too_long = || refuse(&format!("a schema may have {} MiB, with its includes", limits::SCHEMA_BYTES >> 20));
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or_else(too_long)?;
        let (text, encoding, has_errors) = declared_encoding(bytes).unwrap_or(UTF_8).decode(bytes);
        let file = Rc::new(XmlFile { path: path.to_owned(), text: text.into_owned() });
        if has_errors {
            let offset = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            let cause = format_args!("it is not {}: name its encoding in the XML declaration", encoding.name());
            return Err(file.error_at(offset, cause));
        }
        check_shape(&file, depth)?;
        let document = Document::parse(&file.text).map_err(|error| refuse(&format!("it is not XML: {error}")))?;
        let mut node = if steps.is_empty() { document.root_element() } else { document.root() };
        for step in steps {
            let child = node.children().filter(Node::is_element).nth(step.wrapping_sub(1));
            node = child.ok_or_else(|| refuse("it has no element where the xpointer of its include points"))?;
        }
        self.convert(node, &file, depth)
    }

    fn convert(&mut self, node: Node, file: &Rc<XmlFile>, depth: usize) -> Result<Element> {
        let plain_attributes = node.attributes().filter(|it| it.namespace().is_none());
        let mut element = Element {
            tag: node.tag_name().name().to_owned(),
            attributes: plain_attributes.map(|it| (it.name().to_owned(), it.value().to_owned())).collect(),
            text: node.children().filter(Node::is_text).filter_map(|it| it.text()).collect(),
            children: Vec::new(),
            file: file.clone(),
            offset: node.range().start,
        };
        if element.tag == "include" {
            return self.include(&element, depth + 1);
        }
        element.attributes.sort_unstable();
        for child in node.children().filter(Node::is_element) {
            element.children.push(self.convert(child, file, depth + 1)?);
        }
        Ok(element)
    }

    fn include(&mut self, include: &Element, depth: usize) -> Result<Element> {
        let href = include.require("href")?;
        if href.contains("://") || include.get("parse").is_some_and(|it| it != "xml") {
            return Err(include.error(format_args!("{href:?} is refused: only XML is included, and only by its path")));
        }
        let steps = include.get("xpointer").map_or(Some(Vec::new()), xpointer_steps);
        let steps = steps.ok_or_else(|| include.error("an xpointer must be of the form element(/1/2)"))?;
        let too_many = || include.error(format_args!("a schema may have {} includes", limits::INCLUDES));
        self.includes_left = self.includes_left.checked_sub(1).ok_or_else(too_many)?;

        let open = self.open_includes.as_mut().ok_or_else(|| include.error("only a schema in a file can include"))?;
        let path = include.file.path.with_file_name("").join(href);
        let unreadable = |error: io::Error| include.error(format_args!("{}: {error}", path.display()));
        let real_path = path.canonicalize().map_err(unreadable)?;
        // A pipe or a device might never answer.
        if !real_path.is_file() {
            return Err(include.error(format_args!("{} is not a plain file", path.display())));
        }
        if open.contains(&real_path) {
            return Err(include.error(format_args!("{} includes itself", path.display())));
        }
        open.push(real_path);
        let bytes = self.read(&path).map_err(unreadable)?;
        let element = self.parse(&path, &bytes, &steps, depth);
        self.open_includes.as_mut().and_then(Vec::pop);
        element
    }
}

fn xpointer_steps(xpointer: &str) -> Option<Vec<usize>> {
    xpointer.strip_prefix("element(/")?.strip_suffix(')')?.split('/').map(|step| step.parse().ok()).collect()
}

/// What `<?xml version="1.0" encoding="..."?>` names. A declaration that can be read as ASCII is not in UTF-16.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = str::from_utf8(bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?).ok()?;
    let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

/// Refuses entities, and what would overflow the XML parser's stack or take it minutes. All else is left to the parser.
fn check_shape(file: &XmlFile, outer_depth: usize) -> Result<()> {
    const UNPARSED: [(&str, &str); 3] = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
    // For each open element, how many namespaces are in scope.
    let mut scopes: Vec<usize> = Vec::new();
    let mut rest = file.text.as_str();
    while let Some(start) = rest.find('<') {
        rest = &rest[start..];
        let offset = file.text.len() - rest.len();
        if let Some((open, close)) = UNPARSED.iter().find(|(open, _)| rest.starts_with(open)) {
            rest = rest[open.len()..].split_once(close).map_or("", |(_, after)| after);
            continue;
        }
        if rest.starts_with("<!") {
            return Err(file.error_at(offset, "a DOCTYPE is refused, since it can declare entities: use xi:include"));
        }
        let Tag { length, attributes, namespaces } = Tag::at_start_of(rest);
        let tag;
        (tag, rest) = rest.split_at(length);
        if tag.starts_with("</") {
            scopes.pop();
            continue;
        }
        let namespaces = namespaces + scopes.last().unwrap_or(&0);
        let measures = [
            (outer_depth + scopes.len() + 1, limits::XML_DEPTH, "levels of elements"),
            (attributes, limits::ATTRIBUTES, "attributes on an element"),
            (namespaces, limits::NAMESPACES, "namespaces in scope"),
        ];
        if let Some((_, limit, what)) = measures.iter().find(|(count, limit, _)| count > limit) {
            return Err(file.error_at(offset, format_args!("a schema may have {limit} {what}")));
        }
        if !tag.ends_with("/>") {
            scopes.push(namespaces);
        }
    }
    Ok(())
}

struct Tag {
    length: usize,
    attributes: usize,
    namespaces: usize,
}

impl Tag {
    fn at_start_of(text: &str) -> Self {
        let (mut rest, mut attributes, mut namespaces) = (text, 0, 0);
        loop {
            let Some(end) = rest.find(['>', '"', '\'']) else {
                return Self { length: text.len(), attributes, namespaces };
            };
            let (before, mark, after) = (&rest[..end], &rest[end..=end], &rest[end + 1..]);
            if mark == ">" {
                return Self { length: text.len() - after.len(), attributes, namespaces };
            }
            (attributes, namespaces) = (attributes + 1, namespaces + usize::from(before.contains("xmlns")));
            rest = after.split_once(mark).map_or("", |(_, after)| after);
        }
    }
}
