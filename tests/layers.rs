//! The library's modules use each other in one direction only, and `unsafe` stays where it is expected.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may use those of earlier rows, and in the first row its neighbours.
const LAYERS: &[&[&str]] = &[
    &["config", "deadline", "error", "event", "logging", "memory", "metrics", "os", "report"],
    &["shm"],
    &["aeron"],
    &["runtime"],
    &["source", "sink"],
    &["cluster"],
    &["ffi", "tool"],
    &["bin"],
];
const MAY_BE_UNSAFE: &[&str] =
    &["aeron", "ffi", "os", "logging.rs", "shm", "source/follow/journal.rs", "source/lent.rs"];
/// Where the modules that may be unsafe are declared.
const MAY_ALLOW_UNSAFE: &[&str] = &["lib.rs", "source/mod.rs", "source/follow/mod.rs"];

struct File {
    /// Within `src`.
    path: PathBuf,
    /// Without comments and inline test modules.
    code: String,
}

impl File {
    fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        let (mut code, mut lines) = (String::new(), text.lines().peekable());
        while let Some(line) = lines.next() {
            if line == "#[cfg(test)]" && lines.peek().is_some_and(|next| next.contains("mod ") && next.ends_with('{')) {
                lines.find(|line| *line == "}");
            } else if !line.trim_start().starts_with("//") {
                code.extend([line, "\n"]);
            }
        }
        Self { path: path.into(), code }
    }

    fn module(&self) -> &str {
        self.path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
    }

    fn is_within(&self, places: &[&str]) -> bool {
        places.iter().any(|place| self.path.starts_with(place))
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.code.split(|letter| !is_in_word(letter))
    }

    /// The top-level modules that it names: through `crate`, or through enough of `super`.
    fn imports(&self) -> Vec<&str> {
        let depth = self.path.iter().count() - usize::from(self.path.ends_with("mod.rs"));
        let roots = ["crate::".to_owned(), "super::".repeat(depth)];
        let paths = roots.iter().flat_map(|root| self.code.split(root.as_str()).skip(1));
        paths.flat_map(first_segments).filter(|name| layer(name).is_some()).collect()
    }

    fn upward_imports(&self) -> Vec<&str> {
        let own = layer(self.module()).unwrap_or_else(|| panic!("add {} to LAYERS", self.module()));
        let is_allowed = |name: &str| name == self.module() || layer(name) < Some(own.max(1));
        self.imports().into_iter().filter(|name| !is_allowed(name)).collect()
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// `a::b` gives `a`, and `{a::{b, c}, d}` gives `a` and `d`.
fn first_segments(path: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (index, letter) in path.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match (depth, letter) {
            (0, _) => break,
            (1, '{' | ',') => starts.push(index + 1),
            _ => {}
        }
    }
    starts.into_iter().filter_map(|start| path[start..].trim_start().split(|it| !is_in_word(it)).next()).collect()
}

/// All but those that only tests compile.
fn files() -> Vec<File> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut files, mut paths) = (Vec::new(), vec![root.clone()]);
    while let Some(path) = paths.pop() {
        if ["simulator", "tests", "fixture"].iter().any(|name| path.file_stem().unwrap() == *name) {
            continue;
        } else if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(File::new(path.strip_prefix(&root).unwrap(), &fs::read_to_string(&path).unwrap()));
        }
    }
    assert!(LAYERS.concat().iter().all(|module| files.iter().any(|file| file.module() == *module)));
    files
}

#[track_caller]
fn assert_only_within(places: &[&str], is_found: impl Fn(&File) -> bool) {
    let (inside, outside): (Vec<_>, Vec<_>) =
        files().into_iter().filter(is_found).partition(|file| file.is_within(places));
    assert_eq!(Vec::from_iter(outside.into_iter().map(|file| file.path)), [] as [PathBuf; 0]);
    assert!(!inside.is_empty());
}

#[test]
fn imports_run_only_down_the_layers() {
    for file in files().iter().filter(|file| file.module() != "lib") {
        assert_eq!(file.upward_imports(), [""; 0], "in src/{}", file.path.display());
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_spelt() {
    let upward = |path: &str, text: &str| File::new(path, text).upward_imports().join(" ");
    assert_eq!(upward("shm/a.rs", "use crate::{error::{Error, sink},\n    aeron::Client, ffi};"), "aeron ffi");
    assert_eq!(upward("sink/mod.rs", "let x = super::source::make(crate::runtime::X);"), "source");
    assert_eq!(upward("aeron/client/a.rs", "use super::super::super::runtime;"), "runtime");
    assert_eq!(upward("os/mod.rs", "#[cfg(test)]\nmod tests {\n    use crate::sink;\n}\nuse crate::shm;"), "shm");
}

#[test]
fn only_the_aeron_module_imports_rusteron() {
    assert_only_within(&["aeron"], |file| file.words().any(|word| word.starts_with("rusteron_")));
}

#[test]
fn unsafe_code_stays_in_the_modules_that_allow_it() {
    assert_only_within(MAY_BE_UNSAFE, |file| file.words().any(|word| word == "unsafe"));
    assert_only_within(MAY_ALLOW_UNSAFE, |file| file.code.contains("allow(unsafe_code)"));
}
