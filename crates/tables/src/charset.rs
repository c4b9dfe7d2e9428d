//! The character encodings of text in messages.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// The web's encodings, which `Other` has, take this and `Latin1` for Windows-1252. Java's codecs do not.
    Ascii,
    Latin1,
    /// Big-endian, unless it begins with a byte order mark.
    Utf16,
    Other(&'static Encoding),
}

impl Charset {
    pub const UTF_8: Self = Self::Other(UTF_8);

    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "ascii" | "usascii" => Some(Self::Ascii),
            "iso88591" | "latin1" => Some(Self::Latin1),
            "utf16" => Some(Self::Utf16),
            "utf8" => Some(Self::UTF_8),
            _ => Encoding::for_label_no_replacement(name.as_bytes()).map(Self::Other),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ascii => "US-ASCII",
            Self::Latin1 => "ISO-8859-1",
            Self::Utf16 => "UTF-16",
            Self::Other(encoding) => encoding.name(),
        }
    }

    /// Whether bytes below 128 are the characters that they are in ASCII.
    #[inline]
    pub fn extends_ascii(self) -> bool {
        match self {
            Self::Ascii | Self::Latin1 => true,
            Self::Utf16 => false,
            Self::Other(encoding) => encoding.is_ascii_compatible(),
        }
    }

    /// Whether its text is already UTF-8.
    #[inline]
    pub fn is_within_utf_8(self) -> bool {
        self == Self::Ascii || self == Self::UTF_8
    }

    /// None if the bytes are not text in this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => return None,
            (Self::Ascii, _) => (UTF_8, bytes),
            (Self::Latin1, _) => return Some(encoding_rs::mem::decode_latin1(bytes)),
            (Self::Utf16, [0xFF, 0xFE, rest @ ..]) => (UTF_16LE, rest),
            (Self::Utf16, [0xFE, 0xFF, rest @ ..] | rest) => (UTF_16BE, rest),
            (Self::Other(encoding), _) => (encoding, bytes),
        };
        match encoding == UTF_8 {
            true => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            false => encoding.decode_without_bom_handling_and_without_replacement(bytes),
        }
    }

    /// The text of a field of fixed length, which ends at its first NUL.
    #[inline]
    pub fn unpadded(self, bytes: &[u8]) -> &[u8] {
        let is_wide = matches!(self, Self::Utf16) || self == Self::Other(UTF_16LE) || self == Self::Other(UTF_16BE);
        let end = match is_wide {
            true => bytes.chunks(2).position(|unit| unit.iter().all(|&byte| byte == 0)).map(|units| 2 * units),
            false => bytes.iter().position(|&byte| byte == 0),
        };
        &bytes[..end.unwrap_or(bytes.len())]
    }
}
