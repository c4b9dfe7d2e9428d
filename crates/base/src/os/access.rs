//! Who may use a directory of messages: its owner alone, or one group as well. The process's umask plays no part.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

const ROOT: u32 = 0;
/// The most symbolic links that are followed in one path, as in the kernel.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Owner,
    /// The owner, and the members of the group with this id.
    Group(u32),
}

impl Access {
    /// `group` is a group's name or number. As for `chgrp`, a name comes first.
    pub fn of_group(group: &str) -> io::Result<Self> {
        // The highest number means "leave it as it is" to `chown`.
        let number = group.parse().ok().filter(|&id| id != u32::MAX);
        match (group_named(group), number) {
            (Ok(Some(id)), _) | (_, Some(id)) => Ok(Self::Group(id)),
            (Ok(None), None) => Err(io::Error::new(ErrorKind::NotFound, "this machine has no such group")),
            (Err(error), None) => Err(error),
        }
    }

    pub fn directory_mode(self) -> u32 {
        match self {
            Self::Owner => 0o700,
            // What is made inside then belongs to the group too.
            Self::Group(_) => 0o2770,
        }
    }

    pub fn file_mode(self) -> u32 {
        match self {
            Self::Owner => 0o600,
            Self::Group(_) => 0o660,
        }
    }

    /// Gives an open file or directory exactly this access.
    pub fn apply(self, file: &File) -> io::Result<()> {
        if let Self::Group(id) = self {
            fchown(file, None, Some(id)).map_err(|error| {
                let advice = "Name a group that this user is a member of";
                io::Error::new(error.kind(), format!("cannot share it with group {id}: {error}. {advice}"))
            })?;
        }
        let mode = if file.metadata()?.is_dir() { self.directory_mode() } else { self.file_mode() };
        file.set_permissions(Permissions::from_mode(mode))
    }

    /// Makes the directory, or takes this user's own that is there, and gives it this access. Returns it, open.
    ///
    /// It refuses one that another user owns, or could exchange. What the directory holds is left as it is.
    pub fn make_directory(self, path: &Path) -> io::Result<File> {
        let path = &std::path::absolute(path)?;
        self.check_owner(path)?;
        let missing = Vec::from_iter(path.ancestors().take_while(|step| !step.exists()));
        // Directories that were left after a refusal would be in the way of another user.
        self.make_or_take(path).inspect_err(|_| missing.iter().for_each(|made| _ = fs::remove_dir(made)))
    }

    /// Refuses what `make_directory` would refuse as another user's, and changes nothing.
    pub fn check_owner(self, path: &Path) -> io::Result<()> {
        self.check_way_to(path)?;
        match path.metadata() {
            Ok(facts) if facts.uid() != this_user() => Err(of_another_user(path, facts.uid())),
            _ => Ok(()),
        }
    }

    fn make_or_take(self, path: &Path) -> io::Result<File> {
        path.parent().map_or(Ok(()), |parent| self.make_parents(parent))?;
        match DirBuilder::new().mode(Self::Owner.directory_mode()).create(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        // Another user may have made part of the path since it was checked.
        self.check_way_to(path)?;
        let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)?;
        let owner = directory.metadata()?.uid();
        if owner != this_user() {
            return Err(of_another_user(path, owner));
        }
        self.apply(&directory)?;
        Ok(directory)
    }

    /// Makes the missing parents. Other directories may come to share those, so anybody can enter them, but only this
    /// user can change them.
    fn make_parents(self, path: &Path) -> io::Result<()> {
        const MODE: u32 = 0o755;
        let is_missing = |parent: &&Path| !parent.as_os_str().is_empty() && !parent.exists();
        let missing = Vec::from_iter(path.ancestors().take_while(is_missing));
        DirBuilder::new().recursive(true).mode(MODE).create(path)?;
        if let Self::Group(_) = self {
            // The umask may have shut the group out.
            self.check_way_to(path)?;
            for parent in missing {
                fs::set_permissions(parent, Permissions::from_mode(MODE))?;
            }
        }
        Ok(())
    }

    /// Refuses a path that leads through a link or directory which another user has put where anybody may, as in
    /// `/dev/shm`. That user would decide where the path leads.
    pub fn check_way_to(self, path: &Path) -> io::Result<()> {
        let (mut ways, mut links) = (vec![std::path::absolute(path)?], 0);
        while let Some(way) = ways.pop() {
            for (step, parent) in way.ancestors().zip(way.ancestors().skip(1)) {
                // What is missing or out of reach fails when it is used.
                let (Ok(facts), Ok(around)) = (step.symlink_metadata(), parent.metadata()) else { continue };
                let is_mount = facts.dev() != around.dev();
                if around.mode() & libc::S_IWOTH != 0 && !is_mount && !self.trusts(&facts) {
                    return Err(of_another_user(step, facts.uid()));
                }
                if facts.is_symlink() && links < MAX_LINKS {
                    links += 1;
                    ways.push(parent.join(step.read_link()?).components().collect());
                }
            }
        }
        Ok(())
    }

    fn trusts(self, entry: &Metadata) -> bool {
        [ROOT, this_user()].contains(&entry.uid()) || self == Self::Group(entry.gid())
    }
}

pub fn this_user() -> u32 {
    // SAFETY: it takes no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

fn of_another_user(path: &Path, owner: u32) -> io::Error {
    let (path, user) = (path.display(), this_user());
    let advice = "Run as its owner, choose another directory, or have root give it to this user with chown -R";
    let words = format!("{path} belongs to user {owner}, and this is user {user}. {advice}");
    io::Error::new(ErrorKind::PermissionDenied, words)
}

fn group_named(name: &str) -> io::Result<Option<u32>> {
    const MAX_BYTES: usize = 64 << 20;
    let Ok(name) = CString::new(name) else { return Ok(None) };
    // The buffer must hold the names of all of the group's members.
    let mut text = vec![0; 4096];
    loop {
        let (mut group, mut found) = (MaybeUninit::uninit(), std::ptr::null_mut());
        // SAFETY: the name is terminated, the length is that of `text`, and `found` is left NULL or points to `group`.
        unsafe {
            match libc::getgrnam_r(name.as_ptr(), group.as_mut_ptr(), text.as_mut_ptr(), text.len(), &raw mut found) {
                0 => return Ok(found.as_ref().map(|group| group.gr_gid)),
                libc::ERANGE if text.len() < MAX_BYTES => text.resize(4 * text.len(), 0),
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().mode() & 0o7777
    }

    #[test]
    fn a_group_is_a_name_or_a_number() {
        assert_eq!(Access::of_group("root").unwrap(), Access::Group(0));
        assert_eq!(Access::of_group("54321").unwrap(), Access::Group(54321));
        for unknown in ["", "no such group", "-1", "4294967295", "a\0b"] {
            assert_eq!(Access::of_group(unknown).unwrap_err().kind(), ErrorKind::NotFound, "{unknown:?}");
        }
    }

    #[test]
    fn a_directory_is_made_or_changed_to_exactly_its_access() {
        let parent = tempfile::tempdir().unwrap();
        let (path, group) = (parent.path().join("a/b"), parent.path().metadata().unwrap().gid());
        Access::Owner.make_directory(&path).unwrap();
        assert_eq!(mode(&path), 0o700);
        Access::Group(group).make_directory(&path).unwrap();
        assert_eq!(mode(&path), 0o2770);
        fs::set_permissions(&path, Permissions::from_mode(0o2777)).unwrap();
        Access::Owner.make_directory(&path).unwrap();
        assert_eq!(mode(&path), 0o700);
    }
}
