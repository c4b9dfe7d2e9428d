//! The Archive sleeps, and is woken. Here a sleep can last an hour, so only a wake-up gets anything done.

use crate::fixture::*;
use aconn_base::ids::{ControlSessionId, RecordingId, SessionId};
use aconn_shm::counter_type::{ARCHIVE_SESSION, RECORDING_POSITION};
use aconn_shm::{Cnc, CounterRecord, RecordedPosition, SocketAlarm, SocketName, WakeUp};
use rusteron_archive::bindings::aeron_archive_source_location_en::AERON_ARCHIVE_SOURCE_LOCATION_REMOTE as REMOTE;
use rusteron_archive::bindings::aeron_archive_start_recording;
use std::ffi::CString;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use support::isolation::{among_users, as_nobody};
use support::streams::{FRAME, freeze, send_short};

const HOUR: &str = "-Daconn.longest.sleep.millis=3600000";

#[derive(Clone, Copy)]
enum Driver {
    Own,
    Attached,
}

/// `status` is a thread's file of that name in `/proc`.
fn sleep_count_in(status: &str) -> u64 {
    status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse().ok()).unwrap()
}

/// An Archive whose driver does not give it up for sleeping.
struct Sleeper {
    archive: Process,
    _driver: Option<Process>,
    cnc: Arc<Cnc>,
    stream: Value,
    site: Site,
}

impl Sleeper {
    fn start(driver: Driver) -> Self {
        let site = Site::new();
        let (driver, archive) = match driver {
            Driver::Own => {
                let patience = ["-Daeron.client.liveness.timeout=3600s", "-Daeron.publication.unblock.timeout=7200s"];
                (None, site.archive(&[HOUR, patience[0], patience[1], "-Daeron.image.liveness.timeout=200ms"]))
            }
            Driver::Attached => {
                let patience = "AERON_CLIENT_LIVENESS_TIMEOUT=3600s AERON_PUBLICATION_UNBLOCK_TIMEOUT=7200s";
                let haste = "AERON_TIMER_INTERVAL=50ms AERON_IMAGE_LIVENESS_TIMEOUT=200ms";
                let driver = start_script(&site, &format!("{patience} {haste} exec aconn driver"));
                wait_until("the driver", || Cnc::open(&site.directory()).is_ok_and(|cnc| cnc.heartbeat().is_some()));
                (Some(driver.process), site.archive(&[HOUR, "--attach"]))
            }
        };
        let cnc = Arc::new(Cnc::open(&site.directory()).unwrap());
        Self { archive, _driver: driver, cnc, stream: stream(&site, 1001), site }
    }

    /// How often the Archive's thread has gone to sleep.
    fn sleep_count(&self) -> u64 {
        sleep_count_in(&wait_for("the Archive's thread", || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.archive.0.id())).unwrap();
            let mut statuses = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok());
            statuses.find(|status| status.contains("archive-conduct"))
        }))
    }

    /// An Archive that polled would wake a hundred times meanwhile.
    fn await_sleeping_at_most(&self, wake_ups: u64) {
        wait_until("the Archive to sleep", || {
            let before = self.sleep_count();
            std::thread::sleep(Duration::from_millis(100));
            self.sleep_count() - before <= wake_ups
        });
    }

    fn recorded(&self) -> u64 {
        self.cnc.counters_of(RECORDING_POSITION).map(|counter| counter.value() as u64).sum()
    }

    fn only_counter(&self) -> CounterRecord<'_> {
        self.cnc.counters_of(RECORDING_POSITION).next().unwrap()
    }

    fn only_position(&self) -> RecordedPosition {
        let word = |counter: CounterRecord| i64::from_le_bytes(counter.key()[8..16].try_into().unwrap());
        let control_session = ControlSessionId(word(self.cnc.counters_of(ARCHIVE_SESSION).next().unwrap()));
        let session = SessionId(word(self.only_counter()) as i32);
        let position = RecordedPosition::find(&self.cnc, control_session, RecordingId(0), session).unwrap();
        wait_until("the Archive's mark", || position.has_waker());
        position
    }

    /// How many sockets wait for the only recording, as `cnc.dat` shows it.
    fn waiter_count(&self) -> usize {
        let file = fs::File::open(self.site.directory().join("cnc.dat")).unwrap();
        let (mut lengths, mut slots) = ([0; 12], [0; 64]);
        file.read_exact_at(&mut lengths, 4).unwrap();
        let before: u32 = lengths.as_chunks().0.iter().map(|&length| u32::from_le_bytes(length)).sum();
        let counter = 128 + u64::from(before) + 128 * self.only_counter().id().0 as u64;
        file.read_exact_at(&mut slots, counter + 40).unwrap();
        slots.chunks(8).filter(|slot| *slot != [0; 8]).count()
    }

    fn held_back_source(&self) -> abi::Source {
        let mut source = abi::source(&catching_up(&self.stream, json!({"deliver": "RECORDED"})));
        read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
        source
    }
}

/// These sinks have no session with the Archive, whose requests would wake it too.
fn each_kind_of_stream_wakes_it(driver: Driver) {
    let sleeper = Sleeper::start(driver);
    let (spied, received) = (udp() + "|ssc=true", udp());
    let operator = Operator::of(&sleeper.stream);
    operator.start_recording("aeron:ipc");
    operator.start_recording(&spied);
    let channel = CString::new(received.as_str()).unwrap();
    // SAFETY: the session is open, and the pointers outlive the call.
    let start =
        |session, id| unsafe { aeron_archive_start_recording(id, session, channel.as_ptr(), 1001, REMOTE, false) };
    operator.try_request(start).unwrap();
    drop(operator);

    let mut bytes = 0;
    let sinks = ["aeron:ipc", &spied, &received].map(|channel| {
        sleeper.await_sleeping_at_most(0);
        let mut sink = connected_sink(&with(&sleeper.stream, json!({"channel": channel})));
        for number in 0..2 {
            sleeper.await_sleeping_at_most(0);
            send_short(&mut sink, number..number + 1);
            bytes += FRAME;
            wait_until(channel, || sleeper.recorded() == bytes);
        }
        sink
    });
    drop(sinks);
    wait_until("the recordings to stop", || sleeper.cnc.counters_of(RECORDING_POSITION).count() == 0);

    // Aeron's client rings nobody.
    sleeper.await_sleeping_at_most(0);
    assert_eq!(Operator::of(&sleeper.stream).recordings().len(), 3);
    sleeper.await_sleeping_at_most(0);
    assert_numbers(&replay(&sleeper.stream), 0..2);
}

#[test]
fn each_kind_of_stream_and_request_wakes_it_on_its_own_driver() {
    each_kind_of_stream_wakes_it(Driver::Own);
}

#[test]
fn each_kind_of_stream_and_request_wakes_it_on_our_driver() {
    each_kind_of_stream_wakes_it(Driver::Attached);
}

#[test]
fn it_sleeps_while_a_replay_has_no_room_and_goes_on_when_that_is_read() {
    const COUNT: u64 = 100_000;
    for driver in [Driver::Own, Driver::Attached] {
        let sleeper = Sleeper::start(driver);
        let stream = with(&sleeper.stream, json!({"channel": "aeron:ipc?term-length=64k"}));
        let mut sink = sink(&with(&stream, json!({"record": true})));
        send_short(&mut sink, 0..COUNT);
        sink.close().unwrap();
        let mut source = source(&archived(&stream, json!({})));
        let mut seen = read_messages(&mut source, 1);
        sleeper.await_sleeping_at_most(20);
        seen.extend(read_to(&mut source, ACONN_EVENT_REPLAY_ENDED));
        assert_numbers(&seen, 0..COUNT);
    }
}

#[test]
fn writers_that_do_not_ring_are_recorded() {
    let sleeper = Sleeper::start(Driver::Own);
    Operator::of(&sleeper.stream).start_recording("aeron:ipc");
    sleeper.await_sleeping_at_most(0);
    let mut sink = connected_sink(&with(&sleeper.stream, json!({"wakeReaders": false})));
    for count in 1..=3 {
        let before = sleeper.sleep_count();
        wait_until("the Archive to poll", || sleeper.sleep_count() > before + 20);
        send_short(&mut sink, 0..1);
        wait_until("the message", || sleeper.recorded() == count * FRAME);
    }
}

#[test]
fn flushes_receipts_and_held_back_sources_ask_to_be_woken_and_wait_for_the_recording() {
    let sleeper = Sleeper::start(Driver::Own);
    let mut sink = sink(&with(&sleeper.stream, json!({"record": true})));
    let mut selecting = sleeper.held_back_source();
    selecting.fd();
    wait_until("the descriptor to ask", || poll(&mut selecting, 1).unwrap().is_empty() && sleeper.waiter_count() == 1);
    let mut waiting = sleeper.held_back_source();
    let (position, mut alarm) = (sleeper.only_position(), SocketAlarm::open().unwrap());
    freeze(&sleeper.archive);
    send_short(&mut sink, 0..1);
    assert_eq!(sink.flush(Duration::from_millis(20)), Err(Status::TimedOut));
    assert_eq!((poll(&mut waiting, 1).unwrap().len(), poll(&mut selecting, 1).unwrap().len()), (0, 0));
    assert_eq!(position.wake_socket(alarm.name()), WakeUp::Promised);
    let (receipts, receipt) = (sink.receipts().clone(), sink.receipt());
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..16).map(|_| scope.spawn(|| receipts.wait(receipt, PATIENCE))));
        scope.spawn(|| {
            // The sink's threads share one socket.
            wait_until("the sink, both sources and this test to ask", || sleeper.waiter_count() == 4);
            sleeper.archive.signal(libc::SIGCONT);
        });
        assert_numbers(&read_messages(&mut waiting, 1), 0..1);
        sink.flush(PATIENCE).unwrap();
        threads.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
    });
    alarm.sleep(PATIENCE, || true);
    assert!(alarm.is_reached() && position.get().unwrap().0 as u64 == FRAME);
    assert_numbers(&read_asleep_until(&mut selecting, Seen::is_message), 0..1);
}

#[test]
fn a_held_back_source_whose_cache_is_full_sleeps_in_its_wait() {
    let sleeper = Sleeper::start(Driver::Own);
    let mut sink = sink(&with(&sleeper.stream, json!({"record": true})));
    let settings = json!({"deliver": "RECORDED", "cacheEventLog": true, "cacheLimitBytes": 4096});
    let mut source = source(&catching_up(&sleeper.stream, settings));
    let wait = |source: &mut Source| assert_eq!(source.wait(Duration::from_millis(100)), Err(Status::TimedOut));
    wait_until("it to ask to be woken", || {
        wait(&mut source);
        sleeper.waiter_count() == 1
    });
    send_short(&mut sink, 0..500);
    sink.flush(PATIENCE).unwrap();
    let sleep_count = || sleep_count_in(&fs::read_to_string("/proc/thread-self/status").unwrap());
    wait_until("it to sleep with recorded messages unread", || {
        let before = sleep_count();
        wait(&mut source);
        sleep_count() > before + 5
    });
    source.start_complete();
    assert_numbers(&read_messages(&mut source, 500), 0..500);
}

#[test]
fn killed_sleepers_and_ringers_leave_nothing_stuck() {
    let sleeper = Sleeper::start(Driver::Own);
    let mut sink = sink(&with(&sleeper.stream, json!({"record": true})));
    let position = sleeper.only_position();
    let reader = start(&sleeper.site, &format!("{SUB} --mode CATCH_UP --deliver RECORDED"));
    wait_until("it to sleep", || sleeper.waiter_count() == 1);
    reader.process.signal(libc::SIGKILL);
    // With no slot left, a flush looks for itself.
    (1..=8).for_each(|name| _ = position.wake_socket(SocketName(name)));
    assert_eq!(sleeper.waiter_count(), 8);
    send_short(&mut sink, 0..1);
    sink.flush(PATIENCE).unwrap();
    wait_until("the slots to be freed", || sleeper.waiter_count() <= 1);

    let mut writer = start(&sleeper.site, "pub --stream-id 1002 --record");
    writer.type_in("last words\n");
    wait_until("its message", || sleeper.recorded() == 2 * FRAME);
    writer.process.signal(libc::SIGKILL);
    send_short(&mut sink, 1..2);
    sink.close().unwrap();
    assert_numbers(&replay(&sleeper.stream), 0..2);
}

#[test]
fn another_user_can_neither_learn_the_names_of_its_sockets_nor_ring_without_them() {
    among_users(0o022, || {
        let sleeper = Sleeper::start(Driver::Own);
        let path = |file| format!("/proc/{}/{file}", sleeper.archive.0.id());
        let [environment, arguments] = ["environ", "cmdline"].map(|file| fs::read_to_string(path(file)).unwrap());
        let names = ["ARCHIVE", "DRIVER", "WAKING"].map(|owner| {
            let value = environment.split('\0').find_map(|it| it.strip_prefix(&format!("ACONN_{owner}_SOCKET=")));
            SocketName(value.unwrap().split_once(' ').unwrap().1.parse().unwrap())
        });
        let socket = UnixDatagram::unbound().unwrap();
        socket.set_nonblocking(true).unwrap();
        freeze(&sleeper.archive);
        as_nobody(&[], || {
            assert!(fs::read(path("environ")).is_err() && fs::read(sleeper.site.directory().join("cnc.dat")).is_err());
            for name in names {
                assert!(!arguments.contains(&name.0.to_string()), "{arguments}");
                // Any user can read the address in `/proc/net/unix`.
                let address = name.address().unwrap();
                // The Archive is stopped, so these would fill a socket that took them.
                (1..=2000).for_each(|wrong| {
                    _ = socket.send_to_addr(&SocketName(name.0 ^ wrong).password(), &address).unwrap()
                });
            }
        });
        sleeper.archive.signal(libc::SIGCONT);
        sleeper.await_sleeping_at_most(0);
        let before = sleeper.sleep_count();
        socket.send_to_addr(&names[0].password(), &names[0].address().unwrap()).unwrap();
        wait_until("the password to wake it", || sleeper.sleep_count() > before);
    });
}
