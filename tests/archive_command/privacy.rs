//! Its files are the owner's alone, or one group's as well.

use crate::fixture::*;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

fn tree(path: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    // A log can go at any time.
    path.metadata().ok().map(|facts| (path.to_owned(), facts)).into_iter().chain(inside).collect()
}

#[track_caller]
fn assert_access(site: &Site, stream_id: i32, [directories, files]: [u32; 2], group: u32) {
    let mut sink = abi::recorder(&with(&stream(site, stream_id), json!({"driverTimeoutMillis": 60_000})));
    sink.send_and_flush(0..10);
    let all = [tree(&site.directory()), tree(&site.file("archive"))].concat();
    for kind in ["rec", "catalog", "logbuffer", "dat"] {
        assert!(all.iter().any(|(path, _)| path.extension().is_some_and(|end| end == kind)), "no {kind}");
    }
    for (path, facts) in all {
        let mode = if facts.is_dir() { directories } else { files };
        assert_eq!(format!("{:o} {}", facts.mode() & 0o7777, facts.gid()), format!("{mode:o} {group}"), "{path:?}");
    }
}

/// A group that this user may give files to. Where there is a choice, it is not the one that new files get.
fn other_group(own: u32) -> u32 {
    let probe = tempfile::NamedTempFile::new().unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let listed = status.lines().find_map(|line| line.strip_prefix("Groups:")).unwrap().split_whitespace();
    let mut groups = listed.map(|id| id.parse().unwrap()).chain([54321]).filter(|&id| id != own);
    groups.find(|&id| std::os::unix::fs::chown(probe.path(), None, Some(id)).is_ok()).unwrap_or(own)
}

#[test]
fn its_files_are_private_whatever_the_umask_and_shared_only_by_the_flag() {
    let site = Site::new();
    let own = site.file("").metadata().unwrap().gid();
    fs::create_dir(site.directory()).unwrap();
    fs::set_permissions(site.directory(), fs::Permissions::from_mode(0o700)).unwrap();
    let first = start_archive_after(&site, "umask 000", "");
    assert_access(&site, 1001, [0o700, 0o600], own);
    drop(first);

    // As the first release left them.
    for (path, facts) in [tree(&site.directory()), tree(&site.file("archive"))].concat() {
        fs::set_permissions(path, fs::Permissions::from_mode(if facts.is_dir() { 0o755 } else { 0o644 })).unwrap();
    }
    let second = ready(start_archive_after(&site, "umask 022", ""));
    assert_access(&site, 1002, [0o700, 0o600], own);
    drop(second);

    let group = other_group(own);
    let _shared = ready(start_archive_after(&site, "umask 077", &format!("--group {group}")));
    assert_access(&site, 1003, [0o2770, 0o660], group);
    start_archive(&site, "--group 'no such group'").end().fails(2, &["--group", "no such group"]);
}
