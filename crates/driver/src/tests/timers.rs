//! What a sleeping driver must send again and again. Its peer is a plain socket, whose silence wakes nobody.

use super::sleeping::{End, STREAM, UDP};
use crate::sleep::Bound;
use aconn_base::config::Channel;
use aconn_protocol::{Publication, Subscription};
use aconn_shm::frame::{self, HEADER_LENGTH};
use aconn_shm::headers::frame_type::{DATA, SETUP};
use aconn_shm::{Sleepers, Writer};
use std::net::{SocketAddr, UdpSocket};

const NAK: u16 = 2;
const STATUS: u16 = 3;
const TERM_LENGTH: i32 = 1 << 16;
/// Of the peer's own stream, whose first term has the id 0.
const SESSION: i32 = 7;

struct Peer<'a> {
    socket: UdpSocket,
    end: &'a End,
}

/// The 32-bit words of a datagram's first header, and where it came from.
struct Received {
    words: Vec<i32>,
    from: SocketAddr,
}

impl<'a> Peer<'a> {
    fn of(end: &'a End) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, end }
    }

    /// Sends a frame that is all header. `fields` follow its length, flags and type.
    fn send(&self, kind: u16, fields: &[i32], to: SocketAddr) {
        let flags = if kind == DATA { frame::BEGIN | frame::END } else { 0 };
        let start = [8 + 4 * fields.len() as i32, i32::from(kind) << 16 | flags as i32];
        let bytes: Vec<u8> = start.iter().chain(fields).flat_map(|word| word.to_le_bytes()).collect();
        self.socket.send_to(&bytes, to).unwrap();
    }

    /// Passes over frames until one has this type, and the length if that is given.
    #[track_caller]
    fn receive(&self, kind: u16, length: Option<i32>) -> Received {
        let mut found = None;
        self.end.wait_until(|| {
            let mut bytes = [0; HEADER_LENGTH];
            while found.is_none()
                && let Ok((_, from)) = self.socket.recv_from(&mut bytes)
            {
                let words: Vec<i32> = bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect();
                let is_wanted = words[1] >> 16 == i32::from(kind) && length.is_none_or(|length| words[0] == length);
                found = is_wanted.then_some(Received { words, from });
            }
            found.is_some()
        });
        found.unwrap()
    }

    /// Begins a stream to a new subscription, and gives the address of that.
    fn publish(&self) -> (Subscription, SocketAddr) {
        let (client, channel) = (&self.end.client, UDP.parse().unwrap());
        let mut subscription = Subscription::add(&client.client, &channel, STREAM, &[]);
        self.end.wait_until(|| subscription.poll_ready().unwrap());
        let resolved = client.wait_for(|| subscription.poll_resolved(&channel)).unwrap().to_string();
        let address = resolved.split(['?', '|']).find_map(|it| it.strip_prefix("endpoint=")).unwrap().parse().unwrap();
        self.end.wait_until(|| {
            self.send(SETUP, &[0, SESSION, STREAM.0, 0, 0, TERM_LENGTH, 1408, 0], address);
            subscription.poll_changes(drop).is_ok() && subscription.images().next().is_some()
        });
        (subscription, address)
    }

    fn send_empty_message(&self, term_offset: i32, to: SocketAddr) {
        self.send(DATA, &[term_offset, SESSION, STREAM.0, 0, 0, 0], to);
    }
}

#[test]
fn a_publication_repeats_its_setup_and_its_heartbeat_and_answers_a_nak() {
    let end = End::start(Bound::TimersOfStreams);
    let peer = Peer::of(&end);
    let channel: Channel =
        format!("aeron:udp?endpoint={}|term-length=64k", peer.socket.local_addr().unwrap()).parse().unwrap();
    let mut publication = Publication::add(&end.client.client, &channel, STREAM, true, &[]);
    let log = end.client.wait_for(|| publication.poll()).unwrap();
    let [.., setup] = [(); 4].map(|()| peer.receive(SETUP, None));
    let (session, term) = (setup.words[3], setup.words[5]);
    let send_status = || peer.send(STATUS, &[session, STREAM.0, term, 0, TERM_LENGTH / 2, 1, 0], setup.from);
    send_status();
    for _ in 0..4 {
        peer.receive(DATA, Some(0));
    }
    let (mut writer, sleepers) = (Writer::new(log.clone()), Sleepers::of(log, true));
    end.wait_until(|| {
        send_status();
        writer.write(&[7; 32], 0).is_ok()
    });
    sleepers.wake();
    peer.receive(DATA, Some(64));
    end.await_sleep();
    peer.send(NAK, &[session, STREAM.0, term, 0, 64], setup.from);
    peer.receive(DATA, Some(64));
}

#[test]
fn an_image_repeats_its_status_message() {
    let end = End::start(Bound::TimersOfStreams);
    let peer = Peer::of(&end);
    let (_subscription, address) = peer.publish();
    for _ in 0..4 {
        peer.receive(STATUS, None);
        // This keeps the image alive, and comes long before the next is due.
        peer.send_empty_message(0, address);
    }
}

#[test]
fn an_image_repeats_its_nak() {
    let end = End::start(Bound::Nothing);
    let peer = Peer::of(&end);
    let (_subscription, address) = peer.publish();
    end.await_sleep();
    peer.send_empty_message(64, address);
    for _ in 0..20 {
        assert_eq!(peer.receive(NAK, None).words[5..7], [0, 64]);
    }
}
