//! Writes every generated file of the repository. With `--check` it writes nothing, and fails if one is stale.

mod aeron_headers;
mod aeron_java;
mod aeron_source;
mod header;
mod java;
mod python;
mod rust;
mod sbe;
mod schema;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

const USAGE: &str = "usage: cargo xtask [--check]";

/// What a file should hold. The generators run in the repository's root, and every path starts from there.
struct Generated {
    path: String,
    text: String,
}

impl Generated {
    fn new(path: impl Into<String>, text: String) -> Self {
        Self { path: path.into(), text }
    }

    fn is_stale(&self) -> bool {
        !fs::read(&self.path).is_ok_and(|found| found == self.text.as_bytes())
    }
}

fn generate() -> Vec<Generated> {
    let mut files = vec![header::file(), python::file(), rust::file()];
    files.extend(schema::files());
    files.extend(java::files());
    let aeron = aeron_source::find();
    files.push(aeron_headers::file(&aeron));
    files.push(aeron_java::file(&aeron));
    files.extend(sbe::files(&aeron));
    files
}

fn main() -> ExitCode {
    let only_checks = match Vec::from_iter(env::args().skip(1)).as_slice() {
        [] => false,
        [flag] if flag == "--check" => true,
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    let package = env::var_os("CARGO_MANIFEST_DIR").expect(USAGE);
    env::set_current_dir(Path::new(&package).join("..")).unwrap();

    let mut status = ExitCode::SUCCESS;
    for file in generate().into_iter().filter(Generated::is_stale) {
        if only_checks {
            eprintln!("{} is stale: run `cargo xtask`", file.path);
            status = ExitCode::FAILURE;
        } else {
            fs::write(&file.path, &file.text).expect(&file.path);
            println!("wrote {}", file.path);
        }
    }
    status
}
