//! What the files under test need from the rest of the library, without a driver.

pub struct Descriptor;

pub mod metrics {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    #[derive(Default)]
    pub struct Meter(AtomicU64);

    impl Meter {
        pub fn add_shared(&self, amount: u64) {
            self.0.fetch_add(amount, Relaxed);
        }

        pub fn get(&self) -> u64 {
            self.0.load(Relaxed)
        }
    }

    #[derive(Default)]
    pub struct SinkMeters {
        pub unconfirmed_bytes: Meter,
    }

    pub trait AnyMeters {
        fn share_mishaps(&self) {}
    }

    impl AnyMeters for SinkMeters {}
}

pub mod report {
    use std::sync::{Mutex, MutexGuard};

    pub enum Topic {
        Loss,
    }

    #[derive(Default)]
    pub struct Report<M> {
        pub meters: M,
    }

    impl<M> Report<M> {
        pub fn warn(&self, _: Topic, _: std::fmt::Arguments) {}
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

pub mod shm {
    pub type Prefix = [u8; 32];

    /// One whose subscriber has stopped at `read`.
    pub struct PublicationLog {
        pub start: i64,
        pub read: i64,
    }

    impl PublicationLog {
        pub fn delivered(&self) -> (i64, bool) {
            (self.read, true)
        }
    }
}
