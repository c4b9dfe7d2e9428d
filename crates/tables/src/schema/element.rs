//! An element of a schema's XML, and the errors that point at one.

use crate::layout::Version;
use crate::limits;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::str::FromStr;

/// Why a schema cannot be used. It names the file, and the line if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(pub(super) String);

pub type Result<T> = std::result::Result<T, SchemaError>;

pub struct XmlFile {
    pub path: PathBuf,
    pub text: String,
}

impl XmlFile {
    pub fn error_at(&self, offset: usize, cause: impl Display) -> SchemaError {
        let line = 1 + self.text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count();
        SchemaError(format!("{}:{line}: {cause}", self.path.display()))
    }
}

pub struct Element {
    /// With no namespace, since each edition of the standard has its own.
    pub tag: String,
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
    pub file: Rc<XmlFile>,
    pub offset: usize,
}

impl Element {
    pub fn error(&self, cause: impl Display) -> SchemaError {
        let name = self.get("name").filter(|name| name.len() <= limits::NAME_BYTES);
        let name = name.map(|name| format!(" {name:?}")).unwrap_or_default();
        self.file.error_at(self.offset, format_args!("{}{name}: {cause}", self.tag))
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| trimmed(value))
    }

    pub fn require(&self, attribute: &str) -> Result<&str> {
        self.get(attribute).ok_or_else(|| self.error(format_args!("it needs the attribute {attribute}")))
    }

    pub fn count<T: FromStr>(&self, attribute: &str) -> Result<Option<T>> {
        let wrong = |text| self.error(format_args!("{attribute} is {text:?}, which is not a whole number in range"));
        self.get(attribute).map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }

    pub fn since(&self) -> Result<Version> {
        Ok(Version(self.count("sinceVersion")?.unwrap_or(0)))
    }

    /// A name that is safe for a column or a file, and that cannot be taken for an enum's unnamed value.
    pub fn name(&self) -> Result<String> {
        let name = self.require("name")?;
        let is_word = name.chars().all(|it| it.is_alphanumeric() || it == '_');
        if !is_word || name.bytes().all(|it| it.is_ascii_digit()) || name.len() > limits::NAME_BYTES {
            let limit = limits::NAME_BYTES;
            return Err(
                self.error(format_args!("a name is up to {limit} letters, digits and underscores, and no number"))
            );
        }
        Ok(name.to_owned())
    }

    pub fn value(&self) -> &str {
        trimmed(&self.text)
    }

    /// Whether the two say the same, wherever they are.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.tag, &self.attributes, self.text.trim()) == (&other.tag, &other.attributes, other.text.trim())
            && self.children.len() == other.children.len()
            && self.children.iter().zip(&other.children).all(|(ours, theirs)| ours.is_like(theirs))
    }

    /// Fails if two of its children have one name, or if one has none of these tags.
    pub fn expect_children(&self, tags: &[&str]) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        for child in &self.children {
            if !tags.contains(&child.tag.as_str()) {
                return Err(child.error(format_args!("a {} holds only: {}", self.tag, tags.join(", "))));
            }
            if !names.insert(child.require("name")?) {
                return Err(child.error("another beside it has the same name"));
            }
        }
        Ok(())
    }
}

/// A lone space is a value of `char`.
fn trimmed(text: &str) -> &str {
    if text == " " { text } else { text.trim_ascii() }
}
