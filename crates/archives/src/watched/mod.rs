//! What only watching an Archive over time shows, and no single catalogue: a recording that has been rewritten or
//! abandoned, a segment that is lost, and a publisher that has written more than was recorded.

mod catalogue;
mod entry;
mod recording_list;
mod standing;
mod suppliers;
mod view;

pub use catalogue::Catalogue;
pub use entry::{Defect, Entry, Freshness, Positions};
pub use recording_list::RecordingList;
pub use standing::{Ahead, Ending, Standing};
pub use suppliers::{Suppliers, search_in};
pub use view::{Cause, Obstacle, Published, Round, Tail, View, Watched};
