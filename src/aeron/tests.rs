//! The frame writer and reader, against Aeron's own offer and poll on a real driver.

use super::publication::Raw;
use super::*;
use crate::config::Channel;
use crate::deadline::Deadline;
use crate::error::Status;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const TERM: i64 = 1 << 16;

/// A payload, its reserved value and the position past it.
type Fragment = (Vec<u8>, i64, i64);

/// A publication and a subscription to it.
struct Stream {
    publication: Publication,
    log: Arc<PublicationLog>,
    subscription: Subscription,
    reader: Reader,
}

impl Stream {
    fn open(client: &Client, channel: &Channel, stream_id: i32, is_exclusive: bool) -> Self {
        let subscription = Subscription::add(client, channel, stream_id, &[]).unwrap();
        let publication = Publication::add(client, channel, stream_id, is_exclusive).unwrap();
        let log = publication.map(false).unwrap();
        let arrived = || Ok(log.is_connected().then(|| subscription.next_change()).flatten());
        let Some(ImageChange::Arrived(arrival)) = client.wait_for(Deadline::after(PATIENCE), arrived).unwrap() else {
            panic!("no image")
        };
        let reader = Reader::new(subscription.open(arrival, i64::MAX).unwrap().unwrap());
        Self { publication, log, subscription, reader }
    }

    fn offer_by_aeron(&self, payload: &[u8], mut value: i64) -> i64 {
        unsafe extern "C" fn supply(value: *mut c_void, _: *mut u8, _: usize) -> i64 {
            // SAFETY: it is the local below.
            unsafe { *value.cast() }
        }
        let (data, length, value) = (payload.as_ptr(), payload.len(), (&raw mut value).cast());
        // SAFETY: the publication is open, and the pointers last for the call.
        let offer = || unsafe {
            match self.publication.raw {
                Raw::Exclusive(raw) => sys::aeron_exclusive_publication_offer(raw, data, length, Some(supply), value),
                Raw::Shared(raw) => sys::aeron_publication_offer(raw, data, length, Some(supply), value),
            }
        };
        // It refuses once when it begins a term.
        std::iter::repeat_with(offer).take(2).find(|&result| result > 0).unwrap()
    }

    fn poll_by_aeron(&self) -> Vec<Fragment> {
        unsafe extern "C-unwind" fn collect(
            found: *mut c_void,
            data: *const u8,
            length: usize,
            header: *mut sys::aeron_header_t,
        ) {
            // SAFETY: `found` is the local below, and the rest is valid during the call.
            unsafe {
                let mut values = std::mem::zeroed();
                sys::aeron_header_values(header, &raw mut values);
                let payload = std::slice::from_raw_parts(data, length).to_vec();
                (*found.cast::<Vec<Fragment>>()).push((
                    payload,
                    values.frame.reserved_value,
                    sys::aeron_header_position(header),
                ));
            }
        }
        let mut found = Vec::<Fragment>::new();
        // One poll never crosses a term end.
        for _ in 0..3 {
            // SAFETY: the subscription is open.
            unsafe {
                sys::aeron_subscription_poll(self.subscription.raw, Some(collect), (&raw mut found).cast(), 1 << 20)
            };
        }
        found
    }

    fn read(&mut self) -> Vec<Fragment> {
        let mut found = Vec::new();
        assert!(self.reader.read(1 << 20, |frame| {
            found.extend((!frame.is_padding()).then(|| (frame.payload.to_vec(), frame.reserved_value(), frame.end)));
            true
        }));
        found
    }

    /// The three terms, with this stream's id blanked in each header.
    fn bytes(&self, client: &Client) -> Vec<u8> {
        let path = client.cnc().directory().join(format!("publications/{}.logbuffer", self.log.id));
        let mut bytes = std::fs::read(path).unwrap();
        bytes.truncate(3 * TERM as usize);
        let ids = [self.log.session_id.to_le_bytes(), self.log.stream_id.to_le_bytes()].concat();
        bytes.chunks_mut(32).filter(|slot| slot[12..20] == ids).for_each(|header| header[16..20].fill(0));
        bytes
    }
}

fn with_client(test: impl FnOnce(&Client)) {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let driver =
        EmbeddedDriver::acquire(Some(&directory.path().join("driver")), &Default::default(), PATIENCE).unwrap();
    test(&Client::connect(driver.directory(), PATIENCE, "test", &Interrupt::default()).unwrap());
}

fn channel_at(initial_term_id: i32, term_count: i32, offset: i64, mtu: usize) -> Channel {
    let position = format!(
        "init-term-id={initial_term_id}|term-id={}|term-offset={offset}",
        initial_term_id.wrapping_add(term_count)
    );
    format!("aeron:ipc?term-length=64k|session-id=-77|mtu={mtu}|{position}").parse().unwrap()
}

#[test]
fn the_writer_and_reader_agree_with_aeron_byte_for_byte() {
    let length =
        prop_oneof![4 => 0..130usize, 2 => 0..1500usize, 1 => prop::sample::select(&[96, 97, 192, 1376, 1377, 2752])];
    // Each group is written by one kind of call. All of it fits in the window, and begins just before a term end.
    let groups = prop::collection::vec((0..3u8, prop::collection::vec((length, any::<i64>()), 1..4)), 1..4);
    let start = (
        prop_oneof![Just(i32::MAX), any::<i32>()],
        0..7i32,
        1..100i64,
        prop::sample::select(&[128usize, 1408]),
        any::<bool>(),
    );
    with_client(|client| {
        let next_stream = std::cell::Cell::new(0);
        let outcome = TestRunner::new(crate::seeded(150)).run(
            &(start, groups),
            |((term_id, term_count, slots_left, mtu, is_exclusive), groups)| {
                let channel = channel_at(term_id, term_count, TERM - slots_left * 32, mtu);
                let [mut theirs, ours] = [(); 2].map(|()| {
                    Stream::open(client, &channel, next_stream.replace(next_stream.get() + 1) + 1, is_exclusive)
                });
                let mut writer = Writer::new(ours.log.clone());
                for (call, messages) in groups {
                    let payload = |length| Vec::from_iter((0..length).map(|index| index as u8 | 1));
                    let messages = Vec::from_iter(
                        messages.iter().map(|&(length, value)| (payload(length), if call == 2 { 0 } else { value })),
                    );
                    let expected = messages.iter().map(|(payload, value)| theirs.offer_by_aeron(payload, *value)).max();
                    let one = |writer: &mut Writer, (payload, value): &(Vec<u8>, i64)| {
                        if call == 2 && payload.len() <= writer.max_payload() {
                            writer.claim(payload.len()).unwrap();
                            writer.claimed().copy_from_slice(payload);
                            return writer.commit().unwrap().position;
                        }
                        writer.write_quickly(payload, *value).unwrap_or_else(|| writer.write(payload, *value).unwrap())
                    };
                    let position = match call {
                        0 => writer
                            .write_batch(8192, |index| {
                                messages.get(index).map(|(payload, value)| (&payload[..], *value))
                            })
                            .ok()
                            .map(|batch| batch.position),
                        _ => messages.iter().map(|message| one(&mut writer, message)).max(),
                    };
                    prop_assert_eq!(position, expected);
                }
                prop_assert!(ours.bytes(client) == theirs.bytes(client));
                prop_assert_eq!(ours.log.log.tail_position(), theirs.log.log.tail_position());
                prop_assert_eq!(theirs.read(), ours.poll_by_aeron());
                Ok(())
            },
        );
        outcome.unwrap();
    });
}

#[test]
fn nothing_is_written_past_the_maximum_position() {
    with_client(|client| {
        for (stream_id, is_exclusive) in [(1, true), (2, false)] {
            let mut stream = Stream::open(client, &channel_at(5, i32::MAX, TERM - 96, 1408), stream_id, is_exclusive);
            let mut writer = Writer::new(stream.log.clone());
            assert_eq!(writer.write(&[1; 32], 0), Ok((TERM << 31) - 32));
            assert_eq!([(); 3].map(|()| writer.write(&[2; 32], 0)), [Err(Status::MaxPosition); 3]);
            assert_eq!(stream.read(), [(vec![1; 32], 0, (TERM << 31) - 32)]);
        }
    });
}

#[test]
fn aerons_traces_are_cut_down_to_their_words() {
    let trace = "(98) Address already in use\n[aeron_bind, aeron_socket.c:60] failed to bind\n[add, driver.c:1] \n";
    assert_eq!(messages::readable(trace), "Address already in use; failed to bind");
}
