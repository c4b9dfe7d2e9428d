//! A client of Aeron's Archive: its session, its requests, and its replays.

mod alias;
mod call;
mod channels;
mod deadline;
pub mod protocol;
mod recording;
mod replay;
mod scan;
mod session;
mod value_mark;

pub use alias::{Alias, AliasCheck};
pub use call::{Answer, ArchiveRefusal, Call};
pub use deadline::CreateDeadline;
pub use protocol::Request;
pub use recording::Recording;
pub use replay::{Replay, ReplayFault, ReplayRequest};
pub use scan::Scan;
pub use session::Archive;
pub use value_mark::ValueMark;
