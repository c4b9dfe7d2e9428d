//! Reads arbitrary bytes as a log, and checks what must hold whatever they are. For tests and fuzzing.

use super::batch::{Batch, Caching, Copies, Tally};
use super::session::{Lone, Rules, Session};
use aconn_base::event::*;
use aconn_shm::Image;

/// The first four bytes choose the settings, and the rest are the log. Returns the events, whose payloads are gone.
pub fn read_log(input: &[u8]) -> Vec<Event> {
    let Some((&[options, capacity, low, high], log)) = input.split_first_chunk() else { return Vec::new() };
    let option = |bit: u8| options >> bit & 1 == 1;
    let image = Image::holding(log, u16::from_le_bytes([low, high]), option(0), true);
    let rules = Rules {
        max_message: if option(1) { 100 } else { 1 << 24 },
        is_text: option(2),
        copies: option(3),
        takes_fingerprints: option(4),
    };
    let start = image.join_position;
    let mut session = Session::new(image, Event::default(), rules, start, false);
    let (mut copies, mut seen) = (Copies::new(Caching::Off).expect("memory for a test"), Vec::new());
    let mut events = vec![Event::default(); usize::from(capacity % 8) + 1];
    // Each poll takes a frame or reports a gap before one, and a log holds no more frames than this.
    for _ in 0..2 * 3 * 2048 + 2 {
        if !session.has_frame() {
            assert!(seen.is_sorted_by_key(|event: &Event| event.position));
            assert!(seen.iter().all(|event| event.length as usize <= rules.max_message && event.position % 32 == 0));
            assert!(seen.iter().all(|event| event.data.is_null() != (event.kind == ACONN_EVENT_MESSAGE)));
            return seen;
        }
        if option(5) && matches!(session.read_lone(&mut events[0]), Lone::Message { .. }) {
            seen.push(events[0]);
            session.release();
            continue;
        }
        let mut batch = Batch {
            events: &mut events,
            tally: Tally::default(),
            fragments: usize::from(capacity / 8) + 1,
            is_keeping_up: option(6),
            copies: &mut copies,
        };
        session.read(&mut batch);
        seen.extend_from_slice(&batch.events[..batch.tally.events]);
        session.release();
        copies.release();
    }
    panic!("the reader makes no progress");
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::ids::{CounterId, Position, RegistrationId};
    use proptest::prelude::*;

    const WHOLE: u8 = 0xC0;
    const BEGIN: u8 = 0x80;
    const END: u8 = 0x40;

    fn frame(length: i32, flags: u8, kind: u8, term_id: u8) -> Vec<u8> {
        let mut frame = vec![0; (length.clamp(32, 4096) as usize).next_multiple_of(32)];
        frame[..4].copy_from_slice(&length.to_le_bytes());
        (frame[5], frame[6], frame[20]) = (flags, kind, term_id);
        frame
    }

    /// The kind, position and value of each event.
    fn read(is_reliable: bool, frames: &[Vec<u8>]) -> Vec<(u32, i64, i64)> {
        let input = [vec![(!is_reliable).into(), 255, 0, 0], frames.concat()].concat();
        read_log(&input).iter().map(|event| (event.kind, event.position, event.value)).collect()
    }

    #[test]
    fn padding_is_a_gap_only_if_it_may_hide_a_loss() {
        let (message, padding, begin, end) =
            (frame(64, WHOLE, 1, 0), frame(96, WHOLE, 0, 0), frame(64, BEGIN, 1, 0), frame(64, END, 1, 0));
        let frames = [message.clone(), padding.clone(), message.clone()];
        assert_eq!(read(true, &frames), [(ACONN_EVENT_MESSAGE, 64, 0), (ACONN_EVENT_MESSAGE, 224, 0)]);
        assert_eq!(read(false, &frames)[1], (ACONN_EVENT_GAP, 160, 96));
        assert_eq!(
            read(true, &[begin, padding, end, message]),
            [(ACONN_EVENT_GAP, 160, 160), (ACONN_EVENT_MESSAGE, 288, 0)]
        );
    }

    #[test]
    fn a_malformed_frame_is_reported_and_not_read() {
        for bad in [frame(8, WHOLE, 1, 0), frame(1 << 20, WHOLE, 1, 0), frame(64, WHOLE, 1, 9)] {
            assert_eq!(
                read(true, &[frame(64, WHOLE, 1, 0), bad]),
                [(ACONN_EVENT_MESSAGE, 64, 0), (ACONN_EVENT_GAP, 64, -1)]
            );
        }
    }

    #[test]
    fn a_lone_read_takes_only_a_sound_message_that_has_nothing_behind_it() {
        let look = |log: &[u8], is_counted: bool| {
            let image = Image::holding(log, 0, false, true);
            let rules = Rules { max_message: 1 << 24, is_text: false, copies: false, takes_fingerprints: false };
            if !is_counted {
                image.counter.cnc().free_counter(CounterId(0));
            }
            let mut session = Session::new(image, Event::default(), rules, Position::ZERO, false);
            (session.read_lone(&mut Event::default()), session.reached().0)
        };
        let message = frame(300, WHOLE, 1, 0);
        assert_eq!(look(&message, true), (Lone::Message { length: 268 }, 320));
        assert_eq!(look(&message, false), (Lone::Other, 0));
        assert_eq!(look(&message.repeat(2), true), (Lone::Other, 0));
        assert_eq!(look(&[], true), (Lone::Nothing, 0));
        assert_eq!(look(&frame(-64, WHOLE, 1, 0), true), (Lone::Nothing, 0));
        let malformed = [frame(8, WHOLE, 1, 0), frame(1 << 20, WHOLE, 1, 0), frame(64, WHOLE, 1, 9)];
        for other in malformed.into_iter().chain([frame(64, BEGIN, 1, 0), frame(64, WHOLE, 0, 0)]) {
            assert_eq!(look(&other, true), (Lone::Other, 0));
        }
    }

    #[test]
    fn nothing_is_delivered_from_an_untethered_image_that_the_driver_may_be_zeroing() {
        // The driver zeroes the first word of a range last, so this frame looks whole while its payload is gone.
        let image = Image::holding(&frame(64, WHOLE, 1, 0), 0, false, false);
        let rules = Rules { max_message: 100, is_text: false, copies: false, takes_fingerprints: false };
        let (mut events, mut copies) = ([Event::default()], Copies::new(Caching::Off).unwrap());
        for (withdrawn_id, delivered) in [(RegistrationId(7), 1), (image.id, 0)] {
            let ids = [withdrawn_id.0.to_le_bytes(), 0i64.to_le_bytes()].concat();
            image.counter.cnc().broadcast(aconn_shm::headers::response::ON_UNAVAILABLE_IMAGE, &ids);
            let mut batch = Batch {
                events: &mut events,
                tally: Tally::default(),
                fragments: 1,
                is_keeping_up: true,
                copies: &mut copies,
            };
            Session::new(image.clone(), Event::default(), rules, Position::ZERO, false).read(&mut batch);
            assert_eq!(batch.tally.events, delivered);
        }
    }

    proptest! {
        #![proptest_config(seeded::cases(256))]

        #[test]
        fn any_sequence_of_frames_is_read_to_its_end(
            options: u8,
            capacity: u8,
            frames in prop::collection::vec((32..300i32, prop::sample::select(&[WHOLE, BEGIN, 0, END]), 0..3u8), 0..40),
        ) {
            let log = frames.iter().flat_map(|&(length, flags, kind)| frame(length, flags, kind, 0)).chain(frame(40, WHOLE, 1, 0));
            let input = Vec::from_iter([options, capacity, 0, 0].into_iter().chain(log));
            let last = *read_log(&input).last().unwrap();
            prop_assert_eq!((last.kind, last.length, last.position as usize), (ACONN_EVENT_MESSAGE, 8, input.len() - 4));
        }
    }
}
