//! Reads arbitrary messages as a session's egress, and checks what must hold whatever they are. For tests and fuzzing.

use super::egress::{Egress, Order, Shared};
use super::events::Events;
use crate::runtime::mailbox::mailbox;
use crate::sink::Sink;
use aconn_base::config::{Bounded, ClusterConfig};
use aconn_base::event::*;
use aconn_base::ids::{CorrelationId, Position};
use aconn_base::report::Report;
use aconn_protocol::sbe::cluster::{EventCode, SessionEvent};
use aconn_shm::Image;
use aconn_shm::headers::frame_flag::{BEGIN_FLAG, END_FLAG};
use std::sync::Arc;

const WHOLE: u8 = BEGIN_FLAG | END_FLAG;
const MAX_MESSAGE_BYTES: i64 = 200;

fn frame(flags: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = [&[0; 32], payload].concat();
    frame[..4].copy_from_slice(&(32 + payload.len() as u32).to_le_bytes());
    (frame[5], frame[6]) = (flags, 1);
    frame.resize(frame.len().next_multiple_of(32), 0);
    frame
}

/// About session 0.
fn session_event(correlation_id: i64, leadership_term_id: i64, code: EventCode, detail: &str) -> Vec<u8> {
    let event = SessionEvent {
        cluster_session_id: 0,
        correlation_id,
        leadership_term_id,
        leader_member_id: 0,
        code,
        version: None,
        leader_heartbeat_timeout_ns: None,
        detail: detail.into(),
    };
    event.encode()
}

/// Each frame of the input is a byte of flags, a byte of length, and its payload. They follow the OK of session 0.
/// Returns the kind of each event, and how many messages were malformed.
pub fn read_egress(mut input: &[u8]) -> (Vec<u32>, u64) {
    let mut log = frame(WHOLE, &session_event(1, 0, EventCode::Ok, ""));
    while let Some((&[flags, length], rest)) = input.split_first_chunk().filter(|_| log.len() < 60_000) {
        let payload;
        (payload, input) = rest.split_at(rest.len().min(length.into()));
        log.extend(frame(flags, payload));
    }
    let config = ClusterConfig { max_message_bytes: Bounded(MAX_MESSAGE_BYTES), ..ClusterConfig::default() };
    let ((mut orders, inbox), report) = (mailbox(), Arc::new(Report::new(String::new())));
    let events = Events::new(&config, mailbox().0, Sink::prepare_ingress(config.sink()).0, report.clone());
    let (shared, image) = (Shared::new(Egress::new(inbox, events)), Image::holding(&log, 0, false, true));
    shared.awaited.set(0, CorrelationId(1));
    orders.send(Order::Joined(image.clone()));
    let mut kinds = Vec::new();
    shared.try_read(|egress| {
        egress.drain(log.len(), &mut Vec::new());
        while let Some(item) = egress.queue().front() {
            assert!(
                i64::from(item.length) <= MAX_MESSAGE_BYTES && (item.length == 0 || item.kind == ACONN_EVENT_MESSAGE)
            );
            kinds.push(item.kind);
            egress.queue().pop(Some(&mut Vec::new()));
        }
        assert_eq!(egress.queue().bytes(), 0);
    });
    assert_eq!((image.released(), kinds[0]), (Some(Position(log.len() as i64)), ACONN_EVENT_SESSION_JOINED));
    (kinds, report.meters.malformed_count.get())
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_protocol::sbe::cluster::{NewLeaderEvent, SessionMessageHeader};
    use proptest::prelude::*;

    fn input(frames: &[(u8, &[u8])]) -> Vec<u8> {
        frames.iter().flat_map(|&(flags, payload)| [&[flags, payload.len() as u8], payload].concat()).collect()
    }

    fn reply() -> Vec<u8> {
        let header = SessionMessageHeader { leadership_term_id: 0, cluster_session_id: 0, timestamp: 0 };
        [&header.encode()[..], b"some text"].concat()
    }

    fn new_leader(leadership_term_id: i64) -> Vec<u8> {
        let ingress_endpoints = "0=a:1,1=b:1".into();
        NewLeaderEvent { leadership_term_id, cluster_session_id: 0, leader_member_id: 1, ingress_endpoints }.encode()
    }

    fn closed(term: i64) -> Vec<u8> {
        session_event(1, term, EventCode::Closed, "TIMEOUT")
    }

    #[test]
    fn a_reply_that_breaks_off_is_a_gap() {
        let read = read_egress(&input(&[(BEGIN_FLAG, &reply()), (WHOLE, &reply())]));
        assert_eq!(read, (vec![ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_GAP, ACONN_EVENT_MESSAGE], 1));
    }

    #[test]
    fn a_former_leader_neither_leads_nor_closes() {
        let frames = [new_leader(2), new_leader(1), closed(1), reply(), closed(2), reply()];
        let (kinds, _) = read_egress(&input(&frames.each_ref().map(|frame| (WHOLE, &frame[..]))));
        assert_eq!(
            kinds[1..],
            [ACONN_EVENT_NEW_LEADER, ACONN_EVENT_GAP, ACONN_EVENT_MESSAGE, ACONN_EVENT_SESSION_LEFT]
        );
    }

    fn opened(correlation_id: i64) -> Vec<u8> {
        session_event(correlation_id, 0, EventCode::Ok, "")
    }

    #[test]
    fn a_session_ends_when_its_id_is_given_to_another_client() {
        let frames = [opened(1), reply(), opened(7), reply(), new_leader(1), reply()];
        let (kinds, _) = read_egress(&input(&frames.each_ref().map(|frame| (WHOLE, &frame[..]))));
        assert_eq!(kinds[1..], [ACONN_EVENT_MESSAGE, ACONN_EVENT_SESSION_LEFT]);
    }

    proptest! {
        #![proptest_config(seeded::cases(512))]

        #[test]
        fn damaged_messages_are_read_to_their_end(
            damage in prop::collection::vec((0..3usize, any::<u8>(), 0..70usize, 0..70usize, any::<u8>()), 0..20),
        ) {
            let frames = Vec::from_iter(damage.into_iter().map(|(kind, flags, length, index, byte)| {
                let mut message = [reply(), new_leader(1), closed(0)][kind].clone();
                message.get_mut(index).into_iter().for_each(|damaged| *damaged = byte);
                message.truncate(2 * length);
                (if flags % 4 == 0 { flags } else { WHOLE }, message)
            }));
            let (kinds, _) = read_egress(&input(&Vec::from_iter(frames.iter().map(|(flags, message)| (*flags, &message[..])))));
            prop_assert!(kinds.len() <= 1 + 2 * frames.len());
        }
    }
}
