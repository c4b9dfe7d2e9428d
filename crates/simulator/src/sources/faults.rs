//! What befalls publishers and consumers.

use crate::framework::fault_kinds;

fault_kinds! {
    /// The victim is a publisher or a consumer, unless a kind says otherwise.
    pub enum HostFault {
        Kill,
        /// It closes its handle, and starts again when the fault is over.
        Restart,
        Pause,
        /// It makes no calls, while its conductor runs.
        Stall,
        /// `consumer-0:archive-1` uses only that Archive from its next start on. A consumer must be down, and have a token.
        FailOver,
        /// Another program extends an Archive's last recording, while every publisher is down.
        Extend,
        /// One more than the amount of `short` publishers each send one message and close, one after the other.
        ShortPublishers,
    }
}
