//! A client of Aeron's Archive: its session, its requests, and its replays.

mod alias;
mod call;
mod channels;
mod deadline;
mod live_stream;
mod message_value;
mod pool;
pub mod protocol;
mod publisher;
mod recording;
mod replay;
mod scan;
mod seek;
mod session;
mod stream_session;
mod value_mark;

pub use alias::{Alias, AliasCheck};
pub use call::{Answer, ArchiveRefusal, Call};
pub use deadline::CreateDeadline;
pub use live_stream::{LiveImage, LiveSample, LiveStream};
pub use message_value::{Seen, ValueFlaw, ValueReader, Valued, value_at};
pub use protocol::Request;
pub use publisher::{Publisher, PublisherLog};
pub use recording::{Recording, Supplier};
pub use replay::{Replay, ReplayFault, ReplayRequest};
pub use scan::Scan;
pub use seek::{Block, Findings, Found, Goal, Search, Seek};
pub use session::Archive;
pub use stream_session::{Answers, Questions, Stage, StreamSession};
pub use value_mark::ValueMark;
