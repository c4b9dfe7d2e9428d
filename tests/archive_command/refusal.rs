//! A start that is refused says what to do, and leaves nothing in the way of the next.

use crate::fixture::*;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

#[test]
fn it_leaves_no_directory_behind() {
    let (site, taken) = (Site::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    for (arguments, code, words) in [
        (format!("--archive-dir {}/inside", site.directory().display()), 2, "driver's directory"),
        ("--archive-dir new/inside --attach -Daeron.driver.timeout=200".to_owned(), 4, "no media driver"),
        (format!("--archive-dir new/inside --udp {}", taken.local_addr().unwrap()), 4, "already in use"),
    ] {
        refused(start_archive(&site, &arguments)).fails(code, &[words]);
        assert!(!site.directory().exists() && !site.file("new").exists(), "{arguments}");
    }
}

#[test]
fn a_directory_of_another_user_or_with_their_files_is_left_as_it_is() {
    let site = Site::new();
    let mode = |name: &str| site.file(name).metadata().unwrap().mode() & 0o7777;
    fs::create_dir_all(site.file("shared/theirs")).unwrap();
    fs::set_permissions(site.file("shared"), fs::Permissions::from_mode(0o1777)).unwrap();
    // Only root can give a directory away. To any other user, those of the system are another's.
    let is_root = chown(site.file("shared/theirs"), Some(54321), None).is_ok();
    let theirs = if is_root { "shared/theirs" } else { "/usr/share" };
    refused(start_archive(&site, &format!("--archive-dir {theirs}"))).fails(4, &["belongs to user", "chown"]);
    assert!(!site.directory().exists());
    if is_root {
        refused(start_archive(&site, "--archive-dir shared")).fails(2, &["other users", "--archive-dir"]);
        assert_eq!(mode("shared"), 0o1777);
    }
}

#[test]
fn a_secret_that_every_user_can_read_is_warned_of() {
    let site = Site::new();
    fs::write(site.file("secret"), "a secret").unwrap();
    for (mode, warns) in [(0o644, true), (0o640, false)] {
        fs::set_permissions(site.file("secret"), fs::Permissions::from_mode(mode)).unwrap();
        let ended = refused(start_archive(&site, "--secret-file secret --udp nowhere"));
        assert_eq!(ended.stderr.contains("chmod"), warns, "{}", ended.stderr);
    }
}
