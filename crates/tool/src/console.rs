//! Text for people: notes on stderr, and tables on stdout.

use crate::failure::{Exit, Result};
use aconn_base::report::printable;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

/// One line on stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub fn say(text: impl Display) {
    _ = io::stderr().write_all(format!("aconn: {}\n", printable(&text.to_string())).as_bytes());
}

/// Turns the result of a write to stdout into a command's. False if the reader has gone, which is no failure.
pub fn was_written(result: io::Result<()>) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Exit::Failed.because(format_args!("cannot write to standard output: {error}"))),
    }
}

/// Standard output, with no buffer. Unlike `io::stdout`, it does not take a descriptor that cannot be written for a
/// success.
pub fn open_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Writes `text` to standard output. False if the reader has gone.
pub fn print(text: &str) -> Result<bool> {
    was_written(open_stdout().and_then(|mut stdout| stdout.write_all(text.as_bytes())))
}

/// Aligned columns. The last is not padded, so it is the place for long or wide text.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines = vec![headings.map(str::to_owned)];
    lines.extend(rows.map(|row| row.map(|cell| printable(&cell))));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 < N { width(column) + 2 } else { 0 });
    let render = |line: &[String; N]| line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
    lines.iter().map(render).map(|line: String| line + "\n").collect()
}
