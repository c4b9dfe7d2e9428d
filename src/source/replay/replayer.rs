//! ARCHIVE and CATCH_UP modes on the supervisor's thread: carries out the plan, one recording after another.

use super::catalogue::{Catalogue, Entry};
use super::pipe::{Pipe, Replay, Request};
use super::plan::{Facts, Planner, Step};
use super::{Notice, Progress};
use crate::aeron::{Archive, Client, EmbeddedDriver, Image, Recording, Subscription, private_stream_id};
use crate::config::{Connection, Mode, SourceConfig, invalid};
use crate::deadline::{Deadline, Every};
use crate::error::{Error, Result, Status};
use crate::event::*;
use crate::metrics::*;
use crate::report::{Report, Topic};
use crate::source::mailbox::Outbox;
use crate::supervisor::Role;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Where the source is in the Archive. It outlasts connections.
struct Place {
    catalogue: Catalogue,
    progress: Arc<Progress>,
    /// The session that the host was last told of.
    session_id: i32,
    /// The current recording as it was when it was finished. None while it is being read.
    finished: Option<Recording>,
}

impl Place {
    /// The last frame read and the last whole message. The host may not have been told of this recording yet.
    fn positions(&self) -> (i64, i64) {
        let start = self.catalogue.current().recording.start_position;
        (self.progress.reached.load(Acquire).max(start), self.progress.boundary.load(Acquire).max(start))
    }
}

pub(in crate::source) struct Replayer {
    config: SourceConfig,
    connection: Connection,
    report: Arc<Report<SourceMeters>>,
    outbox: Outbox<Notice>,
    place: Option<Place>,
    /// CAUGHT_UP was said, and FELL_BEHIND has not been since.
    is_caught_up: bool,
    /// Held here too, so that unmapping falls to this thread and not the host's.
    images: Vec<Arc<Image>>,
}

pub(in crate::source) struct Link {
    replay: Option<Replay>,
    live: Option<Pipe>,
    /// Holds the live channel's port, and shows at create that it can be had.
    _reservation: Option<Subscription>,
    archive: Archive,
    client: Client,
    planner: Planner,
    position_check: Every,
    catalogue_check: Every,
    /// The position at which replays keep failing, when to try again, and when to give up.
    trouble: Option<(i64, Deadline, Deadline)>,
}

impl Replayer {
    pub fn new(config: SourceConfig, report: Arc<Report<SourceMeters>>, outbox: Outbox<Notice>) -> Self {
        report.meters.state.set(ACONN_STATE_REPLAYING);
        Self {
            connection: config.connection(),
            config,
            report,
            outbox,
            place: None,
            is_caught_up: false,
            images: Vec::new(),
        }
    }

    fn follows(&self) -> bool {
        self.config.mode == Mode::CatchUp
    }

    fn timeout(&self) -> Duration {
        self.connection.archive.timeout_millis.millis()
    }

    fn has_ended(&self) -> bool {
        self.report.meters.state.get() == ACONN_STATE_ENDED
    }

    fn say(&self, kind: u32, state: u64) {
        self.report.meters.state.set(state);
        self.outbox.send(Notice::Say(kind));
    }

    fn planner(&self, place: &Place) -> Planner {
        Planner::new(self.config.fall_behind_millis.millis(), self.timeout(), place.catalogue.current().recorded)
    }

    fn open(&self, client: &Client, archive: &Archive) -> Result<Place> {
        let (catalogue, position, passed_over) = Catalogue::open(client, archive, &self.config)?;
        self.report.meters.passed_over_count.set(passed_over as u64);
        if passed_over > 0 {
            let advice = "Set recordings to ALL to read them too";
            self.report.warn(
                Topic::Setup,
                format_args!("passed over {passed_over} earlier recording(s) of this stream. {advice}"),
            );
        }
        let mut place = Place { catalogue, progress: Progress::at(position), session_id: 0, finished: None };
        self.begin(&mut place);
        Ok(place)
    }

    fn begin(&self, place: &mut Place) {
        let Recording { id, session_id, stream_id, start_position, .. } = place.catalogue.current().recording;
        place.session_id = session_id;
        let template = Event { recording_id: id, session_id, stream_id, ..Event::default() };
        self.outbox.send(Notice::Begin { template, start: start_position, progress: place.progress.clone() });
    }

    /// Starts the first replay, so that create can refuse a checkpoint or a replay channel that does not work.
    fn try_first_replay(&mut self, place: &Place, link: &mut Link) -> Result<()> {
        let (Entry { recording, recorded }, (_, position)) = (place.catalogue.current(), place.positions());
        if position == *recorded {
            return Ok(());
        }
        let is_checkpoint = position != recording.start_position;
        // The Archive's wording differs between versions.
        let is_mid_frame =
            |error: &Error| ["valid frame", "data header"].iter().any(|sign| error.message.contains(sign));
        match self.replay(place, link) {
            Err(error) if is_checkpoint && is_mid_frame(&error) => {
                Err(place.catalogue.bad_checkpoint(position, "is in the middle of a frame of"))
            }
            Ok(image) if is_checkpoint && image.is_boundary(position) == Some(false) => {
                link.replay.take().map_or(Ok(()), |replay| replay.stop(&link.archive))?;
                Err(place.catalogue.bad_checkpoint(position, "is in the middle of a message of"))
            }
            outcome => outcome.map(drop),
        }
    }

    fn replay(&mut self, place: &Place, link: &mut Link) -> Result<Arc<Image>> {
        self.fall_behind();
        let (Entry { recording, recorded }, (_, position)) = (place.catalogue.current(), place.positions());
        let length = (!self.follows() || !recording.is_active()).then_some(recorded - position);
        let request =
            Request { recording, position, length, channel: &self.config.replay_channel, timeout: self.timeout() };
        let replay = link.replay.insert(Replay::start(&link.client, &link.archive, request)?);
        let image = replay.pipe.image.clone().expect("a replay that has started has its image");
        self.read(image.clone(), true);
        Ok(image)
    }

    fn read(&mut self, image: Arc<Image>, is_replay: bool) {
        self.images.push(image.clone());
        self.outbox.send(Notice::Read { image, is_replay });
    }

    fn catch_up(&mut self) {
        self.is_caught_up = true;
        self.say(ACONN_EVENT_CAUGHT_UP, ACONN_STATE_LIVE);
    }

    fn fall_behind(&mut self) {
        if std::mem::take(&mut self.is_caught_up) {
            self.say(ACONN_EVENT_FELL_BEHIND, ACONN_STATE_REPLAYING);
        }
    }

    /// A replay has failed. It is tried again unless it has got nowhere for the timeout.
    fn note_trouble(&self, place: &Place, link: &mut Link, cause: &str) -> Result<()> {
        // If the Archive itself is gone, that is a lost connection instead.
        place.catalogue.verify_current(&link.archive)?;
        let (Entry { recording, recorded }, (_, position)) = (place.catalogue.current(), place.positions());
        let cut = format!(
            "the replay of recording {} was cut short at position {position} of {recorded}: {cause}",
            recording.id
        );
        let earlier = link.trouble.filter(|&(stuck_at, ..)| stuck_at == position);
        let give_up_at = earlier.map_or_else(|| Deadline::after(self.timeout()), |(.., give_up_at)| give_up_at);
        if give_up_at.has_passed() || !self.connection.reconnect {
            return Err(Status::ArchiveFailed.because(cut).for_good());
        }
        self.report.warn(Topic::Replay, format_args!("{cut}. Resuming"));
        link.trouble = Some((position, Deadline::after(RETRY_PAUSE), give_up_at));
        Ok(())
    }

    fn facts(&self, place: &Place, link: &Link) -> Facts {
        let (Entry { recording, recorded }, (reached, boundary)) = (place.catalogue.current(), place.positions());
        Facts {
            now: Instant::now(),
            reached,
            boundary,
            recorded: *recorded,
            follows: self.follows(),
            is_final: !self.follows() || !recording.is_active(),
            term_length: recording.term_length.into(),
            replay: link.replay.as_ref().and_then(|replay| replay.pipe.supply(&place.progress, reached)),
            is_subscribed: link.live.is_some(),
            live: link.live.as_ref().and_then(|live| live.supply(&place.progress, reached)),
            is_informed: self.outbox.is_empty(),
        }
    }

    fn take_step(&mut self, step: Step, place: &mut Place, link: &mut Link) -> Result<()> {
        let stop_replay = |link: &mut Link| link.replay.take().map_or(Ok(()), |replay| replay.stop(&link.archive));
        let recording = &place.catalogue.current().recording;
        match step {
            Step::Replay if link.trouble.is_some_and(|(_, retry_at, _)| !retry_at.has_passed()) => {}
            Step::Replay => {
                if let Err(error) = self.replay(place, link) {
                    self.note_trouble(place, link, &error.message)?;
                }
            }
            Step::Abandon(cause) => {
                stop_replay(link)?;
                self.note_trouble(place, link, cause)?;
            }
            Step::Retire => stop_replay(link)?,
            Step::Subscribe => {
                let Connection { channel, stream_id, destinations, .. } = &self.connection;
                let channel = channel.with("session-id", recording.session_id);
                let subscription = Subscription::add(&link.client, &channel, *stream_id, destinations)?;
                link.live = Some(Pipe::new(subscription, recording.session(), None));
            }
            Step::MissLive => {
                let advice = "Messages go on coming from the Archive. Check that the channel reaches this host";
                self.report
                    .warn(Topic::Setup, format_args!("the live stream of {recording} has not arrived. {advice}"));
            }
            Step::Unsubscribe => {
                link.live = None;
                self.fall_behind();
            }
            Step::GoLive => {
                self.read(link.live.as_ref().and_then(|live| live.image.clone()).expect("the planner saw it"), false);
                self.catch_up();
                stop_replay(link)?;
            }
            Step::Finish { is_unclean } => {
                self.outbox.send(Notice::End { is_stopped: !recording.is_active(), is_unclean });
                place.finished = Some(recording.clone());
                link.live = None;
                stop_replay(link)?;
            }
        }
        Ok(())
    }

    /// Goes on from a finished recording to its extension or to the next. False if there is neither.
    fn move_on(&mut self, place: &mut Place, link: &mut Link, finished: &Recording) -> bool {
        let is_extended = place.catalogue.current().recording.stop_position != finished.stop_position;
        if !is_extended && !place.catalogue.advance() {
            self.report.meters.lag_bytes.set(0);
            if !self.follows() {
                self.say(ACONN_EVENT_REPLAY_ENDED, ACONN_STATE_ENDED);
            } else if !self.is_caught_up {
                self.catch_up();
            }
            return false;
        }
        let (next, reached) = (&place.catalogue.current().recording, place.progress.boundary.load(Acquire));
        if !next.continues(finished, reached, &self.config.channel) {
            place.progress = Progress::at(next.start_position);
        } else if next.id != finished.id && next.start_position < reached {
            let overlap = format!("positions {} to {reached}", next.start_position);
            self.report.warn(Topic::Replay, format_args!("{next} records its session again: {overlap} are read once"));
        }
        (place.finished, link.trouble) = (None, None);
        link.planner = self.planner(place);
        self.begin(place);
        true
    }

    fn observe(&self, place: &mut Place, link: &mut Link) -> Result<()> {
        if let Some(complaint) = link.archive.poll()? {
            self.report.warn(Topic::Replay, format_args!("the Archive said: {complaint}"));
        }
        let mut has_changed = false;
        for pipe in link.replay.iter_mut().map(|replay| &mut replay.pipe).chain(&mut link.live) {
            has_changed |= pipe.watch()?;
        }
        if !self.follows() {
            return Ok(());
        }
        let is_check_due = link.position_check.is_due();
        if place.catalogue.current().recording.is_active() && (is_check_due || has_changed) {
            link.planner.was_recorded(place.catalogue.current().recorded);
            place.catalogue.refresh_current(&link.archive)?;
        }
        if link.catalogue_check.is_due() || (is_check_due && place.finished.is_some()) {
            place.catalogue.refresh(&link.archive)?;
            place.catalogue.is_unambiguous()?;
        }
        Ok(())
    }

    fn show_lag(&self, place: &Place) {
        let unread = (place.catalogue.current().recorded - place.positions().0).max(0);
        self.report.meters.lag_bytes.set((unread + place.catalogue.later_bytes()) as u64);
    }

    fn advance(&mut self, place: &mut Place, link: &mut Link) -> Result<bool> {
        self.observe(place, link)?;
        // Another publisher has extended the recording, so the live stream is now that one's.
        if place.finished.is_none() && place.catalogue.current().recording.session_id != place.session_id {
            link.live = None;
            link.planner = self.planner(place);
            self.begin(place);
        }
        self.show_lag(place);
        if let Some(finished) = place.finished.clone() {
            return Ok(self.move_on(place, link, &finished));
        }
        let facts = self.facts(place, link);
        let Some(step) = link.planner.step(&facts) else { return Ok(false) };
        self.take_step(step, place, link).map(|()| true)
    }
}

impl Role for Replayer {
    type Meters = SourceMeters;
    /// None once the replay has ended, when the Archive is needed no more.
    type Link = Option<Link>;

    fn uses_archive(&self) -> bool {
        true
    }

    fn connect(&mut self, client: &Client) -> Result<Option<Link>> {
        if self.has_ended() {
            return Ok(None);
        }
        let Connection { channel, destinations, archive, .. } = &self.connection;
        let needs_port = self.follows() && !channel.is_ipc() && !channel.is_spy();
        let reservation =
            needs_port.then(|| Subscription::add(client, channel, private_stream_id(), destinations)).transpose()?;
        let archive = Archive::connect(client, archive)?;
        archive.check_room_for(channel, self.connection.stream_id)?;
        if self.config.replay_channel.is_ipc() && !archive.is_local() {
            return Err(invalid(
                "the Archive is on another media driver, so it cannot replay over IPC. Set replayChannel to an \
                 address of this host that it can reach, such as aeron:udp?endpoint=127.0.0.1:0",
            ));
        }
        let (is_first, follows) = (self.place.is_none(), self.follows());
        if let Some(place) = &mut self.place {
            place.catalogue.verify_current(&archive)?;
            if follows {
                place.catalogue.refresh(&archive)?;
            }
        }
        let place = self.place.take().map_or_else(|| self.open(client, &archive), Ok)?;
        let mut link = Link {
            replay: None,
            live: None,
            _reservation: reservation,
            archive,
            client: client.clone(),
            planner: self.planner(&place),
            position_check: Every::new(Duration::from_millis(25)),
            catalogue_check: Every::new(Duration::from_millis(250)),
            trouble: None,
        };
        self.show_lag(&place);
        if is_first {
            self.try_first_replay(&place, &mut link)?;
        }
        self.place = Some(place);
        Ok(Some(link))
    }

    fn tend(&mut self, link: &mut Option<Link>) -> Result<bool> {
        let Some(open) = link else { return Ok(false) };
        let mut place = self.place.take().expect("connect has found the place");
        let outcome = self.advance(&mut place, open);
        self.place = Some(place);
        if self.has_ended() {
            *link = None;
        }
        outcome
    }

    fn interrupted(&mut self, error: &Error, is_final: bool) {
        if self.has_ended() {
            return;
        }
        let state = if is_final { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING };
        let was_connected = self.report.meters.state.get() != ACONN_STATE_RECONNECTING;
        self.report.meters.state.set(state);
        if was_connected && !error.permanent {
            self.outbox.send(Notice::Say(ACONN_EVENT_DISCONNECTED));
        }
        if is_final {
            self.outbox.send(Notice::Failed(error.clone()));
        }
    }

    fn restored(&mut self) {
        if !self.has_ended() {
            self.say(ACONN_EVENT_RECONNECTED, if self.is_caught_up { ACONN_STATE_LIVE } else { ACONN_STATE_REPLAYING });
        }
    }

    fn sweep(&mut self) {
        self.images.retain(|image| Arc::strong_count(image) > 1);
    }

    fn close(&mut self, link: Option<Link>, _: Option<&EmbeddedDriver>, _: Deadline) {
        if let Some(Link { replay: Some(replay), archive, .. }) = link {
            _ = replay.stop(&archive);
        }
    }
}
