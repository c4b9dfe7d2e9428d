//! A driver whose timers do not end its sleep, so that only a wake-up can deliver.

use super::{PATIENCE, read};
use crate::sleep::{BOUND, Bound};
use crate::{EmbeddedDriver, sys};
use aconn_base::config::Channel;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::ids::{CounterId, StreamId};
use aconn_protocol::{BlockingClient, Publication, Subscription};
use aconn_shm::{Cnc, Reader, Seat, SleepCounts, Sleepers, SocketName, Wakers, Writer};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

pub(super) const STREAM: StreamId = StreamId(1);
pub(super) const UDP: &str = "aeron:udp?endpoint=127.0.0.1:0|term-length=64k";

pub(super) struct End {
    pub client: BlockingClient,
    _driver: EmbeddedDriver,
    _directory: tempfile::TempDir,
}

impl End {
    pub fn start(bound: Bound) -> Self {
        BOUND.set(bound);
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let driver =
            EmbeddedDriver::acquire(Some(&directory.path().join("driver")), &Default::default(), PATIENCE).unwrap();
        Self {
            client: BlockingClient::connect(driver.directory(), PATIENCE).unwrap(),
            _driver: driver,
            _directory: directory,
        }
    }

    pub fn cnc(&self) -> &Cnc {
        self.client.client.cnc()
    }

    fn count(&self, which: fn(&SleepCounts) -> &AtomicI64) -> i64 {
        which(self.cnc().sleep_counts()).load(Relaxed)
    }

    #[track_caller]
    pub fn wait_until(&self, mut is_ready: impl FnMut() -> bool) {
        let deadline = Deadline::after(PATIENCE);
        let outcome =
            self.client.wait_for(|| Ok(if is_ready() { Some(true) } else { deadline.has_passed().then_some(false) }));
        assert!(outcome.unwrap(), "timed out");
    }

    /// Returns once the driver has begun a sleep that no timer of microseconds ends.
    pub fn await_sleep(&self) {
        self.wait_until(|| {
            let before = (self.count(|it| &it.sleeps), self.count(|it| &it.naps));
            std::thread::sleep(std::time::Duration::from_millis(5));
            self.cnc().doorbell().is_asleep() && before == (self.count(|it| &it.sleeps), self.count(|it| &it.naps))
        });
    }
}

struct Stream {
    writer: Writer,
    sleepers: Sleepers,
    reader: Reader,
    _held: (Publication, Subscription),
}

impl Stream {
    fn between(from: &End, to: &End, channel: &str, is_exclusive: bool) -> Self {
        let channel: Channel = channel.parse().unwrap();
        let mut subscription = Subscription::add(&to.client.client, &channel, STREAM, &[]);
        to.wait_until(|| subscription.poll_ready().unwrap());
        let channel = to.client.wait_for(|| subscription.poll_resolved(&channel)).unwrap();
        let mut publication = Publication::add(&from.client.client, &channel, STREAM, is_exclusive, &[]);
        let log = from.client.wait_for(|| publication.poll()).unwrap();
        to.wait_until(|| subscription.poll_changes(drop).is_ok() && subscription.images().next().is_some());
        from.wait_until(|| log.is_connected());
        let reader = Reader::new(subscription.images().next().unwrap().clone());
        Self {
            writer: Writer::new(log.clone()),
            sleepers: Sleepers::of(log, true),
            reader,
            _held: (publication, subscription),
        }
    }

    fn try_send(&mut self, length: usize) -> bool {
        self.writer.write(&vec![7; length], 0).inspect(|_| self.sleepers.wake()).is_ok()
    }

    fn take(&mut self) -> usize {
        let count = read(&mut self.reader).len();
        assert!(self.reader.commit());
        count
    }

    /// After this, the receiving driver has marked the image as one whose readers it wakes.
    fn carry_one(&mut self, to: &End) {
        assert!(self.try_send(32));
        to.wait_until(|| self.take() == 1);
        to.wait_until(|| self.reader.image().wakers() == Wakers::All);
    }
}

#[test]
fn a_write_wakes_the_sender_and_its_datagram_the_receiver_and_the_reader() {
    let (from, to) = (End::start(Bound::Nothing), End::start(Bound::Nothing));
    let mut stream = Stream::between(&from, &to, UDP, false);
    stream.carry_one(&to);
    for _ in 0..20 {
        [&from, &to].into_iter().for_each(End::await_sleep);
        let (wakes, image) = (to.count(|it| &it.reader_wakes), stream.reader.image().clone());
        let alarm = image.alarm(STREAM);
        image.wake_waiters();
        assert!(stream.try_send(32));
        alarm.sleep(PATIENCE);
        assert_eq!((stream.take(), to.count(|it| &it.reader_wakes)), (1, wakes + 1));
    }
    assert_eq!(from.count(|it| &it.sends_by_hosts), 0);
}

#[test]
fn hosts_send_and_receive_while_their_drivers_sleep() {
    let (from, to) = (End::start(Bound::Nothing), End::start(Bound::Nothing));
    let mut stream = Stream::between(&from, &to, UDP, true);
    stream.carry_one(&to);
    // The sender may be quicker than the reader, whose driver then receives. Either way each message must come.
    to.wait_until(|| {
        [&from, &to].into_iter().for_each(End::await_sleep);
        let Some(seat) = Seat::take(to.cnc().local_driver().unwrap()) else { return false };
        assert!(Seat::take(to.cnc().local_driver().unwrap()).is_none());
        stream.reader.image().wake_socket(seat.name());
        std::thread::scope(|scope| {
            scope.spawn(|| seat.sleep(PATIENCE));
            from.await_sleep();
            assert!(stream.try_send(32));
        });
        to.wait_until(|| stream.take() == 1);
        from.count(|it| &it.sends_by_hosts) >= 5 && to.count(|it| &it.receives_by_hosts) >= 5
    });
}

#[test]
fn a_sleep_is_not_counted_as_a_long_duty_cycle() {
    let (from, to) = (End::start(Bound::Nothing), End::start(Bound::Nothing));
    let mut stream = Stream::between(&from, &to, UDP, true);
    stream.carry_one(&to);
    let long_cycles = || {
        [
            sys::AERON_SYSTEM_COUNTER_ID_CONDUCTOR_CYCLE_TIME_THRESHOLD_EXCEEDED,
            sys::AERON_SYSTEM_COUNTER_ID_SENDER_CYCLE_TIME_THRESHOLD_EXCEEDED,
            sys::AERON_SYSTEM_COUNTER_ID_RECEIVER_CYCLE_TIME_THRESHOLD_EXCEEDED,
        ]
        .map(|id| to.cnc().system_counter(CounterId(id as i32)))
    };
    // A busy machine makes some cycles long, so one round without any is enough.
    to.wait_until(|| {
        [&from, &to].into_iter().for_each(End::await_sleep);
        let (before, receives) = (long_cycles(), to.count(|it| &it.receives_by_hosts));
        let Some(seat) = Seat::take(to.cnc().local_driver().unwrap()) else { return false };
        stream.reader.image().wake_socket(seat.name());
        std::thread::scope(|scope| {
            scope.spawn(|| seat.sleep(PATIENCE));
            // Aeron's threshold is 100 ms.
            std::thread::sleep(std::time::Duration::from_millis(110));
            assert!(stream.try_send(32));
        });
        to.wait_until(|| stream.take() == 1);
        to.cnc().ring_driver();
        to.await_sleep();
        to.count(|it| &it.receives_by_hosts) > receives && long_cycles() == before
    });
}

#[test]
fn a_reader_that_makes_room_frees_the_writer_with_no_ring() {
    let (from, other) = (End::start(Bound::Nothing), End::start(Bound::Nothing));
    for (channel, to) in [("aeron:ipc?term-length=64k", &from), (UDP, &other)] {
        let mut stream = Stream::between(&from, to, channel, true);
        // Each round fills the window from a sleep, and all of them go through every term twice.
        for _ in 0..12 {
            [&from, to].into_iter().for_each(End::await_sleep);
            let (mut sent, mut taken) = (0, 0);
            from.wait_until(|| {
                while stream.try_send(992) {
                    sent += 1;
                }
                sent >= 16
            });
            to.wait_until(|| {
                taken += stream.take();
                taken == sent
            });
        }
    }
}

#[test]
fn a_quiet_ipc_stream_leaves_the_driver_asleep() {
    let end = End::start(Bound::Nothing);
    let mut stream = Stream::between(&end, &end, "aeron:ipc", true);
    end.wait_until(|| stream.sleepers.are_waiting());
    for _ in 0..100 {
        assert!(stream.try_send(32) && stream.take() == 1);
        assert!(stream.sleepers.are_waiting(), "the driver's request was taken");
    }
}

#[test]
fn a_ringer_that_dies_before_its_system_call_delays_the_next_message_until_a_timer() {
    let (from, to) = (End::start(Bound::Timers), End::start(Bound::Timers));
    let mut stream = Stream::between(&from, &to, UDP, false);
    for _ in 0..3 {
        from.wait_until(|| from.cnc().doorbell().ring());
        stream.carry_one(&to);
    }
    let rings = from.count(|it| &it.rings);
    from.wait_until(|| {
        stream.carry_one(&to);
        from.count(|it| &it.rings) > rings
    });
}

#[test]
fn a_datagram_without_the_password_does_not_ring() {
    let end = End::start(Bound::Nothing);
    let (name, socket) = (SocketName(end.cnc().doorbell().name().unwrap()), UnixDatagram::unbound().unwrap());
    end.wait_until(|| end.cnc().doorbell().is_asleep());
    socket.set_nonblocking(true).unwrap();
    // So many would fill the socket if it took them.
    for wrong in 1..=2000 {
        socket.send_to_addr(&SocketName(name.0 ^ wrong).password(), &name.address().unwrap()).unwrap();
    }
    assert_eq!(end.count(|it| &it.rings), 0);
    end.cnc().ring_driver();
    end.wait_until(|| end.count(|it| &it.rings) == 1);
}

#[test]
fn a_client_that_sleeps_is_woken_by_a_response() {
    let end = End::start(Bound::Nothing);
    let name = SocketName::random().unwrap();
    let socket = name.bind().unwrap();
    assert!(end.cnc().sleeping_clients().for_response.join(name.0));
    let _subscription = Subscription::add(&end.client.client, &"aeron:ipc".parse().unwrap(), STREAM, &[]);
    end.wait_until(|| socket.recv(&mut [0; 8]).is_ok());
}

#[test]
fn a_driver_that_stops_closes_its_doorbell() {
    let end = End::start(Bound::Nothing);
    let (name, cnc) = (SocketName(end.cnc().doorbell().name().unwrap()), end.client.client.cnc().clone());
    cnc.ring_driver();
    assert!(cnc.local_driver().is_some() && name.bind().is_err());
    drop(end);
    assert!(cnc.local_driver().is_none());
    // A child that another test is starting holds the socket until it runs its program.
    let mut backoff = Backoff::sleeping_until(Deadline::after(PATIENCE));
    while name.bind().is_err() {
        assert!(backoff.pause(), "the socket is still open");
    }
    cnc.ring_driver();
}
