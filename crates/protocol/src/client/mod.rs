//! A client of the media driver. Each handle has one, and all of a driver's run on one thread.

mod barrier;
mod connection;
mod counter;
mod driver;
mod finder;
mod lifeline;
mod prefault;
mod probe;
pub mod protocol;
mod publication;
mod recording_watch;
mod request;
mod request_publication;
mod schedule;
mod services;
mod subscription;
mod survey;

pub use connection::{Client, SHORTEST_LIVENESS};
pub use counter::NewCounter;
pub use driver::Driver;
pub use finder::DriverFinder;
pub use lifeline::Lifeline;
pub use probe::Probe;
pub use publication::Publication;
pub use recording_watch::RecordingWatch;
pub use request_publication::RequestPublication;
pub use schedule::Schedule;
pub use services::{Reservation, Server, Services};
pub use subscription::{ImageChange, Subscription};
