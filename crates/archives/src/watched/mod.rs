//! What only watching an Archive over time shows, and no single catalogue: a recording that has been rewritten or
//! abandoned, a segment that is lost, and a publisher that has written more than was recorded.

mod entry;
mod view;

pub use entry::{Defect, Entry, Freshness, Positions};
pub use view::{Cause, Obstacle, Published, Round, Tail, View, Watched};
