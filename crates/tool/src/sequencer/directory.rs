//! A member's directory: whose it is, and whether it can be trusted to hold all that the member has acknowledged.

use super::member::Member;
use crate::failure::{Exit, Failure, Result};
use aconn_base::os::Access;
use aconn_launcher::{Jvm, Lock};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

/// The member's id on one line, and all the members on the next.
const MEMBER_FILE: &str = "aconn.member";
const RECORDINGS: &str = "archive";
const CLUSTER: &str = "cluster";
/// `MemberState.java` makes this. Without it, a member votes only for a log that is as long as both others'.
const VOTER_FILE: &str = "cluster/aconn.voter";
const RECORDING_LOG: &str = "cluster/recording.log";
/// Aeron would take those of a killed member for a live one's for ten seconds.
const MARK_FILES: [&str; 2] = ["cluster/cluster-mark.dat", "cluster/cluster-mark-service-0.dat"];
/// How long a process that has been killed may take to let go of its files.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// The link that leads from a member's directory to that of its media driver.
pub fn driver_link(directory: &Path) -> PathBuf {
    directory.join("driver")
}

pub struct Directory {
    path: PathBuf,
    access: Access,
    lock: Lock,
}

fn refuse(exit: Exit, path: &Path, cause: impl Display) -> Failure {
    exit.because(format_args!("cannot start a member in {}: {cause}", path.display()))
}

fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Directory {
    /// Locks it, and makes it if it is missing.
    pub fn take(path: &Path, access: Access) -> Result<Self> {
        let failed = |error: io::Error| refuse(Exit::Unreachable, path, error);
        let in_use = || refuse(Exit::Unreachable, path, "another is running there. Stop it, or choose another --dir");
        access.check_owner(path).map_err(failed)?;
        let lock = Lock::take(path, Some(access), EXIT_PATIENCE).map_err(failed)?.ok_or_else(in_use)?;
        Ok(Self { path: path.canonicalize().map_err(failed)?, access, lock })
    }

    fn failed(&self, error: io::Error) -> Failure {
        refuse(Exit::Failed, &self.path, error)
    }

    pub fn recordings(&self) -> PathBuf {
        self.path.join(RECORDINGS)
    }

    /// Each start on this directory has the same one, and so clears away what a killed member left.
    pub fn default_driver(&self) -> PathBuf {
        format!("/dev/shm/aconn-sequencer-{:016x}", xxh3_64(self.path.as_os_str().as_bytes())).into()
    }

    /// The id and the members that it was last used with.
    fn owner(&self) -> Result<Option<(String, String)>> {
        match fs::read_to_string(self.path.join(MEMBER_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(error).within(MEMBER_FILE)),
            Ok(text) => {
                let mut lines = text.lines().map(str::to_owned);
                Ok(Some((lines.next().unwrap_or_default(), lines.next().unwrap_or_default())))
            }
        }
    }

    /// Refuses it unless it is new, this member's own, or a restored log that names no member. It changes nothing.
    pub fn check(&self, member: &Member, adopts: bool) -> Result<()> {
        let wrong = |cause: &str| Err(refuse(Exit::Usage, &self.path, cause));
        let has = |name: &str| self.path.join(name).metadata().is_ok_and(|facts| facts.len() > 0);
        match self.owner()? {
            _ if has("archive.catalog") => return wrong("it holds an Archive. Choose another --dir"),
            None if has(RECORDING_LOG) && !has("cluster/aconn.cluster") => {
                return wrong("it holds the log of a cluster that is no sequencer. Choose another --dir");
            }
            // One of three that led alone would go on with a log of its own, under the same cluster's identity.
            Some((id, all)) if all.split(',').count() != member.ids().count() && has(RECORDING_LOG) => {
                let advice = format!("Give --member {id} --members {all}, or choose another --dir");
                return wrong(&format!("its log was kept by another number of members, which cannot change. {advice}"));
            }
            _ if adopts => {}
            Some((_, all)) if all != member.all_in_order() && has(RECORDING_LOG) => {
                let advice = "If that is this cluster, whose addresses have changed, add --adopt";
                return wrong(&format!("it belongs to the cluster {all}. {advice}"));
            }
            Some((id, _)) if id != member.id.to_string() && has(RECORDING_LOG) => {
                let advice = format!("If it is a copy that is meant for member {}, add --adopt", member.id);
                return wrong(&format!("it belongs to member {id}. {advice}"));
            }
            _ => {}
        }
        let has_catalogue = has("archive/archive.catalog");
        let lost = match (has(RECORDING_LOG), self.path.join(RECORDING_LOG).exists()) {
            (true, _) if !has_catalogue => "archive/archive.catalog",
            (_, false) if self.has_segments() => RECORDING_LOG,
            _ => return Ok(()),
        };
        let advice = "Restore a backup, or empty the directory, so that it copies the log of the other members";
        Err(refuse(Exit::Checkpoint, &self.path, format_args!("it has lost {lost}. {advice}")))
    }

    fn has_segments(&self) -> bool {
        let mut entries = fs::read_dir(self.recordings()).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|end| end == "rec"))
    }

    /// Makes it this member's. Call it before the Archive's recovery, after which a copy can no longer be told.
    pub fn claim(&self, member: &Member) -> Result<()> {
        let (id, all) = (member.id.to_string(), member.all_in_order());
        let owner = self.owner()?;
        let claim = || {
            let cluster = self.access.make_directory(&self.path.join(CLUSTER))?;
            // A backup lacks what was acknowledged since, and another member's what only this one had.
            let is_as_it_was_left = aconn_launcher::is_copy(&self.recordings())? == Some(false)
                && owner
                    .as_ref()
                    .is_some_and(|(last_id, last)| *last_id == id && last.split(',').count() == member.ids().count());
            if !is_as_it_was_left {
                remove(&self.path.join(VOTER_FILE))?;
                cluster.sync_all()?;
            }
            MARK_FILES.iter().try_for_each(|name| remove(&self.path.join(name)))?;
            for entry in fs::read_dir(self.path.join(CLUSTER))? {
                let entry = entry?;
                if entry.file_type()?.is_file() {
                    self.access.apply(&File::open(entry.path())?)?;
                }
            }
            if owner.as_ref() != Some(&(id.clone(), all.clone())) {
                let mut file = tempfile::Builder::new().prefix(MEMBER_FILE).tempfile_in(&self.path)?;
                self.access.apply(file.as_file())?;
                write!(file, "{id}\n{all}\n")?;
                file.as_file().sync_data()?;
                file.persist(self.path.join(MEMBER_FILE))?;
            }
            Ok(())
        };
        claim().map_err(|error| self.failed(error))
    }

    /// The JVM holds the lock for as long as it lives.
    pub fn hand_to(self, jvm: &mut Jvm, driver: &Path) -> Result<()> {
        let link = driver_link(&self.path);
        let point_link = || {
            let driver = std::path::absolute(driver)?;
            if link.is_symlink() || !link.exists() {
                remove(&link).and_then(|()| symlink(driver, &link))?;
            }
            Ok(())
        };
        point_link().map_err(|error| self.failed(error))?;
        jvm.set_property("aeron.cluster.dir", self.path.join(CLUSTER));
        Ok(jvm.inherit(self.lock.keep().0).map(drop)?)
    }
}
