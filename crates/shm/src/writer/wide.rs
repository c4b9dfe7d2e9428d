//! Copies a payload of medium length with no call, and fetches the log ahead in the same loop.

/// A shorter payload takes the path that clears the log ahead of its frame, which this copy does not do.
pub(super) const MIN: usize = 97;
/// Beyond this, a call to memcpy costs nothing that shows.
const MAX: usize = 2048;

/// The longest payload for `copy`. 0 if the processor lacks the instructions.
pub(super) fn longest() -> usize {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    if std::arch::is_x86_feature_detected!("avx") {
        return MAX;
    }
    0
}

/// Copies `payload` to `to`, and prefetches as many bytes from `ahead` on as the payload's frame takes.
///
/// # Safety
/// `payload` is from `MIN` to `longest()` bytes long. `to` has room for it, and does not overlap it.
#[inline(always)]
pub(super) unsafe fn copy(payload: &[u8], to: *mut u8, ahead: *const u8) {
    debug_assert!((MIN..=longest()).contains(&payload.len()));
    // In assembly, since a function with AVX enabled could not be inlined into its callers.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the caller's promise. Each block of 64 bytes starts at or before `last`, and a prefetch never faults.
    unsafe {
        std::arch::asm!(
            "2:",
            "prefetchw [{ahead} + {at}]",
            "vmovdqu ymm0, [{from} + {at}]",
            "vmovdqu ymm1, [{from} + {at} + 32]",
            "vmovdqu [{to} + {at}], ymm0",
            "vmovdqu [{to} + {at} + 32], ymm1",
            "add {at}, 64",
            "cmp {at}, {last}",
            "jb 2b",
            "prefetchw [{ahead} + {at}]",
            "prefetchw [{ahead} + {at} + 64]",
            "vmovdqu ymm0, [{from} + {last}]",
            "vmovdqu ymm1, [{from} + {last} + 32]",
            "vmovdqu [{to} + {last}], ymm0",
            "vmovdqu [{to} + {last} + 32], ymm1",
            "vzeroupper",
            at = inout(reg) 0usize => _,
            from = in(reg) payload.as_ptr(),
            to = in(reg) to,
            last = in(reg) payload.len() - 64,
            ahead = in(reg) ahead,
            // vzeroupper changes all of them.
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(nostack),
        );
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    unreachable!("{} bytes for {to:?} and {ahead:?}, though no length up to {MAX} suits this copy", payload.len());
}
