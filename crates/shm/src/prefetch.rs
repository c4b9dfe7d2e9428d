//! Asks for a log's cache lines before they are needed. Any address will do: a prefetch never faults.

pub const CACHE_LINE: usize = rusteron_client::bindings::AERON_CACHE_LINE_LENGTH as usize;

#[inline(always)]
pub fn line(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and is part of baseline x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

#[inline(always)]
pub fn span(start: *const u8, length: usize) {
    each_line(start, length, line);
}

/// As `span`, in a loop that the compiler does not unroll, and that so leaves a short caller its registers.
#[inline(always)]
pub fn span_in_a_loop(start: *const u8, length: usize) {
    each_line(start, length, |_address| {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: as in `line`.
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        }
    });
}

/// As `span`, for lines that will be written: it also takes them from other cores' caches.
#[inline(always)]
pub fn span_for_writing(start: *const u8, length: usize) {
    each_line(start, length, line_for_writing);
}

/// Consecutive spans leave no line out.
#[inline(always)]
fn each_line(start: *const u8, length: usize, fetch: impl Fn(*const u8)) {
    fetch(start);
    let mut offset = CACHE_LINE;
    while offset < length {
        fetch(start.wrapping_add(offset));
        offset += CACHE_LINE;
    }
}

#[inline(always)]
fn line_for_writing(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults. The few x86-64 processors that lack this one take it for a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
