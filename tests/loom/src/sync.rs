//! `std::sync`, as far as the files under test use it.

pub use loom::sync::{Mutex, MutexGuard};
// Loom's own would only add orders in which reference counts change.
pub use real_std::sync::{Arc, LockResult, OnceLock, PoisonError, Weak};

/// Loom's lacks `wait_while`.
#[derive(Default)]
pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut should_wait: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while should_wait(&mut guard) {
            guard = self.0.wait(guard)?;
        }
        Ok(guard)
    }
}

pub mod atomic {
    pub use loom::sync::atomic::{AtomicI32, AtomicI64, AtomicU64, AtomicUsize, Ordering, fence};

    /// Loom lets a store fall between the two halves of another thread's read-modify-write, which the memory model
    /// forbids. These are written in both ways, so their stores are made swaps, which it keeps in one order.
    macro_rules! with_ordered_stores {
        ($name:ident, $value:ty) => {
            #[derive(Default)]
            pub struct $name(loom::sync::atomic::$name);

            impl $name {
                #[allow(dead_code)]
                pub fn new(value: $value) -> Self {
                    Self(value.into())
                }

                pub fn store(&self, value: $value, order: Ordering) {
                    self.0.swap(value, order);
                }
            }

            impl std::ops::Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }
        };
    }

    with_ordered_stores!(AtomicBool, bool);
    with_ordered_stores!(AtomicU8, u8);
}
