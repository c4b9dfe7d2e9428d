//! What befalls publishers and consumers, and the commands that operators run.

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
        /// `archive-0:sink` or `archive-0:source` is created with two names for that Archive, until it is refused for that.
        Alias,
    }
}

fault_kinds! {
    /// An operator runs `aconn`.
    pub enum ToolFault {
        /// `purge --max-age`, with an age that takes in the oldest recordings that have stopped: one more than the amount.
        /// `archive-0:consumer-1,archive-1` gives it that consumer's checkpoint, and that standby.
        Retention,
        /// The same with `--max-size`. The amount is the percentage that may stay.
        RetentionBySize,
        /// `archive-1:archive-0` copies into the first from the second.
        Replicate,
        ReplicateAgain,
        /// The next command is killed once it has made the amount of requests.
        KillTool,
    }
}
