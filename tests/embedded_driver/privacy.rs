//! What another user can do with a driver's files and a source's descriptor.

use std::fs::{self, Permissions};
use std::os::fd::RawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;
use support::isolation::{NOBODY, among_users, as_nobody};
use support::streams::*;
use support::*;

const GROUP: u32 = 4321;

/// Its driver's directory is where anybody may make one, as in `/dev/shm`.
fn open_site() -> Site {
    let site = Site::new();
    set_mode(site.directory().parent().unwrap(), 0o1777);
    site
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn tree(path: &Path) -> Vec<PathBuf> {
    let inside = fs::read_dir(path).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    inside.chain([path.to_owned()]).collect()
}

/// Makes a log of each kind, and checks the mode of everything.
#[track_caller]
fn assert_modes(site: &Site, config: &Value, directories: u32, files: u32) {
    let _streams = ["aeron:ipc".to_owned(), udp()].map(|channel| pair(&with(config, json!({"channel": channel}))));
    let paths = tree(&site.directory());
    assert_eq!(paths.len(), 8, "{paths:?}");
    for path in &paths {
        let mode = path.metadata().unwrap().mode() & 0o7777;
        assert_eq!(mode, if path.is_dir() { directories } else { files }, "{path:?} is {mode:o}");
        assert!(as_nobody(&[], || fs::File::open(path).is_err()), "{path:?}");
    }
}

#[test]
fn a_drivers_files_are_its_owners_alone_whatever_the_umask() {
    among_users(0o000, || {
        for mode in crate::THREADING_MODES {
            let site = open_site();
            assert_modes(&site, &with(&site.embedded(), json!({"driver": {"threadingMode": mode}})), 0o700, 0o600);
        }
        let site = open_site();
        let _driver = site.c_driver(json!({}));
        assert_modes(&site, &site.external(), 0o700, 0o600);
    });
}

#[test]
fn a_directory_that_is_there_stays_private_or_becomes_so() {
    among_users(0o022, || {
        for mode in [0o700, 0o755] {
            let site = open_site();
            fs::create_dir_all(site.directory().join("publications")).unwrap();
            fs::write(site.directory().join("publications/1.logbuffer"), "left by a driver").unwrap();
            set_mode(&site.directory(), mode);
            assert_modes(&site, &site.embedded(), 0o700, 0o600);
        }
    });
}

#[test]
fn what_another_user_has_put_in_the_way_is_refused_and_untouched() {
    among_users(0o022, || {
        let site = open_site();
        let beside = |name| site.directory().with_file_name(name);
        fs::create_dir(beside("theirs")).and_then(|()| chown(beside("theirs"), Some(NOBODY), None)).unwrap();
        fs::create_dir(beside("ours")).and_then(|()| symlink("ours", beside("link"))).unwrap();
        lchown(beside("link"), Some(NOBODY), None).unwrap();
        symlink("link", beside("our-link")).unwrap();
        for name in ["theirs", "theirs/driver", "link", "link/driver", "our-link"] {
            let error =
                try_sink(&with(&site.embedded(), json!({"aeronDirectoryName": beside(name)}))).err().expect(name);
            assert_eq!(error.status, Status::DriverRefused);
            assert_mentions(&error.message, &["belongs to user 65534", "aeronDirectoryName"]);
        }
        for name in ["theirs", "ours"] {
            assert_eq!((tree(&beside(name)).len(), beside(name).metadata().unwrap().mode() & 0o777), (1, 0o755));
        }
        symlink("ours", site.directory()).unwrap();
        let (mut source, mut sink) = pair(&site.embedded());
        assert_carries(&mut sink, &mut source, 0..10);
    });
}

fn is_readable(descriptor: RawFd, wait: Duration) -> bool {
    let mut request = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one pollfd.
    unsafe { libc::poll(&raw mut request, 1, wait.as_millis() as i32) == 1 }
}

/// Any user can read it in `/proc/net/unix`.
fn address_of(descriptor: RawFd) -> SocketAddr {
    // SAFETY: the source keeps the descriptor open meanwhile.
    let socket = unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().unwrap();
    UnixDatagram::from(socket).local_addr().unwrap()
}

fn fall_asleep(source: &mut Source) -> RawFd {
    let descriptor = source.descriptor().unwrap();
    wait_until("it to sleep", || {
        poll(source, 10).unwrap().is_empty() && !is_readable(descriptor, Duration::from_millis(50))
    });
    descriptor
}

#[test]
fn another_user_cannot_wake_a_descriptor() {
    among_users(0o022, || {
        let site = open_site();
        let (mut source, mut sink) = pair(&site.embedded());
        let descriptor = fall_asleep(&mut source);
        let address = address_of(descriptor);
        let name = address.as_abstract_name().unwrap();
        as_nobody(&[], || {
            for payload in [&[][..], &[0], &[0; 8], &[0; 9], name, &name[name.len() - 8..]] {
                _ = UnixDatagram::unbound().unwrap().send_to_addr(payload, &address);
            }
        });
        assert!(!is_readable(descriptor, Duration::ZERO));
        send(&mut sink, 0..1);
        assert!(is_readable(descriptor, PATIENCE));
    });
}

#[test]
fn a_group_that_is_named_can_use_the_driver_and_nobody_else() {
    among_users(0o077, || {
        let site = open_site();
        let shared = with(&site.embedded(), json!({"driver": {"group": GROUP}}));
        assert_modes(&site, &shared, 0o2770, 0o660);

        let mut command = Command::new(aconn_path());
        command.args(["driver", "--group", &GROUP.to_string(), "--aeron-directory-name"]).arg(site.directory());
        let _driver = Process::spawn(&mut command);
        // The first handle's user is that of the library's thread, which opens all the files.
        let (mut source, mut sink) = as_nobody(&[GROUP], || pair(&with(&site.external(), json!({"channel": udp()}))));
        assert_carries(&mut sink, &mut source, 0..10);
        let (mut source, mut sink) = pair(&site.external());
        let descriptor = fall_asleep(&mut source);
        // It is readable as the offer returns, so the writer has done it and not the library's thread.
        assert!(as_nobody(&[GROUP], || {
            send(&mut sink, 0..1);
            is_readable(descriptor, Duration::ZERO)
        }));
        assert!(tree(&site.directory()).iter().all(|path| path.metadata().unwrap().gid() == GROUP));
    });
}

#[test]
fn a_user_who_is_shut_out_or_names_a_wrong_group_is_told_what_to_do() {
    among_users(0o022, || {
        let (site, other) = (open_site(), open_site());
        let _driver = site.c_driver(json!({}));
        let refusal = |config: Value| as_nobody(&[], || try_sink(&config).err().unwrap().message);
        assert_mentions(&refusal(with(&site.external(), json!({"driverTimeoutMillis": 50}))), &["driver.group"]);
        assert_mentions(&refusal(site.embedded()), &["aeronDirectoryName"]);
        let of_group = |group: Value| refusal(with(&other.embedded(), json!({"driver": {"group": group}})));
        assert_mentions(&of_group(json!("no-such-group")), &["driver.group", "no-such-group", "no such group"]);
        assert_mentions(&of_group(json!(GROUP)), &["group 4321", "member"]);
    });
}
