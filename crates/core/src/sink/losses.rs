//! Which of a sink's messages were lost, by receipt.

use aconn_base::ids::Receipt;
use std::collections::VecDeque;

/// How many separate losses are remembered.
const MAX_LOSSES: usize = 1024;

/// The messages whose receipts are above `after`, up to and including `through`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ReceiptRange {
    pub after: Receipt,
    pub through: Receipt,
}

impl ReceiptRange {
    pub fn only(receipt: Receipt) -> Self {
        Self { after: receipt - 1, through: receipt }
    }

    pub fn is_empty(self) -> bool {
        self.through <= self.after
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Finding {
    NoLoss,
    Loss,
    Forgotten,
}

#[derive(Clone, Default)]
pub(super) struct Losses {
    /// In order, and apart from each other.
    ranges: VecDeque<ReceiptRange>,
    /// Nothing is known of the messages up to this receipt.
    forgotten_through: Receipt,
    /// A host has been told of success up to this receipt, so no later doubt reaches back before it.
    vouched_through: Receipt,
    /// The last doubt reached this receipt. For a caller that has yet to flush, it reaches back over all of its messages.
    doubted_through: Receipt,
}

impl Losses {
    pub fn add(&mut self, mut range: ReceiptRange) {
        if range.is_empty() {
            return;
        }
        while let Some(&last) = self.ranges.back().filter(|last| last.through >= range.after) {
            range = ReceiptRange { after: range.after.min(last.after), through: range.through.max(last.through) };
            self.ranges.pop_back();
        }
        if self.ranges.len() == MAX_LOSSES {
            self.forgotten_through = self.ranges.pop_front().map_or(Receipt::NONE, |oldest| oldest.through);
        }
        self.ranges.push_back(range);
    }

    pub fn vouch_through(&mut self, receipt: Receipt) {
        self.vouched_through = self.vouched_through.max(receipt);
    }

    /// Counts every message up to `receipt` as lost, unless a host has been told otherwise.
    pub fn doubt_through(&mut self, receipt: Receipt) {
        self.add(ReceiptRange { after: self.vouched_through, through: receipt });
        self.vouch_through(receipt);
        self.doubted_through = receipt;
    }

    /// The receipt of the last message that was lost or put in doubt, or 0.
    pub fn last(&self) -> Receipt {
        self.ranges.back().map_or(Receipt::NONE, |last| last.through).max(self.doubted_through)
    }

    /// Whether a flush of these messages must fail, whatever others have been told of them.
    pub fn spoil(&self, range: ReceiptRange) -> bool {
        !range.is_empty() && (range.after < self.doubted_through || self.find(range) != Finding::NoLoss)
    }

    /// The highest receipt, up to `limit`, for which no message after `receipt` is lost or forgotten.
    pub fn intact_through(&self, receipt: Receipt, limit: Receipt) -> Receipt {
        if receipt < self.forgotten_through && self.forgotten_through > Receipt::NONE {
            return receipt;
        }
        let next_loss = self.ranges.get(self.ranges.partition_point(|lost| lost.through <= receipt));
        next_loss.map_or(limit, |lost| lost.after.min(limit)).max(receipt)
    }

    pub fn find(&self, range: ReceiptRange) -> Finding {
        let first_beyond = self.ranges.partition_point(|lost| lost.through <= range.after);
        match self.ranges.get(first_beyond) {
            _ if range.is_empty() || range.through <= Receipt::NONE => Finding::NoLoss,
            Some(lost) if lost.after < range.through => Finding::Loss,
            _ if range.after < self.forgotten_through => Finding::Forgotten,
            _ => Finding::NoLoss,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded::cases(256))]

        #[test]
        fn a_message_is_found_lost_exactly_if_it_was(steps in prop::collection::vec((0..3, 1..5usize), 0..40)) {
            let (mut losses, mut is_lost, mut vouched) = (Losses::default(), Vec::new(), 0);
            for (action, count) in steps {
                let after = is_lost.len() as i64;
                is_lost.extend(std::iter::repeat_n(action == 1, count));
                let through = is_lost.len() as i64;
                match action {
                    0 if count % 2 == 0 => continue,
                    0 => losses.vouch_through(Receipt(through)),
                    1 => {
                        losses.add(ReceiptRange { after: Receipt(after), through: Receipt(through) });
                        continue;
                    }
                    _ => {
                        losses.doubt_through(Receipt(through));
                        is_lost[vouched..].fill(true);
                    }
                }
                vouched = is_lost.len();
            }
            for after in 0..is_lost.len() {
                let intact = is_lost[after..].iter().take_while(|&&is_lost| !is_lost).count();
                let found = losses.intact_through(Receipt(after as i64), Receipt(is_lost.len() as i64));
                prop_assert_eq!(found, Receipt((after + intact) as i64));
            }
            for (receipt, is_lost) in (1..).zip(is_lost) {
                prop_assert_eq!(losses.find(ReceiptRange::only(Receipt(receipt))) == Finding::Loss, is_lost);
            }
        }
    }

    proptest! {
        #![proptest_config(seeded::cases(4))]

        #[test]
        fn what_is_forgotten_is_never_found_delivered(extra in 1..50i64) {
            let mut losses = Losses::default();
            (1..=MAX_LOSSES as i64 + extra).for_each(|index| losses.add(ReceiptRange::only(Receipt(2 * index))));
            let found = [1, 2 * extra, 2 * extra + 1, 2 * extra + 2].map(|receipt| losses.find(ReceiptRange::only(Receipt(receipt))));
            prop_assert_eq!(found, [Finding::Forgotten, Finding::Forgotten, Finding::NoLoss, Finding::Loss]);
        }
    }
}
