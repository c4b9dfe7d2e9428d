//! Logs that the driver has stopped zeroing, full of old payloads that look like frames.

use super::*;
use aconn_base::ids::{Position, StreamId};
use aconn_shm::frame::{self, word};

/// From this term on, the writer is on bytes that it has written before.
const FIRST_DIRTY_TERM: i64 = 4;

#[derive(Clone, Debug)]
enum Call {
    Offer(usize),
    Batch(Vec<usize>),
    Commit(usize),
    Abort(usize),
}

/// Each 32 bytes are the header of a frame that a reader would take when the log comes round to them again.
fn decoy(length: usize, position: Position) -> Vec<u8> {
    let header = [word(64, frame::WHOLE), word(0, -77i32 as u32), word(0, (position.0 / TERM + 3) as u32), u64::MAX];
    header.iter().flat_map(|word| word.to_le_bytes()).cycle().take(length).collect()
}

/// Runs `work`, and `look` after each of its instructions.
#[cfg(target_arch = "x86_64")]
fn after_each_instruction<T>(mut look: &mut dyn FnMut(), work: impl FnOnce() -> T) -> T {
    thread_local!(static LOOK: std::cell::Cell<*mut c_void> = const { std::cell::Cell::new(null_mut()) });
    extern "C" fn on_trap(_signal: c_int) {
        // SAFETY: only a thread that has set this, and is still in the function, traps.
        unsafe { (*LOOK.get().cast::<&mut dyn FnMut()>())() };
    }
    LOOK.set((&raw mut look).cast());
    // SAFETY: only the trap flag changes. The writer takes no lock, so the handler may do anything.
    unsafe {
        libc::signal(libc::SIGTRAP, on_trap as *const () as libc::sighandler_t);
        std::arch::asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq");
        let result = work();
        std::arch::asm!("pushfq", "and qword ptr [rsp], ~0x100", "popfq");
        result
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn after_each_instruction<T>(look: &mut dyn FnMut(), work: impl FnOnce() -> T) -> T {
    let result = work();
    look();
    result
}

/// The position reached, or the index of the first payload that there was no room for.
fn write(writer: &mut Writer, call: &Call, payloads: &[Vec<u8>]) -> Result<Position, usize> {
    let payload = &payloads[0];
    match call {
        Call::Offer(_) => {
            let quickly = writer.write_short(payload, 0).or_else(|| writer.write_medium(payload, 0));
            let quickly = quickly.or_else(|| writer.write_quickly(payload, 0));
            quickly.map_or_else(|| writer.write(payload, 0), Ok).or(Err(0))
        }
        Call::Batch(_) => {
            let batch = writer.write_batch(8192, |index| Some((&payloads.get(index)?[..], 0))).or(Err(0usize))?;
            if batch.count == payloads.len() { Ok(batch.position) } else { Err(batch.count) }
        }
        Call::Commit(length) | Call::Abort(length) => {
            writer.claim(*length).or(Err(0usize))?;
            writer.claimed().copy_from_slice(payload);
            if let Call::Abort(_) = call {
                // So that it never begins a term where Aeron's publication, which is not given it, does not.
                writer.abort();
                return writer.write(payload, 0).or(Err(0));
            }
            Ok(writer.commit().unwrap().position)
        }
    }
}

fn between(log: &[u8], start: Position, end: Position) -> Vec<u8> {
    (start.0..end.0).map(|position| log[position as usize % log.len()]).collect()
}

fn nonzero_bytes(log: &[u8]) -> i64 {
    log.iter().filter(|&&byte| byte != 0).count() as i64
}

#[test]
fn a_reader_finds_only_what_aeron_would_have_written_wherever_the_writer_stops() {
    let length = || prop_oneof![3 => 0..130usize, 3 => 0..1500usize, 1 => 0..8000usize];
    let call = prop_oneof![
        length().prop_map(Call::Offer),
        (8..=64usize).prop_map(Call::Offer),
        prop::collection::vec(length(), 1..4).prop_map(Call::Batch),
        (0..=1376usize).prop_map(Call::Commit),
        (0..=1376usize).prop_map(Call::Abort),
    ];
    with_clients(|clients| {
        let next_stream = std::cell::Cell::new(0);
        let config = ProptestConfig { max_shrink_iters: 0, ..seeded::cases(6) };
        let outcome = TestRunner::new(config).run(&prop::collection::vec(call, 20..60), |calls| {
            let channel = channel_at(0, 0, 0, 1408);
            let [theirs, ours] = [(); 2].map(|()| StreamId(next_stream.replace(next_stream.get() + 1) + 1));
            let aeron = AeronEnds::open(clients, &channel, [theirs, ours], true);
            let (_theirs, mut their_reader) = clients.subscribe(&channel, theirs);
            let (_publication, log) = clients.publish(&channel, ours, true);
            let (_ours, mut our_reader) = clients.subscribe(&channel, ours);
            clients.await_aeron(|| (aeron.is_connected() && log.is_connected()).into());
            let (mut writer, image, mut position) =
                (Writer::new(log.clone()), their_reader.image().clone(), Position::ZERO);
            let our_bytes = || clients.bytes(log.id, log.session_id, ours);
            let their_bytes = || clients.bytes(image.id, image.session_id, theirs);
            for call in calls.iter().cycle() {
                let lengths = match call {
                    Call::Batch(lengths) => lengths.clone(),
                    Call::Offer(length) | Call::Commit(length) | Call::Abort(length) => vec![*length],
                };
                let payloads = Vec::from_iter(lengths.iter().map(|&length| decoy(length, position)));
                let end = payloads.iter().map(|payload| aeron.offer(payload, 0)).max().unwrap();
                let (mut seen, mut is_sound, mut rest) = (Vec::new(), true, &payloads[..]);
                let mut look = || {
                    let mut is_clean = true;
                    is_sound &= our_reader.read(usize::MAX, |frame| {
                        if frame.is_padding() {
                            is_clean &= nonzero_bytes(frame.payload) == 0;
                        } else {
                            seen.push((frame.payload.to_vec(), frame.reserved_value(), frame.end));
                        }
                        true
                    });
                    is_sound &= is_clean;
                };
                clients.await_aeron(|| {
                    let mut work = || write(&mut writer, call, rest);
                    let is_dirty = end >= Position(FIRST_DIRTY_TERM * TERM);
                    let result = if is_dirty { after_each_instruction(&mut look, work) } else { work() };
                    result.inspect_err(|&written| rest = &rest[written..]).is_ok().into()
                });
                look();
                prop_assert!(between(&our_bytes(), position, end) == between(&their_bytes(), position, end));
                let expected = read(&mut their_reader);
                prop_assert!(is_sound && seen == expected && aeron.poll() == expected, "{call:?} at {position}");
                assert!(our_reader.commit() && their_reader.commit());
                position = end;
                if position > Position((FIRST_DIRTY_TERM + 2) * TERM) {
                    break;
                }
            }
            // Aeron's own publisher still has its log zeroed. Half of a decoy's bytes are zero.
            prop_assert!(nonzero_bytes(&our_bytes()) > TERM && nonzero_bytes(&their_bytes()) < TERM / 2);
            Ok(())
        });
        outcome.unwrap();
    });
}

/// The one place where the driver unblocks an exclusive publication: it pads the last 32 bytes, and begins a term.
#[test]
fn a_reader_that_the_driver_sends_on_to_the_next_term_finds_it_empty() {
    with_clients(|clients| {
        let channel = channel_at(0, 0, 0, 1408);
        let (publication, log) = clients.publish(&channel, StreamId(1), true);
        let [(_fast, mut fast), (_slow, mut slow)] = [(); 2].map(|()| clients.subscribe(&channel, StreamId(1)));
        let (mut writer, last) = (Writer::new(log), Position((FIRST_DIRTY_TERM + 1) * TERM - 32));
        while fast.position() < last {
            slow.commit();
            let payload = decoy((last - fast.position() - 32).min(992) as usize, fast.position());
            clients.await_aeron(|| writer.write(&payload, 0).is_ok().into());
            assert_eq!(read(&mut fast), read(&mut slow));
            fast.commit();
        }
        // By the time that it answers, the driver has noted how far the fast reader is.
        clients.publish(&channel, StreamId(2), true);
        drop(publication);
        clients.await_aeron(|| slow.has_frame().into());
        assert_eq!((read(&mut slow), slow.position(), slow.has_frame()), (vec![], last + 32, false));
    });
}
