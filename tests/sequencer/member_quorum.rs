//! What a member does not count towards a majority, though Aeron would.

use crate::member_clients::message;
use crate::member_fixture::*;
use std::net::UdpSocket;
use std::os::unix::fs::FileExt;

/// Where `node-state.dat` holds the last term that a member has voted in.
const VOTED_TERM_OFFSET: u64 = 24;
const CANVASS_POSITION: u16 = 50;
const VOTE: u16 = 52;
/// The role of a member that has won an election, and awaits its followers.
const ELECTED: i64 = 2;
const TERM_LENGTH: i32 = 1 << 20;

/// A publication to one member's consensus module. No sink can have the members' stream, whose id is negative.
struct Peer {
    socket: UdpSocket,
    stream_id: i32,
    term_offset: i32,
}

impl Peer {
    fn to(sequencer: &Sequencer, id: usize) -> Self {
        let cluster_id = fs::read_to_string(sequencer.directory(id).join("cluster/aconn.cluster")).unwrap();
        let cluster_id: i64 = cluster_id.trim().parse().unwrap();
        let (socket, stream_id) = (UdpSocket::bind("127.0.0.1:0").unwrap(), (cluster_id ^ cluster_id >> 32) as i32);
        socket.connect(sequencer.endpoint(id, 1)).unwrap();
        socket.set_nonblocking(true).unwrap();
        let peer = Self { socket, stream_id: stream_id | i32::MIN, term_offset: 0 };
        let setup = [40, 5 << 16, 0, 7, peer.stream_id, 0, 0, TERM_LENGTH, 1408, 0].map(i32::to_le_bytes).concat();
        await_that("a status message", || peer.socket.send(&setup).is_ok() && peer.socket.recv(&mut [0; 128]).is_ok());
        peer
    }

    /// It falls silent at the end of its first term.
    fn send(&mut self, message: &[u8]) {
        let length = 32 + message.len();
        let header = [length as i32, 1 << 16 | 0xC0 << 8, self.term_offset, 7, self.stream_id, 0, 0, 0];
        let mut frame = [&header.map(i32::to_le_bytes).concat()[..], message].concat();
        frame.resize(length.next_multiple_of(32), 0);
        if self.term_offset + (frame.len() as i32) < TERM_LENGTH && self.socket.send(&frame).is_ok() {
            self.term_offset += frame.len() as i32;
        }
    }
}

fn node_state(sequencer: &Sequencer, id: usize) -> fs::File {
    fs::File::options().read(true).write(true).open(sequencer.directory(id).join("cluster/node-state.dat")).unwrap()
}

fn voted_term(sequencer: &Sequencer, id: usize) -> i64 {
    let mut bytes = [0; 8];
    node_state(sequencer, id).read_exact_at(&mut bytes, VOTED_TERM_OFFSET).unwrap();
    i64::from_le_bytes(bytes)
}

fn set_voted_term(sequencer: &Sequencer, id: usize, term: i64) {
    node_state(sequencer, id).write_all_at(&term.to_le_bytes(), VOTED_TERM_OFFSET).unwrap();
}

#[test]
fn the_tail_of_a_deposed_leader_is_not_taken_for_a_copy_of_the_new_log() {
    let mut sequencer = Sequencer::start(3);
    let mut sink = producer(&sequencer);
    commit(&mut sink, 0..100);
    let [deposed, first, second] = sequencer.leader_and_followers();
    let term = sequencer.figure(deposed, "term").unwrap();
    let mut peers = [first, second].map(|id| Peer::to(&sequencer, id));
    sequencer.kill(deposed);

    // As a leader does that was cut off with a long tail, is heard during the election, and dies before it truncates.
    let canvass = message(CANVASS_POSITION, &[term, 1 << 30, term, deposed as i64], &[]);
    wait_until("another leader", || {
        peers.iter_mut().for_each(|peer| peer.send(&canvass));
        std::thread::sleep(Duration::from_millis(2));
        sequencer.leads(first) || sequencer.leads(second)
    });
    commit(&mut sink, 100..200);

    sequencer.kill(if sequencer.leader() == first { second } else { first });
    offer(&mut sink, 200..201, 32);
    assert_eq!(sink.flush(Duration::from_secs(1)), Err(Status::TimedOut));
}

#[test]
fn a_member_follows_no_leader_of_a_term_below_one_that_it_has_voted_in() {
    let mut sequencer = Sequencer::start(3);
    let mut sink = producer(&sequencer);
    commit(&mut sink, 0..100);
    let [_, voter, _] = sequencer.leader_and_followers();
    sequencer.kill(voter);
    commit(&mut sink, 100..200);
    set_voted_term(&sequencer, voter, 100);
    sequencer.restart(voter);
    assert!(sequencer.figure(sequencer.leader(), "term") > Some(100));
    commit(&mut sink, 200..300);

    // One member wins by the vote of another, which then dies. The winner must not wait for the third for ever.
    let [dead, winner, voter] = sequencer.leader_and_followers();
    assert_eq!(kept_by(&sequencer, winner), Vec::from_iter(0..300));
    let (term, mut peer) = (sequencer.figure(dead, "term").unwrap(), Peer::to(&sequencer, winner));
    [voter, dead].into_iter().for_each(|id| sequencer.kill(id));
    await_that("a winner", || {
        let ids = winner as i64 | (dead as i64) << 32;
        peer.send(&message(CANVASS_POSITION, &[term, 0, term, dead as i64], &[]));
        peer.send(&message(VOTE, &[voted_term(&sequencer, winner), term, 0, ids, 1], &[]));
        sequencer.figure(winner, "role") == Some(ELECTED)
    });
    set_voted_term(&sequencer, voter, 1000);
    sequencer.restart(voter);
    commit(&mut sink, 300..400);
    assert_eq!(kept_by(&sequencer, voter), Vec::from_iter(0..400));
}
