//! What bounds the time and memory that a schema or a message can take. The manual states each.

/// Of a schema, with all that it includes.
pub const SCHEMA_BYTES: usize = 8 << 20;
pub const INCLUDES: usize = 256;
/// Elements within elements, across includes. The XML parser recurses.
pub const XML_DEPTH: usize = 64;
/// Of one element. The XML parser compares each with every other, as it does the namespaces that are in scope.
pub const ATTRIBUTES: usize = 64;
pub const NAMESPACES: usize = 16;
/// Groups and composites within each other.
pub const NESTING: usize = 16;
/// Over all templates and types, with the members of a composite and the choices of a set counted at each use.
pub const FIELDS: usize = 200_000;
pub const NAME_BYTES: usize = 255;
/// Of the fixed fields of a message, or of one entry of a group.
pub const BLOCK_BYTES: usize = 1 << 20;

/// The most that a message of this length may weigh once decoded. An entry of a group can take no bytes at all, so a
/// few bytes can claim billions.
#[inline]
pub fn decoded_bytes(message_length: usize) -> usize {
    (16 << 20) + 256 * message_length
}
