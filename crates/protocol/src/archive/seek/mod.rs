//! Searches a publication's recordings by the values of their messages, with replays that the library reads itself.

mod bisection;
mod rising;
mod search;
mod sweep;

pub use search::{Block, Findings, Found, Goal, Search};

use super::{Archive, ReplayFault, Scan, Supplier};
use crate::{Client, Outcome};
use aconn_base::config::Channel;
use aconn_base::ids::Position;
use rising::Rising;
use std::ops::Range;
use sweep::Sweep;

/// Each says what to replay next, and takes the frames of that. Neither does I/O.
enum Method {
    Rising(Rising),
    Sweep(Sweep),
}

pub struct Seek {
    spans: Vec<(Supplier, Range<Position>)>,
    /// The session for each of `spans`.
    archives: Vec<Archive>,
    method: Method,
    scan: Option<Scan>,
    /// The index of the last span that was replayed.
    current: usize,
}

impl Seek {
    /// `archives` has the session for each span of `search`.
    pub fn new(search: Search, archives: Vec<Archive>) -> Self {
        let method = match search.goal {
            Goal::Bisect(target) => Method::Rising(Rising::new(&search, target)),
            _ => Method::Sweep(Sweep::new(&search)),
        };
        Self { spans: search.spans, archives, method, scan: None, current: 0 }
    }

    /// The one that a fault is of.
    pub fn supplier(&self) -> Supplier {
        self.spans[self.current].0
    }

    /// None while it is under way. After a fault, another poll tries the same step again.
    pub fn poll(&mut self, client: &Client, channel: &Channel) -> Outcome<Option<Result<Findings, ReplayFault>>> {
        if let Some(scan) = &mut self.scan {
            let outcome = match &mut self.method {
                Method::Rising(rising) => scan.poll(client, |frame| rising.take(frame))?,
                Method::Sweep(sweep) => scan.poll(client, |frame| sweep.take(frame))?,
            };
            let Some(outcome) = outcome else { return Ok(None) };
            self.scan = None;
            match (outcome, &mut self.method) {
                (Err(fault), _) => return Ok(Some(Err(fault))),
                (Ok(()), Method::Rising(rising)) => rising.finish_replay(),
                (Ok(()), Method::Sweep(sweep)) => sweep.finish_replay(),
            }
        }
        let next = match &mut self.method {
            Method::Rising(rising) => rising.next_replay().ok_or_else(|| rising.findings()),
            Method::Sweep(sweep) => sweep.next_replay().ok_or_else(|| sweep.findings()),
        };
        let positions = match next {
            Ok(positions) => positions,
            Err(findings) => return Ok(Some(Ok(findings))),
        };
        self.current = self.spans.iter().position(|(_, span)| span.contains(&positions.start)).unwrap_or(0);
        let (archive, recording_id) = (&self.archives[self.current], self.supplier().recording_id);
        self.scan = Some(Scan::start(client, archive, channel, recording_id, positions));
        client.poll_soon(client.now());
        Ok(None)
    }
}
