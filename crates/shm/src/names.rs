//! The names of a driver's files.

use rusteron_client::bindings::{AERON_CNC_FILE, AERON_IMAGES_DIR, AERON_LOSS_REPORT_FILE, AERON_PUBLICATIONS_DIR};

pub const CNC_FILE: &str = text(AERON_CNC_FILE);
pub const LOSS_REPORT_FILE: &str = text(AERON_LOSS_REPORT_FILE);
pub const IMAGES_DIRECTORY: &str = text(AERON_IMAGES_DIR);
pub const PUBLICATIONS_DIRECTORY: &str = text(AERON_PUBLICATIONS_DIR);

/// A C string without its final zero.
const fn text(terminated: &'static [u8]) -> &'static str {
    match str::from_utf8(terminated.split_at(terminated.len() - 1).0) {
        Ok(text) => text,
        Err(_) => panic!("Aeron's names are ASCII"),
    }
}
