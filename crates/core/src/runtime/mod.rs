//! What runs beside the host: one conductor for each media driver.

mod conductor;
mod control;
mod descriptor;
mod driver_reports;
mod health;
pub(crate) mod mailbox;
mod mirror;
mod pinning;
mod registration;
mod role;
mod slot;
mod stream_check;
mod threads;
mod waker;

pub use conductor::Conductor;
pub use control::{Control, Phase};
pub(crate) use descriptor::Descriptor;
pub use health::Condition;
pub(crate) use health::Vitals;
pub use mirror::{HEALTH_COUNTER_TYPE, HEALTH_NAMES, MirrorKey};
pub use registration::Registration;
pub use role::NewHandle;
pub(crate) use role::{Readiness, Role, StreamUse};
pub(crate) use waker::Waker;
