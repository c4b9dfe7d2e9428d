//! A client that only sends commands. It stands for any of Aeron's, which may ask for what our handles never would.

use crate::*;
use aconn_shm::Cnc;
use aconn_shm::headers::command::{
    ADD_SUBSCRIPTION, CLIENT_CLOSE, CLIENT_KEEPALIVE, REJECT_IMAGE, REMOVE_SUBSCRIPTION,
};

pub struct BareClient {
    pub cnc: Cnc,
    id: i64,
}

impl BareClient {
    pub fn new(site: &Site) -> Self {
        let cnc = Cnc::open(&site.directory()).unwrap();
        Self { id: cnc.next_correlation_id().0, cnc }
    }

    fn send(&self, kind: i32, fields: &[&[u8]]) -> i64 {
        let correlation_id = self.cnc.next_correlation_id().0;
        let body = [&self.id.to_le_bytes()[..], &correlation_id.to_le_bytes(), &fields.concat()].concat();
        wait_for("room for a command", || self.cnc.send_command(kind, &body));
        correlation_id
    }

    pub fn subscribe(&self, channel: &str, stream_id: i32) -> i64 {
        let length = (channel.len() as i32).to_le_bytes();
        self.send(ADD_SUBSCRIPTION, &[&(-1i64).to_le_bytes(), &stream_id.to_le_bytes(), &length, channel.as_bytes()])
    }

    pub fn unsubscribe(&self, subscription_id: i64) {
        self.send(REMOVE_SUBSCRIPTION, &[&subscription_id.to_le_bytes()]);
    }

    pub fn reject(&self, log_id: i64) {
        let reason = b"unwanted\0";
        let length = (reason.len() as i32 - 1).to_le_bytes();
        self.send(REJECT_IMAGE, &[&log_id.to_le_bytes(), &0i64.to_le_bytes(), &length, reason]);
    }

    pub fn close(&self) {
        self.send(CLIENT_CLOSE, &[]);
    }

    /// Waits until the driver has carried out all that it was sent. It also keeps the client alive.
    pub fn settle(&self) {
        self.send(CLIENT_KEEPALIVE, &[]);
        wait_until("the driver to take the commands", || !self.cnc.has_commands_waiting());
    }
}
