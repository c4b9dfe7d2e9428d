//! A sink with a `producerId`, on the conductor: takes the id over from its earlier lives, and finds its last value.
//!
//! Each publication, the first or a rebuilt one, goes through the same steps:
//!
//! 1. Read the last value as things stand.
//! 2. Begin a recording whose mark carries that value.
//! 3. List the id's recordings again. Give up if one is of a newer life, and otherwise stop all the others.
//! 4. Read the last value again, which needs no replay unless an earlier life was still writing. If it was, the mark
//!    is out of date, so begin again.
//!
//! Of two sinks, the one whose recording begins later sees the other in step 3. So only one of them adds to the output.

mod fault;
mod history;
mod scan;
mod search;

pub(super) use fault::ProducerFault;

use aconn_archives::mark::{EncodedId, FirstLife, Life, ProducerMark};
use aconn_base::config::Connection;
use aconn_protocol::{Archive, Client, Outcome};
use search::{Goal, Search};
use std::task::Poll;

/// How taking over ended.
pub(super) enum Takeover {
    Complete,
    /// The recording is not to be used, since its mark is out of date.
    Stale,
}

pub(super) struct Producer {
    id: EncodedId,
    connection: Connection,
    /// The mark of the producer's latest recording.
    mark: Option<ProducerMark>,
    search: Option<Search>,
}

impl Producer {
    pub fn new(id: &str, connection: Connection) -> Self {
        Self { id: EncodedId::new(id), connection, mark: None, search: None }
    }

    /// The last value before the current recording, once the takeover is complete.
    pub fn last_value(&self) -> Option<i64> {
        self.mark?.after
    }

    /// Called when the producer's session with the Archive is over.
    pub fn lose_session(&mut self) {
        self.search = None;
    }

    fn poll(&mut self, client: &Client, archive: &Archive, goal: Goal) -> Outcome<Poll<Option<i64>>> {
        let search = self.search.get_or_insert_with(|| Search::new(client, archive, &self.connection, &self.id, goal));
        search.pursue(goal);
        search.poll(self.mark.map(|mark| mark.life))
    }

    /// Step 1. Gives the parameters for the channel of the next recording.
    pub fn poll_mark(&mut self, client: &Client, archive: &Archive) -> Outcome<Option<Vec<(&'static str, String)>>> {
        let Poll::Ready(after) = self.poll(client, archive, Goal::Read)? else { return Ok(None) };
        let mark = match self.mark {
            Some(ProducerMark { life, part, .. }) => ProducerMark { life, part: part + 1, after },
            None => ProducerMark { life: self.new_life(client), part: 0, after },
        };
        let mut parameters = self.mark.insert(mark).parameters(&self.id);
        parameters.extend(after.and(self.search.as_ref()).and_then(Search::first_life).map(FirstLife::parameter));
        parameters.extend(self.search.as_ref().and_then(Search::seen));
        Ok(Some(parameters))
    }

    /// Above every life that is listed, whatever the clock says. The time puts it above those that were purged too.
    fn new_life(&self, client: &Client) -> Life {
        let environment = client.driver().environment();
        let next = self.search.as_ref().and_then(Search::newest_life).map_or(0, |life| life.number.saturating_add(1));
        Life { number: next.max(environment.epoch_millis().0.max(0) as u64), draw: environment.random() }
    }

    /// Steps 3 and 4, once the recording has begun.
    pub fn poll_takeover(&mut self, client: &Client, archive: &Archive) -> Outcome<Option<Takeover>> {
        let mark = self.mark.expect("the recording has a mark");
        let Poll::Ready(value) = self.poll(client, archive, Goal::Fence(mark))? else { return Ok(None) };
        self.search = None;
        Ok(Some(if value == mark.after { Takeover::Complete } else { Takeover::Stale }))
    }

    /// True once it is known that there is no newer life.
    pub fn poll_unfenced(&mut self, client: &Client, archive: &Archive) -> Outcome<bool> {
        Ok(self.poll(client, archive, Goal::List)?.is_ready())
    }
}
