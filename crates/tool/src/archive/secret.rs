//! The secret that removing data over UDP needs. The Archive and its clients read it in the same way.

use crate::console::say;
use crate::failure::{Exit, Result};
use aconn_base::config::Secret;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub const VARIABLE: &str = aconn_launcher::SECRET_VARIABLE;
/// The most that is read of a secret's file. It is more than any secret has, so that a wrong file is not read to its
/// end.
const MAX_FILE_BYTES: u64 = 1 << 16;

/// The secret in `file`, or else the one in the environment, if there is one.
pub fn read(file: Option<&Path>) -> Result<Option<Secret>> {
    match file {
        Some(path) => {
            if path.metadata().is_ok_and(|facts| facts.is_file() && facts.mode() & libc::S_IROTH != 0) {
                say(format_args!("--secret-file {} is readable by all users. Run chmod o-r on it", path.display()));
            }
            let mut bytes = Vec::new();
            let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
            let secret = read.map_err(|error| Exit::Usage.because(error)).and_then(|_| parse(bytes));
            secret.map(Some).map_err(|failure| failure.within(format_args!("--secret-file {}", path.display())))
        }
        None => {
            let value = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
            value.map(|value| parse(value.into_vec())).transpose().map_err(|failure| failure.within(VARIABLE))
        }
    }
}

/// A byte-order mark, and white space at either end, are no part of the secret.
fn parse(bytes: Vec<u8>) -> Result<Secret> {
    let not_text = "it is not UTF-8 text. Make a secret with `head -c 32 /dev/urandom | base64`";
    let text = String::from_utf8(bytes).map_err(|_| Exit::Usage.because(not_text))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(Exit::Usage.because("it holds no secret")),
        secret => serde_json::from_value(secret.into()).map_err(|error| Exit::Usage.because(error)),
    }
}
