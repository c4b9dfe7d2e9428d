//! An export's files. They are written in a hidden directory beside the output, and renamed once all are on the disk.

use crate::failure::{Exit, Failure, Result};
use aconn_tables::{Columns, ParquetFile, RecordBatch, TableId};
use signal_hook::consts::SIGXFSZ;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::{TempDir, TempPath};

/// No template can have this name, since it has a hyphen.
const UNDECODED: &str = "undecoded-messages";

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Directory,
    File { may_replace: bool },
}

pub struct Files {
    output: PathBuf,
    shape: Shape,
    names: BTreeMap<TableId, String>,
    open: BTreeMap<TableId, ParquetFile>,
    /// It removes what it holds when it is dropped.
    staging: TempDir,
}

fn failure(path: &Path, error: io::Error) -> Failure {
    Exit::Failed.because(error).within(path.display())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where the messages that do not decode go, beside an output that is one file.
fn undecoded_beside(output: &Path) -> PathBuf {
    output.with_extension(format!("{UNDECODED}.parquet"))
}

/// Refuses, before the replay, an output that could not be put in place after it.
fn check_output(output: &Path, shape: Shape, tables: &[(TableId, String)]) -> Result<()> {
    let refuse = |path: &Path, cause: &str| Err(Exit::Usage.because(cause).within(path.display()));
    let Shape::File { may_replace } = shape else {
        let is_empty_directory = !output.is_symlink() && fs::read_dir(output).is_ok_and(|mut it| it.next().is_none());
        return match output.file_name().is_some() && (output.symlink_metadata().is_err() || is_empty_directory) {
            true => Ok(()),
            false => refuse(output, "it exists: name a new directory, or a file that ends in .parquet"),
        };
    };
    if tables.len() > 1 {
        let names: Vec<_> = tables.iter().map(|(_, name)| name.as_str()).collect();
        let choices = names.join(", ");
        return refuse(output, &format!("a file holds one table: name a directory, or a --template of {choices}"));
    }
    for path in [output, &undecoded_beside(output)] {
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => return refuse(path, "it exists, and is not a plain file"),
            Ok(_) if !may_replace => return refuse(path, "it exists: give --overwrite to replace it"),
            _ => {}
        }
    }
    Ok(())
}

impl Files {
    pub fn begin(output: &Path, may_replace: bool, tables: Vec<(TableId, String)>) -> Result<Self> {
        let is_file = output.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet"));
        let shape = if is_file { Shape::File { may_replace } } else { Shape::Directory };
        check_output(output, shape, &tables)?;
        // Unhandled, a limit on the size of files would end the process, and leave the hidden directory.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(|error| failure(output, error))?;
        // The directory may become the output, so only the umask limits who can read it.
        let staging = tempfile::Builder::new()
            .prefix(".aconn-export-")
            .permissions(Permissions::from_mode(0o777))
            .tempdir_in(parent(output))
            .map_err(|error| failure(output, error))?;
        let names = tables.into_iter().collect();
        Ok(Self { output: output.to_owned(), shape, names, open: BTreeMap::new(), staging })
    }

    fn file_name(&self, table: TableId) -> String {
        format!("{}.parquet", self.names.get(&table).map_or(UNDECODED, String::as_str))
    }

    /// One that is not yet whole has another ending, so that a search for `**/*.parquet` does not find it.
    fn part_path(&self, table: TableId) -> PathBuf {
        self.staging.path().join(self.file_name(table)).with_extension("part")
    }

    pub fn write(&mut self, batches: Vec<(TableId, RecordBatch)>) -> Result<()> {
        let written = batches.iter().try_for_each(|(table, batch)| {
            let path = self.part_path(*table);
            match self.open.entry(*table) {
                Entry::Occupied(file) => file.into_mut().write(batch),
                Entry::Vacant(place) => {
                    place.insert(ParquetFile::new(File::create_new(path)?, batch.schema())?).write(batch)
                }
            }
        });
        written.map_err(|error| failure(&self.output, error))
    }

    /// Puts the output in place. Gives the file of the messages that did not decode, if there were any.
    pub fn finish(mut self, columns: impl Fn(TableId) -> Columns) -> Result<Option<PathBuf>> {
        let has_undecoded = self.open.contains_key(&TableId::Payloads) && !self.names.contains_key(&TableId::Payloads);
        let tables: Vec<_> = self.names.keys().copied().chain(has_undecoded.then_some(TableId::Payloads)).collect();
        let finished = self.complete(&tables, columns).and_then(|()| match self.shape {
            Shape::Directory => self.place_directory(&tables),
            Shape::File { may_replace } => self.place_file(tables[0], has_undecoded, may_replace),
        });
        let synced = finished.and_then(|()| File::open(parent(&self.output))?.sync_all());
        synced.map_err(|error| failure(&self.output, error))?;
        Ok(has_undecoded.then(|| match self.shape {
            Shape::Directory => self.output.join(self.file_name(TableId::Payloads)),
            Shape::File { .. } => undecoded_beside(&self.output),
        }))
    }

    fn complete(&mut self, tables: &[TableId], columns: impl Fn(TableId) -> Columns) -> io::Result<()> {
        tables.iter().try_for_each(|&table| match self.open.remove(&table) {
            Some(file) => file.finish(),
            None => ParquetFile::new(File::create_new(self.part_path(table))?, columns(table))?.finish(),
        })
    }

    fn place_directory(&mut self, tables: &[TableId]) -> io::Result<()> {
        for &table in tables {
            fs::rename(self.part_path(table), self.staging.path().join(self.file_name(table)))?;
        }
        File::open(self.staging.path())?.sync_all()?;
        // This fails if the output has been given any file meanwhile.
        fs::rename(self.staging.path(), &self.output)?;
        self.staging.disable_cleanup(true);
        Ok(())
    }

    /// The table is never there without the file of the messages that it lacks.
    fn place_file(&self, table: TableId, has_undecoded: bool, may_replace: bool) -> io::Result<()> {
        let place = |table, path: &Path| {
            let part = TempPath::try_from_path(self.part_path(table))?;
            if may_replace { part.persist(path) } else { part.persist_noclobber(path) }.map_err(io::Error::from)
        };
        let undecoded = undecoded_beside(&self.output);
        if has_undecoded {
            place(TableId::Payloads, &undecoded)?;
        }
        place(table, &self.output)?;
        if may_replace && !has_undecoded && undecoded.exists() {
            fs::remove_file(undecoded)?;
        }
        Ok(())
    }
}
