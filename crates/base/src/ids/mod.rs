//! Ids, positions and times, each in a type of its own, so that the compiler refuses one in the place of another.
//!
//! Each has the layout of its number, and is shown, parsed and stored as that number. Bare numbers are for the wire, for
//! the C structs, and for lengths, counts and the values of messages.

/// Declares a type that holds one number, and has no arithmetic.
macro_rules! number {
    ($(#[$meta:meta])* $name:ident($inner:ty)) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        #[repr(transparent)]
        pub struct $name(pub $inner);

        impl $name {
            pub const MIN: Self = Self(<$inner>::MIN);
            pub const MAX: Self = Self(<$inner>::MAX);
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        impl From<$name> for $inner {
            #[inline(always)]
            fn from(number: $name) -> Self {
                number.0
            }
        }
    };
}

/// Makes a `number` a point on a line: two points are a distance apart, and a point can be moved by a distance.
macro_rules! point {
    ($name:ident) => {
        impl std::ops::Sub for $name {
            type Output = i64;

            #[inline(always)]
            fn sub(self, earlier: Self) -> i64 {
                self.0 - earlier.0
            }
        }

        impl std::ops::Add<i64> for $name {
            type Output = Self;

            #[inline(always)]
            fn add(self, distance: i64) -> Self {
                Self(self.0 + distance)
            }
        }

        impl std::ops::Sub<i64> for $name {
            type Output = Self;

            #[inline(always)]
            fn sub(self, distance: i64) -> Self {
                Self(self.0 - distance)
            }
        }

        impl std::ops::AddAssign<i64> for $name {
            #[inline(always)]
            fn add_assign(&mut self, distance: i64) {
                self.0 += distance;
            }
        }
    };
}

mod archive;
mod cluster;
mod driver;
mod position;
mod time;

pub use archive::{ArchiveId, ControlSessionId, RecordingId, ReplaySessionId, ReplayToken};
pub use cluster::{ClusterSessionId, LeadershipTermId, MemberId};
pub use driver::{ClientId, CorrelationId, CounterId, ProcessId, RegistrationId, SessionId, StreamId, TermId};
pub use position::{AtomicPosition, Position, Receipt, RingPosition};
pub use time::{EpochMillis, EpochNanos};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_shown_parsed_and_stored_as_its_number() {
        assert_eq!(format!("{:>4}", SessionId(-7)), "  -7");
        assert_eq!("-7".parse(), Ok(SessionId(-7)));
        assert_eq!(serde_json::to_string(&RecordingId(7)).unwrap(), "7");
        assert_eq!(serde_json::from_str::<Position>("64").unwrap(), Position(64));
    }

    #[test]
    fn a_position_is_rounded_to_the_terms_around_it() {
        let around = |position| (Position(position).round_down(1024).0, Position(position).round_up(1024).0);
        assert_eq!([0, 32, 1024, 1056].map(around), [(0, 0), (0, 1024), (1024, 1024), (1024, 2048)]);
    }
}
