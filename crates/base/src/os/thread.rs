//! Telling threads apart on the hot path.

/// A number that differs between any two running threads. A thread that has ended may pass its number on to a new one.
///
/// In a shared library both `pthread_self` and a thread-local are calls, which would make an offer save its registers.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer: usize;
    // SAFETY: the ELF ABI keeps the address of the thread's control block in that block's first word.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags));
    }
    // SAFETY: the call takes no arguments, and cannot fail.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        pointer = libc::pthread_self() as usize;
    }
    pointer
}
