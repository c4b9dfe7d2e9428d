//! What sinks write in the channels of their recordings. Archives keep and copy that, so these are stored formats.

mod producer;
mod publication;

pub use producer::{EncodedId, FirstLife, Life, ProducerKey, ProducerMark};
pub use publication::PublicationMark;
pub(crate) use publication::{Overlap, SoleRecorder};
