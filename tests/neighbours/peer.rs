//! A publisher or subscriber that uses Aeron's own C client, and so has Aeron's defaults.

use crate::fixture::*;
use rusteron_archive::{Aeron, AeronContext, AeronPublication, AeronSubscription, Handlers};
use std::ffi::CString;

pub struct Peer(Aeron);

fn address(stream: &Value) -> (CString, i32) {
    (CString::new(stream["channel"].as_str().unwrap()).unwrap(), stream["streamId"].as_i64().unwrap() as i32)
}

impl Peer {
    pub fn connect(site: &Site) -> Self {
        let context = AeronContext::new().unwrap();
        context.set_dir(&CString::new(site.directory().to_str().unwrap()).unwrap()).unwrap();
        // Aeron's default handler exits.
        context.set_error_handler(Some(|_: i32, text: &str| eprintln!("another client: {text}"))).unwrap();
        let aeron = Aeron::new(&context).unwrap();
        aeron.start().unwrap();
        Self(aeron)
    }

    pub fn publish(&self, stream: &Value) -> AeronPublication {
        let (channel, id) = address(stream);
        self.0.add_publication(&channel, id, PATIENCE).unwrap()
    }

    pub fn subscribe(&self, stream: &Value) -> AeronSubscription {
        let (channel, id) = address(stream);
        self.0.add_subscription(&channel, id, Handlers::NONE, Handlers::NONE, PATIENCE).unwrap()
    }
}
