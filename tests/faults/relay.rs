//! A loopback UDP relay that loses packets on demand.

use crate::support::*;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub struct Relay {
    /// For the sink.
    pub entrance: String,
    /// For the source.
    pub exit: String,
    loss_percent: Arc<AtomicU32>,
}

impl Relay {
    pub fn start() -> Self {
        let (socket, receiver) = (UdpSocket::bind("127.0.0.1:0").unwrap(), endpoint().parse::<SocketAddr>().unwrap());
        let channel = |address| format!("aeron:udp?endpoint={address}");
        let (entrance, exit) = (channel(socket.local_addr().unwrap()), channel(receiver));
        let loss_percent = Arc::new(AtomicU32::new(0));
        let setting = Arc::downgrade(&loss_percent);
        socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        std::thread::spawn(move || {
            let (mut packet, mut sender, mut random) = ([0; 65536], receiver, fastrand::Rng::with_seed(1));
            while let Some(loss_percent) = setting.upgrade().map(|percent| percent.load(Relaxed)) {
                let Ok((length, from)) = socket.recv_from(&mut packet) else { continue };
                sender = if from == receiver { sender } else { from };
                if random.u32(..100) >= loss_percent {
                    _ = socket.send_to(&packet[..length], if from == receiver { sender } else { receiver });
                }
            }
        });
        Self { entrance, exit, loss_percent }
    }

    pub fn lose(&self, percent: u32) {
        self.loss_percent.store(percent, Relaxed);
    }
}
