//! What `offer` does with each refusal.

use aconn_base::error::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reaction {
    /// Until the timeout, and then drop.
    Retry,
    Drop,
    /// The caller's mistake, or a message that is counted already.
    Refuse,
}

pub(super) fn reaction(refusal: Status) -> Reaction {
    match refusal {
        Status::NotConnected | Status::BackPressured | Status::NotRecording => Reaction::Retry,
        Status::Reconnecting => Reaction::Drop,
        status if status.is_final() => Reaction::Drop,
        _ => Reaction::Refuse,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_peer_can_cure_is_waited_for() {
        let with = |wanted| (-300..0).filter_map(Status::from_code).filter(move |&status| reaction(status) == wanted);
        let retried: Vec<_> = with(Reaction::Retry).collect();
        assert_eq!(retried, [Status::NotRecording, Status::BackPressured, Status::NotConnected]);
        assert!(with(Reaction::Drop).all(|status| status.is_final() || status == Status::Reconnecting));
        assert!(with(Reaction::Refuse).any(|status| status == Status::TooLarge));
    }
}
