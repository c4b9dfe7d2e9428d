//! The scenarios in which sinks are judged: plain ones, the lives of a producer, and a relay.

pub mod host;
pub mod judge;
mod lives;
pub mod play;
mod producer;
mod publisher;
mod relay;
pub mod scene;
mod subscriber;

pub use producer::PRODUCERS;
pub use publisher::SINKS;
pub use relay::RELAY;
