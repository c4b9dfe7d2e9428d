//! The frame writer and reader, against Aeron's own offer and poll on a real driver.

mod dirty_logs;
mod sleeping;
mod timers;

use super::{EmbeddedDriver, sys};
use aconn_base::config::Channel;
use aconn_base::deadline::Deadline;
use aconn_base::error::Status;
use aconn_base::ids::{Position, RegistrationId, SessionId, StreamId};
use aconn_protocol::{BlockingClient, Publication, Subscription};
use aconn_shm::{PublicationLog, Reader, Writer};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
const TERM: i64 = 1 << 16;

/// A payload, its reserved value and the position past it.
type Fragment = (Vec<u8>, i64, Position);

/// This library's client and Aeron's own, on one driver.
struct Clients {
    ours: BlockingClient,
    aeron: *mut sys::aeron_t,
}

impl Clients {
    /// Polls a request of Aeron's client until it is granted.
    fn await_aeron(&self, mut poll: impl FnMut() -> c_int) {
        let deadline = Deadline::after(PATIENCE);
        let granted = || {
            assert!(!deadline.has_passed(), "timed out");
            // SAFETY: the client is open, and only this thread uses it.
            while unsafe { sys::aeron_main_do_work(self.aeron) } > 0 {}
            Ok(Some(poll()).filter(|&result| result != 0))
        };
        assert_eq!(self.ours.wait_for(granted).unwrap(), 1);
    }

    fn subscribe(&self, channel: &Channel, stream_id: StreamId) -> (Subscription, Reader) {
        let mut subscription = Subscription::add(&self.ours.client, channel, stream_id, &[]);
        let joined = || {
            if subscription.poll_ready()? {
                subscription.poll_changes(drop)?;
            }
            Ok(subscription.images().next().cloned())
        };
        let reader = Reader::new(self.ours.wait_for(joined).unwrap());
        (subscription, reader)
    }

    fn publish(
        &self,
        channel: &Channel,
        stream_id: StreamId,
        is_exclusive: bool,
    ) -> (Publication, Arc<PublicationLog>) {
        let mut publication = Publication::add(&self.ours.client, channel, stream_id, is_exclusive, &[]);
        let log = self.ours.wait_for(|| publication.poll()).unwrap();
        (publication, log)
    }

    /// The three terms of a log, with its stream id blanked in each header.
    fn bytes(&self, log_id: RegistrationId, session_id: SessionId, stream_id: StreamId) -> Vec<u8> {
        let path = self.ours.client.cnc().directory().join(format!("publications/{log_id}.logbuffer"));
        let mut bytes = std::fs::read(path).unwrap();
        bytes.truncate(3 * TERM as usize);
        let ids = [session_id.0.to_le_bytes(), stream_id.0.to_le_bytes()].concat();
        bytes.chunks_mut(32).filter(|slot| slot[12..20] == ids).for_each(|header| header[16..20].fill(0));
        bytes
    }
}

enum AeronPublication {
    Exclusive(*mut sys::aeron_exclusive_publication_t),
    Shared(*mut sys::aeron_publication_t),
}

/// Aeron's publication on one stream, and its subscription to another.
struct AeronEnds {
    publication: AeronPublication,
    subscription: *mut sys::aeron_subscription_t,
}

impl AeronEnds {
    fn open(clients: &Clients, channel: &Channel, [published, subscribed]: [StreamId; 2], is_exclusive: bool) -> Self {
        let (uri, aeron) = (CString::new(channel.to_string()).unwrap(), clients.aeron);
        let (mut pending, mut exclusive, mut shared, mut subscription) =
            (null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: the client is open, Aeron copies the URI, and each request is polled only until it is answered.
        unsafe {
            if is_exclusive {
                sys::aeron_async_add_exclusive_publication(&raw mut pending, aeron, uri.as_ptr(), published.0);
                clients.await_aeron(|| sys::aeron_async_add_exclusive_publication_poll(&raw mut exclusive, pending));
            } else {
                sys::aeron_async_add_publication(&raw mut pending, aeron, uri.as_ptr(), published.0);
                clients.await_aeron(|| sys::aeron_async_add_publication_poll(&raw mut shared, pending));
            }
            let none = null_mut();
            sys::aeron_async_add_subscription(
                &raw mut pending,
                aeron,
                uri.as_ptr(),
                subscribed.0,
                None,
                none,
                None,
                none,
            );
            clients.await_aeron(|| sys::aeron_async_add_subscription_poll(&raw mut subscription, pending));
        }
        let publication =
            if is_exclusive { AeronPublication::Exclusive(exclusive) } else { AeronPublication::Shared(shared) };
        Self { publication, subscription }
    }

    fn is_connected(&self) -> bool {
        // SAFETY: both are open.
        unsafe {
            let (limit, position) = match self.publication {
                AeronPublication::Exclusive(raw) => (
                    sys::aeron_exclusive_publication_position_limit(raw),
                    sys::aeron_exclusive_publication_position(raw),
                ),
                AeronPublication::Shared(raw) => {
                    (sys::aeron_publication_position_limit(raw), sys::aeron_publication_position(raw))
                }
            };
            limit > position && sys::aeron_subscription_image_count(self.subscription) > 0
        }
    }

    fn offer(&self, payload: &[u8], mut value: i64) -> Position {
        unsafe extern "C" fn supply(value: *mut c_void, _: *mut u8, _: usize) -> i64 {
            // SAFETY: it is the local below.
            unsafe { *value.cast() }
        }
        let (data, length, value) = (payload.as_ptr(), payload.len(), (&raw mut value).cast());
        // SAFETY: the publication is open, and the pointers last for the call.
        let offer = || unsafe {
            match self.publication {
                AeronPublication::Exclusive(raw) => {
                    sys::aeron_exclusive_publication_offer(raw, data, length, Some(supply), value)
                }
                AeronPublication::Shared(raw) => sys::aeron_publication_offer(raw, data, length, Some(supply), value),
            }
        };
        let deadline = Deadline::after(PATIENCE);
        std::iter::repeat_with(offer)
            .take_while(|_| !deadline.has_passed())
            .find(|&result| result > 0)
            .map(Position)
            .unwrap()
    }

    fn poll(&self) -> Vec<Fragment> {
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
                    Position(sys::aeron_header_position(header)),
                ));
            }
        }
        let mut found = Vec::<Fragment>::new();
        // One poll never crosses a term end.
        for _ in 0..3 {
            // SAFETY: the subscription is open.
            unsafe { sys::aeron_subscription_poll(self.subscription, Some(collect), (&raw mut found).cast(), 1 << 20) };
        }
        found
    }
}

impl Drop for AeronEnds {
    fn drop(&mut self) {
        // SAFETY: each is open, and is closed once.
        unsafe {
            match self.publication {
                AeronPublication::Exclusive(raw) => sys::aeron_exclusive_publication_close(raw, None, null_mut()),
                AeronPublication::Shared(raw) => sys::aeron_publication_close(raw, None, null_mut()),
            };
            sys::aeron_subscription_close(self.subscription, None, null_mut());
        }
    }
}

fn read(reader: &mut Reader) -> Vec<Fragment> {
    let mut found = Vec::new();
    assert!(reader.read(1 << 20, |frame| {
        found.extend((!frame.is_padding()).then(|| (frame.payload.to_vec(), frame.reserved_value(), frame.end)));
        true
    }));
    found
}

fn with_clients(test: impl FnOnce(&Clients)) {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let driver =
        EmbeddedDriver::acquire(Some(&directory.path().join("driver")), &Default::default(), PATIENCE).unwrap();
    let (path, mut context, mut aeron) =
        (CString::new(driver.directory().to_str().unwrap()).unwrap(), null_mut(), null_mut());
    // SAFETY: each call gets the context or client made before it, and each is closed once.
    unsafe {
        assert_eq!(sys::aeron_context_init(&raw mut context), 0);
        sys::aeron_context_set_dir(context, path.as_ptr());
        sys::aeron_context_set_use_conductor_agent_invoker(context, true);
        assert_eq!((sys::aeron_init(&raw mut aeron, context), sys::aeron_start(aeron)), (0, 0));
        test(&Clients { ours: BlockingClient::connect(driver.directory(), PATIENCE).unwrap(), aeron });
        sys::aeron_close(aeron);
        sys::aeron_context_close(context);
    }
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
    with_clients(|clients| {
        let next_stream = std::cell::Cell::new(0);
        let outcome = TestRunner::new(seeded::cases(150)).run(
            &(start, groups),
            |((term_id, term_count, slots_left, mtu, is_exclusive), groups)| {
                let channel = channel_at(term_id, term_count, TERM - slots_left * 32, mtu);
                let [theirs, ours] = [(); 2].map(|()| StreamId(next_stream.replace(next_stream.get() + 1) + 1));
                let aeron = AeronEnds::open(clients, &channel, [theirs, ours], is_exclusive);
                let (_subscription, mut reader) = clients.subscribe(&channel, theirs);
                let (_publication, log) = clients.publish(&channel, ours, is_exclusive);
                clients.await_aeron(|| (aeron.is_connected() && log.is_connected()).into());
                let mut writer = Writer::new(log.clone());
                for (call, messages) in groups {
                    let payload = |length| Vec::from_iter((0..length).map(|index| index as u8 | 1));
                    let messages = Vec::from_iter(
                        messages.iter().map(|&(length, value)| (payload(length), if call == 2 { 0 } else { value })),
                    );
                    let expected = messages.iter().map(|(payload, value)| aeron.offer(payload, *value)).max();
                    let one = |writer: &mut Writer, (payload, value): &(Vec<u8>, i64)| {
                        if call == 2 && payload.len() <= writer.max_payload() {
                            writer.claim(payload.len()).unwrap();
                            writer.claimed().copy_from_slice(payload);
                            return writer.commit().unwrap().position;
                        }
                        let quickly =
                            writer.write_medium(payload, *value).or_else(|| writer.write_quickly(payload, *value));
                        quickly.unwrap_or_else(|| writer.write(payload, *value).unwrap())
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
                let image = reader.image().clone();
                prop_assert!(
                    clients.bytes(log.id, log.session_id, ours) == clients.bytes(image.id, image.session_id, theirs)
                );
                prop_assert_eq!(log.log.tail_position(), image.log.tail_position());
                prop_assert_eq!(read(&mut reader), aeron.poll());
                Ok(())
            },
        );
        outcome.unwrap();
    });
}

#[test]
fn nothing_is_written_past_the_maximum_position() {
    with_clients(|clients| {
        for (stream_id, is_exclusive) in [(StreamId(1), true), (StreamId(2), false)] {
            let channel = channel_at(5, i32::MAX, TERM - 96, 1408);
            let (_publication, log) = clients.publish(&channel, stream_id, is_exclusive);
            let (_subscription, mut reader) = clients.subscribe(&channel, stream_id);
            clients.await_aeron(|| log.is_connected().into());
            let mut writer = Writer::new(log);
            assert_eq!(writer.write(&[1; 32], 0), Ok(Position(TERM << 31) - 32));
            assert_eq!([(); 3].map(|()| writer.write(&[2; 32], 0)), [Err(Status::MaxPosition); 3]);
            assert_eq!(read(&mut reader), [(vec![1; 32], 0, Position(TERM << 31) - 32)]);
        }
    });
}
