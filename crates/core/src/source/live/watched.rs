//! The sessions of a LIVE source that the conductor must watch, or read in its host's place.
//!
//! A driver takes ten seconds to leave an untethered subscriber behind, and never leaves its only one. So the
//! conductor does that itself: it moves the subscriber's position along until the host is back.

use super::archive_traffic;
use super::notice::Notice;
use crate::runtime::mailbox::Outbox;
use aconn_base::ids::{Position, RegistrationId};
use aconn_base::metrics::SourceMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::{Client, Subscription};
use aconn_shm::Image;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many frames of a session one poll passes over.
const PASS_LIMIT: usize = 16 * 1024;
/// How long a session that may be an Archive's has to send its first frame, before the host is told of it.
const FIRST_FRAME_PATIENCE: Duration = Duration::from_secs(1);

/// A time during which the host holds the publisher back: when it began, and how far the stream had then been read and
/// written.
#[derive(Clone, Copy)]
struct Hold {
    since: Instant,
    read: Position,
    written: Position,
}

#[derive(Clone, Copy)]
enum SessionState {
    /// The session's channel is like that of an Archive or its client, so its first frame is awaited. The host has not
    /// been told of it.
    Undecided { since: Instant },
    /// The session carries an Archive's protocol. Its frames are left in place, since an Archive that starts will need
    /// them.
    ArchiveTraffic,
    /// The host reads the session, untethered.
    Read(Option<Hold>),
    /// The conductor passes over the session's frames. From `returns_at` on the host gets it back, once it has heard
    /// that the session left.
    Skipped { last_frame: Instant, returns_at: Option<Instant> },
}

pub(super) struct WatchedSessions {
    /// By `Image::id`. A tethered session that the host reads is not here.
    sessions: BTreeMap<RegistrationId, (Arc<Image>, SessionState)>,
    fall_behind: Duration,
    rejoins: bool,
}

impl WatchedSessions {
    pub fn new(fall_behind: Duration, rejoins: bool) -> Self {
        Self { sessions: BTreeMap::new(), fall_behind, rejoins }
    }

    pub fn clear(&mut self) {
        self.sessions.clear();
    }

    /// Whether the host is not to read this session at present.
    pub fn withholds(&self, id: RegistrationId) -> bool {
        self.sessions.get(&id).is_some_and(|(_, state)| !matches!(state, SessionState::Read(_)))
    }

    pub fn join(&mut self, client: &Client, image: Arc<Image>, outbox: &mut Outbox<Notice>) {
        debug_assert!(!self.sessions.contains_key(&image.id), "an image joined twice");
        if archive_traffic::has_control_channel(client.cnc(), &image) {
            self.sessions.insert(image.id, (image, SessionState::Undecided { since: client.now() }));
            return client.poll_soon(client.now());
        }
        outbox.send(Notice::Joined(image.clone(), client.now()));
        if !image.is_tethered() {
            self.sessions.insert(image.id, (image, SessionState::Read(None)));
        }
    }

    pub fn leave(&mut self, id: RegistrationId, now: Instant, outbox: &mut Outbox<Notice>) {
        match self.sessions.remove(&id) {
            Some((_, SessionState::ArchiveTraffic | SessionState::Skipped { .. })) => return,
            Some((image, SessionState::Undecided { .. })) => _ = outbox.send(Notice::Joined(image, now)),
            Some((_, SessionState::Read(_))) | None => {}
        }
        outbox.send(Notice::Left(id));
    }

    /// Moves each session on to its next state. An image with which the host rejoins is added to `images`.
    pub fn poll(
        &mut self,
        subscription: &mut Subscription,
        outbox: &mut Outbox<Notice>,
        images: &mut Vec<Arc<Image>>,
        report: &Report<SourceMeters>,
    ) {
        let (client, fall_behind, rejoins) = (subscription.client().clone(), self.fall_behind, self.rejoins);
        let now = client.now();
        self.sessions.retain(|&id, (image, state)| {
            *state = match *state {
                SessionState::Undecided { since } => match archive_traffic::begins_with_archive_message(image) {
                    Some(true) => {
                        let cause = "it speaks an Archive's protocol, SBE schema 101";
                        let advice = "If it is data, take term-length, mtu or sparse out of its publisher's channel";
                        let session_id = image.session_id;
                        report.warn(
                            Topic::Setup,
                            format_args!("session {session_id} is not delivered: {cause}. {advice}"),
                        );
                        SessionState::ArchiveTraffic
                    }
                    None if now < since + FIRST_FRAME_PATIENCE => {
                        client.poll_soon(since);
                        *state
                    }
                    Some(false) | None => {
                        outbox.send(Notice::Joined(image.clone(), now));
                        SessionState::Read(None)
                    }
                },
                SessionState::ArchiveTraffic if image.holds_publisher_back() || image.end_of_stream().is_some() => {
                    SessionState::Skipped { last_frame: pass_over(&client, image, now), returns_at: None }
                }
                SessionState::ArchiveTraffic => SessionState::ArchiveTraffic,
                SessionState::Read(hold) => match watch(&client, image, hold, fall_behind) {
                    Ok(hold) => SessionState::Read(hold),
                    Err(rest) => {
                        outbox.send(Notice::Left(id));
                        let last_frame = pass_over(&client, image, now);
                        SessionState::Skipped { last_frame, returns_at: rejoins.then_some(now + rest) }
                    }
                },
                SessionState::Skipped { last_frame, returns_at } => {
                    let last_frame = pass_over(&client, image, last_frame);
                    // Only a session that returns can tell the host how much it has missed.
                    let is_due = returns_at.is_some_and(|at| now >= at || image.end_of_stream().is_some());
                    match (is_due && has_heard_it_left(outbox, id)).then(|| subscription.rejoin(id)).flatten() {
                        Some(rejoined) => {
                            outbox.send(Notice::Joined(rejoined.clone(), now));
                            images.push(rejoined.clone());
                            *image = rejoined;
                            SessionState::Read(None)
                        }
                        None => SessionState::Skipped { last_frame, returns_at },
                    }
                }
            };
            !(image.is_tethered() && matches!(state, SessionState::Read(_)))
        });
    }
}

/// Gives the hold that the host now has on the publisher, if any. Once that has lasted for `fall_behind`, it leaves the
/// host behind, and fails with how long the host must wait to rejoin.
fn watch(client: &Client, image: &Image, hold: Option<Hold>, fall_behind: Duration) -> Result<Option<Hold>, Duration> {
    let (now, Some(read)) = (client.now(), image.released()) else { return Ok(None) };
    let is_holding = image.holds_publisher_back();
    let begun = || is_holding.then(|| Hold { since: now, read, written: image.written() });
    let Some(hold) = hold.filter(|hold| read < hold.written).or_else(begun) else { return Ok(None) };
    if now < hold.since + fall_behind {
        client.poll_within(hold.since + fall_behind - now);
    } else if is_holding && image.pass_over(PASS_LIMIT) > 0 {
        // A host that reads too slowly would at once hold the publisher back again. One that has stopped would not.
        return Err(if read > hold.read { fall_behind } else { Duration::ZERO });
    }
    Ok(Some(hold))
}

/// Passes over the frames that have come. Gives the time at which a frame last came.
fn pass_over(client: &Client, image: &Image, last_frame: Instant) -> Instant {
    let last_frame = if image.pass_over(PASS_LIMIT) > 0 { client.now() } else { last_frame };
    client.poll_soon(last_frame);
    last_frame
}

fn has_heard_it_left(outbox: &mut Outbox<Notice>, id: RegistrationId) -> bool {
    outbox.edit(|notices| !notices.iter().any(|notice| matches!(notice, Notice::Left(left) if *left == id)))
}
