//! A loopback UDP relay that loses packets on demand.

use crate::*;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

pub struct Relay {
    /// For the sink.
    pub entrance: String,
    /// For the source.
    pub exit: String,
    /// The percentage lost of the packets with at least this length.
    loss: Arc<Mutex<(u32, usize)>>,
}

impl Relay {
    pub fn start() -> Self {
        let (socket, receiver) = (UdpSocket::bind("127.0.0.1:0").unwrap(), endpoint().parse::<SocketAddr>().unwrap());
        let channel = |address| format!("aeron:udp?endpoint={address}");
        let (entrance, exit) = (channel(socket.local_addr().unwrap()), channel(receiver));
        let loss = Arc::new(Mutex::new((0, 0)));
        let setting = Arc::downgrade(&loss);
        socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        std::thread::spawn(move || {
            let (mut packet, mut sender, mut random) = ([0; 65536], receiver, fastrand::Rng::with_seed(1));
            while let Some(loss) = setting.upgrade() {
                let Ok((length, from)) = socket.recv_from(&mut packet) else { continue };
                sender = if from == receiver { sender } else { from };
                let (percent, shortest) = *loss.lock().unwrap();
                if length < shortest || random.u32(..100) >= percent {
                    _ = socket.send_to(&packet[..length], if from == receiver { sender } else { receiver });
                }
            }
        });
        Self { entrance, exit, loss }
    }

    pub fn lose(&self, percent: u32) {
        *self.loss.lock().unwrap() = (percent, 0);
    }

    /// Lets only Aeron's heartbeats and control frames through, as a path with too small an MTU would.
    pub fn lose_long_packets(&self) {
        *self.loss.lock().unwrap() = (100, 200);
    }
}
