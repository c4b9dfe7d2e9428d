//! A forked child makes handles of its own, whatever its parent's threads were doing.

use crate::fixture::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use support::isolation::in_own_process;

const FORKS: usize = 1200;

/// Gives the child's wait status, which is that of SIGALRM if it hung.
fn create_in_a_child(config: &Value) -> i32 {
    // SAFETY: the child calls only the library, which allows it, and the allocator, which the C library makes safe.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE.as_secs() as u32);
            libc::_exit(Source::create_and_close(config).map_or_else(|refusal| -refusal.status.code(), |()| 0));
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
        status
    }
}

fn children_create_while_three_threads_do(parents: &Value, children: &Value) {
    let is_done = AtomicBool::new(false);
    let failure = std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    Source::create_and_close(parents).unwrap();
                }
            });
        }
        let failure = (0..FORKS).map(|_| create_in_a_child(children)).enumerate().find(|&(_, status)| status != 0);
        is_done.store(true, Relaxed);
        failure
    });
    assert_eq!(failure, None, "which child, and its wait status");
}

#[test]
fn a_child_can_use_its_parents_external_driver() {
    in_own_process(&[], || {
        let site = Site::new();
        let _driver = site.c_driver(json!({}));
        children_create_while_three_threads_do(&site.external(), &site.external());
    });
}

#[test]
fn a_child_can_use_its_parents_embedded_driver() {
    in_own_process(&[], || {
        let site = Site::new();
        let _keeps_it_running = source(&site.embedded());
        children_create_while_three_threads_do(&site.embedded(), &site.external());
    });
}
