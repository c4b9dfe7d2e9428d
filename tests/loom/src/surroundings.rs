//! What the files under test need from the rest of the library, without a driver.

pub struct Descriptor;

pub mod bell {
    /// No model has a sequencer's sink.
    pub enum Bell {}
}

pub mod ids {
    pub use real_base::ids::{Position, Receipt};
    use std::sync::atomic::{AtomicI64, Ordering};

    /// The library's own holds an atomic that loom cannot see.
    pub struct AtomicPosition(AtomicI64);

    impl AtomicPosition {
        pub fn load(&self, order: Ordering) -> Position {
            Position(self.0.load(order))
        }

        pub fn store(&self, position: Position, order: Ordering) {
            self.0.store(position.0, order);
        }

        pub fn fetch_max(&self, position: Position, order: Ordering) -> Position {
            Position(self.0.fetch_max(position.0, order))
        }
    }

    impl From<Position> for AtomicPosition {
        fn from(position: Position) -> Self {
            Self(position.0.into())
        }
    }
}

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
    use crate::ids::Position;

    pub type Prefix = [u8; 32];

    #[derive(Default)]
    pub struct LogBuffer {
        pub term_length: usize,
    }

    /// No model has an Archive's counter.
    pub enum RecordedPosition {}

    impl RecordedPosition {
        pub fn get(&self) -> Option<Position> {
            match *self {}
        }

        pub fn is_active(&self) -> bool {
            match *self {}
        }
    }

    /// No model has a sequencer's sink.
    pub enum Backlog {}

    impl Backlog {
        pub fn publication(&self) -> &std::sync::Arc<PublicationLog> {
            match *self {}
        }
    }

    /// A publication whose subscriber has stopped at `read`.
    pub struct PublicationLog {
        pub log: LogBuffer,
        pub start: Position,
        pub read: Position,
    }

    impl PublicationLog {
        pub fn delivered(&self) -> (Position, bool) {
            (self.read, true)
        }
    }
}
