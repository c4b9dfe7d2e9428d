//! A counter of the client's own.

use super::Client;
use super::protocol::{Command, Response};
use super::request::Request;
use crate::{DriverLoss, Outcome};
use aconn_base::ids::CounterId;
use aconn_base::report::clip;
use aconn_shm::Counter;
use aconn_shm::counters::MAX_LABEL_LENGTH;

/// A counter that has been asked for. It lasts as long as its client.
pub struct NewCounter(Request);

impl NewCounter {
    /// The key's length is a multiple of 4.
    pub fn add(client: &Client, type_id: i32, key: Vec<u8>, label: &str) -> Self {
        let command = Command::AddCounter { type_id, key, label: clip(label, MAX_LABEL_LENGTH).to_owned() };
        Self(Request::send(client, command, "cannot add a counter".to_owned()))
    }

    pub fn poll(&mut self) -> Outcome<Option<Counter>> {
        let Some(Response::CounterReady { counter_id }) = self.0.poll()? else { return Ok(None) };
        self.0.client.counter(counter_id).map(Some)
    }
}

impl Client {
    /// A counter that the driver has named in a response.
    pub(super) fn counter(&self, id: CounterId) -> Outcome<Counter> {
        Counter::new(self.cnc(), id).ok_or_else(|| self.driver().lost(DriverLoss::UnknownCounter(id)))
    }
}
