//! Runs a test again in a process of its own, which can be paused, killed or measured.

use crate::*;
use std::process::Command;

pub const NOBODY: u32 = 65534;
const ROLE: &str = "ACONN_TEST_ROLE";

/// What this process was started to do, if a test started it.
pub fn role() -> Option<Value> {
    std::env::var(ROLE).ok().map(|role| serde_json::from_str(&role).unwrap())
}

/// Runs the calling test with `role`, through the `wrapper` command if there is one.
pub fn rerun(wrapper: &[&str], role: &Value) -> Command {
    let program = std::env::current_exe().unwrap();
    let mut command = Command::new("env");
    command.args(wrapper).arg(program).env(ROLE, role.to_string());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "--quiet"]);
    command
}

pub fn in_own_process(wrapper: &[&str], test: impl FnOnce()) {
    if role().is_some() {
        return test();
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let output = || log.as_file().try_clone().unwrap();
    // Every wait in the test has a deadline of its own.
    let status = Process::spawn(rerun(wrapper, &Value::Null).stdout(output()).stderr(output())).0.wait().unwrap();
    let output = std::fs::read_to_string(log.path()).unwrap();
    assert!(status.success() && output.contains("1 passed"), "{status}\n{output}");
    print!("{output}");
}

/// Runs `test` as root, in a process of its own with this umask.
pub fn among_users(umask: u32, test: impl FnOnce()) {
    let is_root = aconn_base::os::this_user() == 0;
    in_own_process(if is_root { &[] } else { &["unshare", "--map-auto", "--map-root-user"] }, || {
        // SAFETY: it cannot fail.
        unsafe { libc::umask(umask) };
        test();
        // SAFETY: as above.
        assert_eq!(unsafe { libc::umask(umask) }, umask);
    });
}

/// Runs `act` on a thread of the user `nobody`, who is also in `groups`.
pub fn as_nobody<T: Send>(groups: &[u32], act: impl FnOnce() -> T + Send) -> T {
    let change_and_act = || {
        // SAFETY: the pointer and the length are those of `groups`. Unlike the C library's, these change one thread.
        unsafe {
            assert_eq!(libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()), 0);
            assert_eq!(libc::syscall(libc::SYS_setresgid, NOBODY, NOBODY, NOBODY), 0);
            assert_eq!(libc::syscall(libc::SYS_setresuid, NOBODY, NOBODY, NOBODY), 0);
        }
        act()
    };
    std::thread::scope(|scope| scope.spawn(change_and_act).join().unwrap())
}
