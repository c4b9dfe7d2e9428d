//! A source's links with its Archives: when each is connected to, when it is asked, and when the source goes on without it.

use super::outputs::Outputs;
use crate::source::follow::exchange::{Action, ArchiveIndex};
use aconn_archives::PublicationId;
use aconn_archives::watched::{Catalogue, Round};
use aconn_base::config::{Connection, Deliver, SourceConfig};
use aconn_base::ids::RecordingId;
use aconn_base::report::Topic;
use aconn_protocol::archive::{Answers, Questions};
use aconn_protocol::{ArchiveFault, Fault, Outcome};
use std::time::{Duration, Instant};

/// The Archive's answers and the host's progress do not wake the conductor, so they are looked for this often.
const POLL_PERIOD: Duration = Duration::from_millis(8);
/// Between rounds, which find new recordings and how far the active ones have got.
const ROUND_PERIOD: Duration = Duration::from_millis(25);
/// An operator can change any recording at any time, so this often the next few are described again: so many of those
/// that have lanes, and so many of all.
const AUDIT_PERIOD: Duration = Duration::from_millis(250);
const AUDIT_LENGTH: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What a round depends on besides the catalogue.
pub(super) struct Interest<'a> {
    pub config: &'a SourceConfig,
    /// The publications that have lanes.
    pub lanes: &'a dyn Fn() -> Vec<PublicationId>,
    /// The finished publication that is the likeliest to be extended next.
    pub last_finished: Option<PublicationId>,
    /// Ids that the checkpoint names. Those that the first listing lacks are described.
    pub named_ids: &'a [RecordingId],
    /// The source has chosen where it starts, and has been connected since.
    pub is_reading: bool,
    /// The source has had nothing to do for a while.
    pub is_idle: bool,
    /// A live message is held back until it is known to be recorded.
    pub wants_positions: bool,
    pub now: Instant,
}

/// The rounds of one session that has listed all of the stream.
struct Rounds {
    answered: Round,
    /// The one that is under way, and whether it has several descriptions, which an Archive gives one at a time.
    asked: Option<(Round, bool)>,
    /// None makes the next due at once.
    next: Option<Instant>,

    rest_until: Instant,
    next_audit: Instant,
    /// The last that were audited of the lanes' recordings, and of all.
    audited: (RecordingId, RecordingId),
    has_described_named: bool,
}

enum State {
    /// It is tried again at that time, or at once.
    Lost(Option<Instant>),
    Connecting,
    /// Each session lists everything afresh, since the Archive may be back with another disk.
    Listing(Round),
    Answering(Rounds),
}

struct Link {
    state: State,
    /// Why it was last lost, until it answers again.
    fault: Option<Fault>,
}

pub(super) struct Links {
    links: Vec<Link>,
    /// Since when one has answered, while the others are still being given their chance to.
    first_answer: Option<Instant>,
    failover: Duration,
}

impl Links {
    pub fn new(connection: &Connection) -> Self {
        let links = connection.each_archive().iter().map(|_| Link { state: State::Lost(None), fault: None });
        Self { links: links.collect(), first_answer: None, failover: connection.failover }
    }

    fn rounds(&self) -> impl Iterator<Item = &Rounds> {
        self.links.iter().filter_map(|it| if let State::Answering(rounds) = &it.state { Some(rounds) } else { None })
    }

    pub fn has_answering(&self) -> bool {
        self.rounds().next().is_some()
    }

    pub fn faults(&self) -> Fault {
        Fault::too_few(self.links.iter().map(|link| link.fault.as_ref()))
    }

    pub fn open(&mut self, archive: ArchiveIndex, catalogue: &mut Catalogue, out: &mut Outputs) {
        debug_assert!(matches!(self.links[archive].state, State::Connecting));
        catalogue.round.0 += 1;
        self.links[archive].state = State::Listing(catalogue.round);
        out.push(Action::Ask(archive, Questions { list_from: Some(RecordingId::FIRST), ..Questions::default() }));
    }

    /// The source goes on without `archive`, and keeps trying it.
    pub fn lose(&mut self, archive: ArchiveIndex, fault: Fault, now: Instant, out: &mut Outputs) {
        out.warn(Topic::Connection, format_args!("going on without archives[{archive}]: {fault}"));
        self.links[archive] = Link { state: State::Lost(Some(now + RETRY_PAUSE)), fault: Some(fault) };
    }

    /// Has the next round with `archive` begin as soon as it can.
    pub fn hurry(&mut self, archive: ArchiveIndex) {
        if let State::Answering(rounds) = &mut self.links[archive].state {
            rounds.next = None;
        }
    }

    /// True if a recording has grown.
    pub fn take(
        &mut self,
        archive: ArchiveIndex,
        answers: Answers,
        catalogue: &mut Catalogue,
        now: Instant,
        out: &mut Outputs,
    ) -> bool {
        let link = &mut self.links[archive];
        match (&mut link.state, answers) {
            (&mut State::Listing(round), Answers { listing: Some((found, list_from)), rest_until, .. }) => {
                catalogue.relist(archive, found, list_from);
                if link.fault.take().is_some() {
                    out.push(Action::Inform(format!("archives[{archive}] answers")));
                }
                link.state = State::Answering(Rounds {
                    answered: round,
                    asked: None,
                    next: None,
                    rest_until,
                    next_audit: now + AUDIT_PERIOD,
                    audited: (RecordingId::NONE, RecordingId::NONE),
                    has_described_named: false,
                });
                false
            }
            (State::Answering(rounds), answers) => {
                let (round, _) = rounds.asked.take().expect("answers follow questions");
                (rounds.answered, rounds.rest_until) = (round, answers.rest_until);

                catalogue.take(archive, answers)
            }
            _ => unreachable!("answers follow questions"),
        }
    }

    /// The earliest of the last rounds that the Archives have answered.
    pub fn answered(&self) -> Round {
        self.rounds().map(|rounds| rounds.answered).min().unwrap_or(Round(u64::MAX))
    }

    /// Whether the answers that `archive` has yet to give hold the source up.
    pub fn is_waiting_for(&self, archive: ArchiveIndex, catalogue: &Catalogue) -> bool {
        match &self.links[archive].state {
            State::Answering(Rounds { asked: Some((_, is_long)), answered, next, .. }) => {
                *is_long || next.is_none() || *answered <= catalogue.changed || !catalogue.is_fresh(archive)
            }
            state => matches!(state, State::Listing(_)),
        }
    }

    /// True once each Archive has answered all that there is to ask, or has failed, or has had `failoverMillis` more than
    /// the first.
    pub fn gather(&mut self, catalogue: &mut Catalogue, interest: &Interest, out: &mut Outputs) -> Outcome<bool> {
        self.first_answer = self.has_answering().then(|| self.first_answer.unwrap_or(interest.now));
        let is_overdue = self.first_answer.is_some_and(|since| interest.now >= since + self.failover);
        for (archive, link) in self.links.iter_mut().enumerate() {
            match (&link.state, &link.fault) {
                (State::Answering(rounds), _) => {
                    let is_described = rounds.has_described_named && rounds.asked.is_none_or(|(_, is_long)| !is_long);
                    let has_unlisted = || !unlisted(interest.named_ids, archive, catalogue).is_empty();
                    if !catalogue.is_fresh(archive) || (!is_described && has_unlisted()) {
                        return Ok(false);
                    }
                }
                (_, None) if is_overdue => {
                    let fault = link.fault.insert(ArchiveFault::Overdue.into());
                    out.warn(Topic::Connection, format_args!("going on without archives[{archive}]: {fault}"));
                }
                (_, None) => return Ok(false),
                (_, Some(_)) => {}
            }
        }
        if self.first_answer.is_some() { Ok(true) } else { Err(self.faults()) }
    }

    /// Connects and asks whatever is due.
    pub fn advance(&mut self, catalogue: &mut Catalogue, interest: &Interest, out: &mut Outputs) {
        let now = interest.now;
        for (archive, link) in self.links.iter_mut().enumerate() {
            let mut wake_at = now + POLL_PERIOD;
            match &mut link.state {
                State::Lost(retry_at) if retry_at.is_none_or(|time| now >= time) => {
                    link.state = State::Connecting;
                    out.push(Action::Connect(archive));
                }
                State::Answering(rounds) if rounds.asked.is_none() => {
                    let is_needed = rounds.answered <= catalogue.changed || !catalogue.is_fresh(archive);
                    let is_resting = rounds.is_resting(interest);
                    let due = if is_resting { Some(rounds.rest_until) } else { rounds.next };

                    if is_needed || due.is_none_or(|time| now >= time) {
                        out.push(Action::Ask(archive, rounds.begin(archive, catalogue, interest)));
                    } else if interest.wants_positions {
                        out.push(Action::Ask(archive, rounds.begin_brief(archive, catalogue)));
                    } else if is_resting {
                        wake_at = rounds.rest_until;
                    }
                }
                _ => {}
            }
            out.wake_at(wake_at);
        }
    }
}

fn unlisted(ids: &[RecordingId], archive: ArchiveIndex, catalogue: &Catalogue) -> Vec<RecordingId> {
    ids.iter().copied().filter(|&id| catalogue.holdings.publication_of(archive, id).is_none()).collect()
}

/// A description shows whether a position is still that of the same session, if that `is_needed`. None is asked for twice.
fn with_positions_described(mut questions: Questions, is_needed: bool) -> Questions {
    questions.descriptions.extend(questions.positions.iter().filter(|_| is_needed));
    questions.descriptions.sort_unstable();
    questions.descriptions.dedup();
    questions
}

impl Rounds {
    fn is_resting(&self, interest: &Interest) -> bool {
        interest.is_idle && self.next.is_some_and(|next| next < self.rest_until)
    }

    /// Asks only how far the active recordings have got, since a listing would take a second round trip. Such a round
    /// does not count as answered, and does not put the next whole one off.
    fn begin_brief(&mut self, archive: ArchiveIndex, catalogue: &mut Catalogue) -> Questions {
        let questions = with_positions_described(Questions { list_from: None, ..catalogue.begin_round(archive) }, true);
        self.asked = Some((self.answered, questions.descriptions.len() > 1));
        questions
    }

    fn begin(&mut self, archive: ArchiveIndex, catalogue: &mut Catalogue, interest: &Interest) -> Questions {
        let (now, was_resting) = (interest.now, self.is_resting(interest));
        let (is_fresh, mut questions) = (catalogue.is_fresh(archive), catalogue.begin_round(archive));
        // While publishers come and go, each listing brings more to be asked, and a source might never start.
        questions.list_from = questions.list_from.filter(|_| interest.is_reading || is_fresh);
        let ids_of = |id: PublicationId| {
            let entries = catalogue.view(id).watched.entries.iter();
            entries.filter(|entry| entry.archive == archive).map(|entry| entry.recording.id)
        };
        let described = &mut questions.descriptions;
        described.extend(interest.last_finished.and_then(|id| ids_of(id).next_back()));
        if interest.is_reading && now >= self.next_audit {
            self.next_audit = now + AUDIT_PERIOD;
            let length = if was_resting { 1 } else { AUDIT_LENGTH };
            let mut in_lanes = Vec::from_iter((interest.lanes)().into_iter().flat_map(ids_of));
            in_lanes.sort_by_key(|&id| (id <= self.audited.0, id));
            in_lanes.truncate(length);
            let of_all = Vec::from_iter(catalogue.ids_in_turn(archive, self.audited.1).take(length));
            let last = |ids: &[RecordingId]| ids.last().copied().unwrap_or(RecordingId::NONE);
            self.audited = (last(&in_lanes), last(&of_all));
            described.extend(in_lanes.into_iter().chain(of_all));
        }
        let has_described_named = std::mem::replace(&mut self.has_described_named, true);
        let named = unlisted(if has_described_named { &[] } else { interest.named_ids }, archive, catalogue);
        described.extend(&named);
        let questions =
            with_positions_described(questions, interest.is_reading && interest.config.deliver == Deliver::Recorded);
        self.asked = Some((catalogue.round, questions.descriptions.len() > 1 || !named.is_empty()));
        self.next =
            Some(now + if interest.config.follows() || !interest.is_reading { ROUND_PERIOD } else { AUDIT_PERIOD });
        questions
    }
}
