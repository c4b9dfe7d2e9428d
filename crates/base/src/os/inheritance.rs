//! What a program that this process starts is handed: open files, a umask, and the end of its life.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A file that holds `contents`, and is in no directory.
pub fn file_in_memory(contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name is terminated.
    let descriptor = unsafe { libc::memfd_create(c"aconn".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(contents)?;
    Ok(file)
}

/// The program gets `files` under the numbers that they have here. They stay open here until `command` is dropped.
pub fn hand_down(command: &mut Command, files: Vec<OwnedFd>, umask: u32) {
    let prepare = move || {
        // SAFETY: it takes a number, and cannot fail.
        unsafe { libc::umask(umask) };
        for file in &files {
            // SAFETY: the descriptor is open, and only its close-on-exec flag changes.
            if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: the hook allocates nothing, and makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
}

/// The kernel kills the program when the thread that starts it ends, however that ends.
pub fn end_with_this_thread(command: &mut Command) {
    let parent = std::process::id();
    let prepare = move || {
        // SAFETY: it takes only numbers.
        if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // A parent that died before that call sends no signal.
        if std::os::unix::process::parent_id() == parent { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    // SAFETY: the hook allocates nothing, and makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
}
