//! A source that does what the model says, and notes all that it would give its host.

use crate::world::{MESSAGE_BYTES, STREAM, World, scope};
use aconn_archives::token::{Bookmark, MAX_BODY_BYTES, Summary, Token};
use aconn_archives::{Absence, Holdings, Join, Loss, Next, Options, Origin, PublicationId, Reading, Refusal};
use aconn_base::ids::Position;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A publisher, and the number of one of its messages.
    Message(usize, i64),
    Missing(PublicationId, Range<Position>, Absence),
    Gone,
    Lost(Loss),
    Joined(Join),
}

pub struct Consumer {
    archives: Vec<usize>,
    pub holdings: Holdings,
    pub reading: Reading,
    /// As the host has them, each with whether its lane is open.
    bookmarks: BTreeMap<PublicationId, (Bookmark, bool)>,
    summary: Summary,
    is_many: bool,
    pub events: Vec<Event>,
}

impl Consumer {
    pub fn start(world: &World, archives: &[usize], origin: Origin, is_many: bool) -> Result<Self, Refusal> {
        let mut holdings = Holdings::new(scope(), archives.len());
        list(&mut holdings, world, archives);
        let start = Reading::start(&mut holdings, origin, Options { is_many, skips_missing: false })?;
        let bookmarks = start.bookmarks.iter().map(|&it| (it.publication, (it, true))).collect();
        let (archives, reading, summary) = (archives.to_vec(), start.reading, Summary::default());
        let mut consumer = Self { archives, holdings, reading, bookmarks, summary, is_many, events: Vec::new() };
        consumer.report_losses();
        Ok(consumer)
    }

    /// With `MANY`, from a token or else from the start.
    #[track_caller]
    pub fn resume(world: &World, archives: &[usize], token: Option<&Token>) -> Self {
        Self::start(world, archives, token.map_or(Origin::All, Origin::Token), true).unwrap()
    }

    pub fn look(&mut self, world: &World) -> Result<(), Refusal> {
        list(&mut self.holdings, world, &self.archives);
        self.reading.update(&mut self.holdings)?;
        self.reading.release(&mut self.holdings, |id| self.bookmarks.contains_key(&id));
        self.report_losses();
        Ok(())
    }

    fn report_losses(&mut self) {
        self.events.extend(self.reading.take_losses().into_iter().map(Event::Lost));
        self.reading.losses_reported();
    }

    /// It goes through its text, as a host's does.
    pub fn token(&mut self) -> Token {
        self.text().parse().unwrap()
    }

    pub fn text(&mut self) -> String {
        if let Some(summary) = self.reading.take_summary(&self.holdings) {
            self.summary = summary;
        }
        let (mut body, mut text) = (Vec::with_capacity(MAX_BODY_BYTES), [0; 16384]);
        let bookmarks = self.bookmarks.values().map(|&(bookmark, _)| bookmark);
        let length = Token::write(STREAM, &self.summary, bookmarks, &mut body, &mut text).unwrap();
        assert_eq!(body.capacity(), MAX_BODY_BYTES);
        String::from_utf8(text[..length].to_vec()).unwrap()
    }

    fn open_ids(&self) -> Vec<PublicationId> {
        let mut ids = Vec::from_iter(self.bookmarks.iter().filter(|(_, (_, is_open))| *is_open).map(|(&id, _)| id));
        ids.sort_by_key(|&id| self.holdings.publication(id).order());
        ids
    }

    fn must_wait(&self, id: PublicationId) -> bool {
        let holds_back = |&earlier: &PublicationId| {
            let is_waiting =
                self.reading.next(&self.holdings, earlier, self.bookmarks[&earlier].0.position) == Next::Silent;
            let order = |id| self.holdings.publication(id).order();
            let comes_first =
                !self.is_many && order(earlier) < order(id) && !self.reading.is_superseded(&self.holdings, earlier);
            comes_first || (!is_waiting && self.reading.must_follow(&self.holdings, id, earlier))
        };
        self.open_ids().iter().any(holds_back) || self.reading.is_superseded(&self.holdings, id)
    }

    /// Gives each lane a turn, until there are `most` more events or nothing more can be read.
    pub fn read_some(&mut self, world: &World, most: usize) -> &mut Self {
        let goal = self.events.len().saturating_add(most);
        loop {
            let first = self.reading.unread(&self.holdings).next().map(|it| it.id());
            let first = first.filter(|&id| !self.must_wait(id) && self.open_ids().len() < 100);
            if let Some(id) = first {
                self.bookmarks.insert(id, (self.reading.begin(&self.holdings, id), true));
            }
            let mut has_moved = first.is_some();
            for id in self.open_ids() {
                has_moved |= self.events.len() < goal && !self.must_wait(id) && self.step(world, id);
            }
            if !has_moved || self.events.len() >= goal {
                return self;
            }
        }
    }

    pub fn read(&mut self, world: &World) -> &mut Self {
        self.read_some(world, usize::MAX)
    }

    fn step(&mut self, world: &World, id: PublicationId) -> bool {
        let (holdings, (bookmark, is_open)) = (&self.holdings, self.bookmarks.get_mut(&id).unwrap());
        let position = bookmark.position;
        match self.reading.next(holdings, id, position) {
            Next::Held { archive, recording_id } => {
                let piece = holdings.piece(archive, recording_id).unwrap();
                let join = self.reading.join(holdings, id, position);
                if position >= piece.end || join == Join::Undecided {
                    return false;
                }
                self.events
                    .extend(matches!(join, Join::Missing { .. } | Join::NewSequence).then_some(Event::Joined(join)));
                let (publisher, number) = (world.publisher_of(&piece.recording), position.0 / MESSAGE_BYTES);
                bookmark.value = world.publishers[publisher].after.map(|after| after + number + 1);
                if !matches!(join, Join::DropThrough(last) if bookmark.value <= Some(last)) {
                    self.events.push(Event::Message(publisher, number));
                }
                (bookmark.position, bookmark.is_finished) = (position + MESSAGE_BYTES, false);
                self.reading.note_value(holdings, id, bookmark.position, bookmark.value);
            }
            Next::Silent => return false,
            Next::Missing(range, cause) => {
                bookmark.position = range.end;
                if cause.is_loss() {
                    bookmark.value = None;
                    self.events.push(Event::Missing(id, range, cause));
                }
            }
            end @ (Next::Gone | Next::End) => {
                self.events.extend((end == Next::Gone).then_some(Event::Gone));
                (bookmark.is_finished, *is_open) = (true, false);
                let dropped = self.reading.finish(holdings, id, position, bookmark.value);
                dropped.iter().for_each(|id| _ = self.bookmarks.remove(id).unwrap());
            }
        }
        true
    }

    /// All that it has given, which must be nothing but messages.
    #[track_caller]
    pub fn messages(&self) -> Vec<(usize, i64)> {
        let message = |event: &Event| match *event {
            Event::Message(publisher, number) => (publisher, number),
            ref other => panic!("{other:?}"),
        };
        self.events.iter().map(message).collect()
    }

    #[track_caller]
    pub fn values(&self, world: &World) -> Vec<i64> {
        self.messages()
            .iter()
            .map(|&(publisher, number)| world.publishers[publisher].after.unwrap() + number + 1)
            .collect()
    }

    pub fn others(&self) -> Vec<Event> {
        self.events.iter().filter(|event| !matches!(event, Event::Message(..))).cloned().collect()
    }
}

fn list(holdings: &mut Holdings, world: &World, archives: &[usize]) {
    for (index, &archive) in archives.iter().enumerate() {
        match world.archives[archive].is_down {
            true => holdings.silence(index),
            false => holdings.list(index, world.listing(archive)),
        }
    }
}
