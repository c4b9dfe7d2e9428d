//! Waiting for what a sink has accepted, and telling its host what was lost.

use super::callers::OfferState;
use super::handle::Sink;
use super::receipts::Receipts;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Receipt;
use aconn_base::report::Report;
use std::sync::Arc;
use std::time::Duration;

impl Sink {
    /// Names the last message that was accepted. It is 0 before the first.
    #[inline]
    pub fn receipt(&self) -> Receipt {
        self.bookkeeper.receipt_of(&self.ledger)
    }

    /// With these any thread can await a receipt, while another uses the sink.
    pub fn receipts(&self) -> &Arc<Receipts> {
        self.bookkeeper.receipts()
    }

    /// Says whose the offers and flushes that follow are. An `id` of 0 is whichever thread calls.
    #[inline]
    pub fn set_caller(&mut self, id: u64) {
        self.callers.name(id, &self.ledger);
    }

    /// Whether a flush by the current caller would answer for messages of its own.
    pub fn offer_state(&mut self) -> OfferState {
        self.callers.begin_flush(&self.ledger);
        self.callers.offer_state()
    }

    /// The receipt of the last message that was lost or put in doubt, or 0.
    pub fn last_loss(&self) -> Receipt {
        self.ledger.losses().last()
    }

    /// False if the deadline passes with something still on its way.
    pub fn drain(&mut self, deadline: Deadline) -> bool {
        _ = self.check_open();
        let mut backoff = Backoff::until(deadline);
        loop {
            if !self.ledger.confirm_delivered() {
                self.settle_lost_publication();
            }
            let position = self.ledger.account.accepted();
            if self.ledger.needs_asking_for(position) {
                self.registration.waker().wake();
            }
            let is_settled = || self.ledger.account.is_settled();
            let mut pause = || match &self.ledger.bell {
                Some(bell) => bell.pause(is_settled, &backoff),
                None => self.receipts().recording_wait.pause(self.ledger.recorded.get(), position, &mut backoff),
            };
            if is_settled() || !pause() {
                return is_settled();
            }
        }
    }

    /// A producer waits for its next publication, which shows whether the rest of this one was recorded.
    fn settle_lost_publication(&mut self) {
        if self.kind.sequence().is_none() || self.outage.failure().is_some() {
            self.ledger.write_off(&self.report);
        } else {
            _ = self.check_open();
        }
    }

    fn producer_failure(&self) -> Option<Error> {
        self.outage.failure().filter(|_| self.kind.sequence().is_some()).cloned()
    }

    /// Fails with what no flush has reported yet. `total` is `unconfirmed_bytes`.
    fn report_loss(&mut self, total: u64, cause: &str) -> Result<(), Status> {
        match total - std::mem::replace(&mut self.reported_loss, total) {
            _ if self.outage.take_doubt() => Err(data_lost(
                &self.report,
                "the cluster has changed its leader or ended the session: any message that its service has not \
                 answered may be lost",
            )),
            0 => Ok(()),
            lost => {
                let fate = self.ledger.goal();
                let message =
                    format!("{lost} accepted bytes, frame headers included, may not have been {fate}: {cause}");
                Err(data_lost(&self.report, message))
            }
        }
    }

    /// Waits until all that was accepted is read, sent, recorded or committed. Each loss is reported by the next flush, and once
    /// to each caller whose own messages it took.
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Status> {
        self.check_no_claim()?;
        let is_drained = self.drain(Deadline::after(timeout));
        if let Some(failure) = self.producer_failure() {
            return Err(self.report.fail(failure));
        }
        self.callers.begin_flush(&self.ledger);
        // All is read under one lock, so that a loss which comes meanwhile is not reported twice.
        let mut losses = self.ledger.losses();
        let has_own_loss = self.callers.take_loss(&losses, is_drained);
        let total = self.report.meters.unconfirmed_bytes.get();
        if is_drained {
            losses.vouch_through(self.ledger.last_receipt());
        }
        drop(losses);
        let cause = self.ledger.cause_of_loss();
        self.report_loss(total, cause)?;
        match self.outage.failure() {
            _ if has_own_loss => {
                let fate = self.ledger.goal();
                let message = format!("messages that this caller is flushing may not have been {fate}: {cause}");
                Err(data_lost(&self.report, message))
            }
            _ if !is_drained => Err(self.report.retry(Status::TimedOut)),
            Some(failure) => Err(self.report.fail(failure.clone())),
            None => Ok(()),
        }
    }

    /// Aborts any open claim, and drains for at most `closeTimeoutMillis`. Fails if a loss is still unreported.
    pub fn close(self) -> Result<(), Status> {
        let deadline = Deadline::after(self.config.close_timeout_millis.millis());
        self.close_by(deadline)
    }

    /// One round of a close's wait for a Cluster's leader, for a caller that polls the conductor itself and so cannot wait.
    /// True once the leader has read every message. Only a close may follow.
    pub fn ask_whether_read(&mut self) -> bool {
        let Some(handoff) = self.kind.handoff().filter(|handoff| !handoff.is_read(&self.ledger)) else { return true };
        if !self.ledger.is_retired() {
            handoff.send_last_ping(&mut self.writer);
        }
        false
    }

    pub fn close_by(mut self, deadline: Deadline) -> Result<(), Status> {
        self.writer.abort();
        self.allow_writes();
        let is_drained = self.drain(deadline);
        let read = match self.kind.handoff() {
            Some(handoff) => handoff.await_read(&self.ledger, &mut self.writer, deadline),
            None => Ok(()),
        };
        self.ledger.write_off(&self.report);
        let unsent = self.ledger.log.sender_position().filter(|_| self.ledger.log.is_connected());
        self.registration.close(deadline.instant());
        unsent.inspect(|counter| self.registration.linger_for(counter, deadline));
        let cause = match self.producer_failure() {
            Some(failure) => failure.message,
            None if is_drained => self.ledger.cause_of_loss().to_owned(),
            None => {
                "the sink closed first. To wait longer, flush before closing, or raise closeTimeoutMillis".to_owned()
            }
        };
        let outcome = self.report_loss(self.ledger.written_off_total(&self.report), &cause);
        if outcome.is_ok() && read.is_err() {
            self.ledger.count_unread(&self.report);
        }
        if let Some(handoff) = self.kind.handoff() {
            handoff.take_back(self.ledger, self.writer);
        }
        outcome.and(read)
    }
}

fn data_lost<M>(report: &Report<M>, message: impl Into<String>) -> Status {
    report.fail(Status::DataLost.because(message))
}
