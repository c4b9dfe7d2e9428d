//! What a sink counts, and tells its host, when it does not take a message.

use super::handle::Sink;
use aconn_base::error::{Error, Status};
use aconn_base::metrics::AnyMeters;
use aconn_base::report::Topic;
use aconn_protocol::Fault;
use aconn_shm::MAX_MESSAGE_LENGTH;

impl Sink {
    #[cold]
    pub(super) fn refuse_too_large(&self, length: usize, aeron_limit: usize) -> Status {
        let capacity = self.config.initial_buffer_capacity.size();
        let over_capacity = format!("initialBufferCapacity, which is {capacity}");
        let limit = match aeron_limit {
            // A sequencer's sink has room for no more than its capacity needs, so its limit says nothing of the log's.
            _ if self.config.sequencer.is_some() && capacity <= self.max_message() => {
                format!("{over_capacity}. Raise it, up to the 1 MiB less 80 bytes that a sequencer takes")
            }
            _ if self.config.sequencer.is_some() => {
                format!("the {} bytes that the sequencer's log takes", self.max_message())
            }
            _ if length > MAX_MESSAGE_LENGTH => "16 MiB, the most that Aeron ever takes. Split it".to_owned(),
            limit if length <= limit => format!("{over_capacity}. Raise it"),
            limit if limit < self.max_message() => {
                format!(
                    "the {limit} bytes of one frame, which is the most for a claim. Offer it, or raise mtu= in the channel"
                )
            }
            limit if length > capacity => format!(
                "{over_capacity}, and than Aeron's limit of {limit} bytes, an eighth of a term. Raise \
                 initialBufferCapacity, and term-length= in the channel"
            ),
            limit => format!("Aeron's limit of {limit} bytes, an eighth of a term. Raise term-length= in the channel"),
        };
        let error = Status::TooLarge.because(format!("a message of {length} bytes is longer than {limit}"));
        self.count_drop(&error);
        self.report.fail(error)
    }

    pub(super) fn count_drop(&self, cause: impl std::fmt::Display) {
        self.report.meters.dropped_count.add(1);
        self.report.meters.share_mishaps();
        self.report.warn(Topic::Drop, format_args!("dropped a message: {cause}"));
    }

    /// Records why the log took nothing.
    #[inline]
    pub(super) fn declined(&self, status: Status) -> Status {
        if status == Status::MaxPosition { self.give_up_full_publication() } else { self.report.retry(status) }
    }

    #[cold]
    fn give_up_full_publication(&self) -> Status {
        let error = Error::from(Fault::MaxPosition);
        self.report.fail(error.clone());
        if !self.config.reconnect {
            self.outage.fail(error);
        }
        self.ledger.mark_full();
        self.registration.waker().wake();
        if self.config.reconnect { self.report.retry(Status::Reconnecting) } else { Status::MaxPosition }
    }

    #[inline]
    pub(super) fn count_back_pressure(&self, status: Status) -> Status {
        self.report.meters.back_pressure_count.add(u64::from(status == Status::BackPressured));
        status
    }
}
