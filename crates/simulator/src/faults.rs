//! What goes wrong, and what operators do.

use super::archive::{Context, SEGMENT_LENGTH};
use super::consumer::Consumer;
use super::driver::{Driver, Origin, Shortage};
use super::history::History;
use super::process::Life;
use super::publisher::Publisher;
use super::stream::{ArchiveLife, Keeper, Stream};
use super::{DriverLife, System};
use crate::framework::Actor;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillDriver,
    PauseDriver,
    RunShort(Shortage),
    KillArchive,
    PauseArchive,
    Partition,
    LateAnswers,
    LostAnswer,
    NoReplays,
    Publisher(Mishap),
    Consumer(Mishap),
    Operator(Action),
}

/// What befalls a host's process.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill,
    Restart,
    Pause,
    Stall,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    StopRecording,
    StopReplays,
    PurgeSegments,
    Truncate,
    Purge,
    Extend,
}

impl Fault {
    /// What it takes to rewrite a recording. By chance they seldom come in this order.
    pub const REWRITING: [Self; 3] =
        [Self::Publisher(Mishap::Restart), Self::Operator(Action::Truncate), Self::Operator(Action::Extend)];

    pub fn changes_recordings(self) -> bool {
        matches!(self, Self::Operator(Action::PurgeSegments | Action::Truncate | Action::Purge | Action::Extend))
    }

    pub fn all() -> Vec<Self> {
        use {Action::*, Mishap::*};
        let mut all = vec![
            Self::KillDriver,
            Self::PauseDriver,
            Self::RunShort(Shortage::Counters),
            Self::RunShort(Shortage::Space),
        ];
        all.extend([
            Self::KillArchive,
            Self::PauseArchive,
            Self::Partition,
            Self::LateAnswers,
            Self::LostAnswer,
            Self::NoReplays,
        ]);
        all.extend([Kill, Restart, Pause, Stall].into_iter().flat_map(|it| [Self::Publisher(it), Self::Consumer(it)]));
        all.extend([StopRecording, StopReplays, PurgeSegments, Truncate, Purge, Extend].map(Self::Operator));
        all
    }
}

impl System {
    /// None if it cannot happen as things stand.
    pub fn inflict(&mut self, fault: Fault) -> Option<()> {
        let (world, DriverLife::Up(driver)) = (&*self.world, &mut self.driver) else { return None };
        let (until, stream) = (world.later(), world.choose(&mut self.streams)?);
        let index = world.pick(0..stream.archives.len() as i64) as usize;
        let mut victim = format!("stream {}, Archive {index}", stream.id);
        match (fault, &mut stream.archives[index].life) {
            (Fault::KillDriver, _) => {
                self.driver = DriverLife::Down(until);
                for stream in &mut self.streams {
                    stream.archives.iter_mut().for_each(|keeper| keeper.life = ArchiveLife::Down(until));
                    stream.publishers.iter_mut().for_each(Publisher::lose_driver);
                }
            }
            (Fault::PauseDriver, _) => driver.paused_until = until,
            (Fault::RunShort(shortage), _) => driver.shortage = Some((shortage, until)),
            (Fault::Publisher(mishap), _) => match (world.choose(&mut stream.publishers), &mut self.relay) {
                (Some(publisher), _) => befall(world, driver, &mut publisher.life, mishap, until)?,
                (None, relay) => {
                    befall(world, driver, &mut relay.as_mut()?.source, mishap, until)?;
                    befall(world, driver, &mut relay.as_mut()?.sink, mishap, until)?;
                }
            },
            (Fault::Consumer(mishap), _) => {
                let consumer = world.choose(&mut stream.consumers)?;
                victim = consumer.audit.name.clone();
                befall(world, driver, &mut consumer.life, mishap, until)?;
            }
            (_, ArchiveLife::Down(_)) => return None,
            (Fault::KillArchive, archive) => *archive = ArchiveLife::Down(until),
            (Fault::PauseArchive, ArchiveLife::Up(run)) => run.paused_until = until,
            (Fault::NoReplays, ArchiveLife::Up(run)) => run.no_replays_until = until,
            (Fault::Partition | Fault::LateAnswers | Fault::LostAnswer, ArchiveLife::Up(run)) => {
                let session = world.choose(run.sessions.values_mut())?;
                victim += &format!(", the session of {:?}", session.name);
                match fault {
                    Fault::Partition => session.cut_off_until = until,
                    Fault::LateAnswers => session.lateness = (world.pick(0..300), until),
                    _ => session.loses_answer = true,
                }
            }
            (Fault::Operator(action), _) => victim += &operate(world, driver, stream, index, action)?,
        }
        world.tell(format_args!("FAULT {fault:?} for {} ms: {victim}", until - world.now()));
        self.calm_at = self.calm_at.max(until);
        Some(())
    }
}

fn befall<H>(world: &Actor, driver: &mut Driver, life: &mut Life<H>, mishap: Mishap, until: i64) -> Option<()> {
    let process = life.process()?;
    match mishap {
        Mishap::Kill => driver.kill(std::mem::replace(life, Life::Down(until))),
        Mishap::Restart => process.close(world),
        Mishap::Pause => process.paused_until = until,
        Mishap::Stall => process.stalled_until = until,
    }
    Some(())
}

/// Says what was done.
fn operate(world: &Actor, driver: &mut Driver, stream: &mut Stream, index: usize, action: Action) -> Option<String> {
    let (before, [Keeper { life: ArchiveLife::Up(run), catalogue }, after @ ..]) = stream.archives.split_at_mut(index)
    else {
        return None;
    };
    if world.now() < run.paused_until || driver.is_paused() {
        return None;
    }
    let is_any_active = catalogue.recordings.values().any(|stored| stored.recording.is_active());
    let stored = match action {
        Action::Extend => catalogue
            .recordings
            .get(&catalogue.last_id())
            .filter(|_| !is_any_active && stream.publishers.iter().all(Publisher::is_down))?,
        Action::Truncate if !is_any_active && world.one_in(2) => catalogue.recordings.get(&catalogue.last_id())?,
        Action::Truncate | Action::Purge => {
            world.choose(catalogue.recordings.values().filter(|it| !it.recording.is_active()))?
        }
        _ => world.choose(catalogue.recordings.values())?,
    };
    let (id, start, end) = (stored.recording.id, stored.recording.start_position, stored.end);
    let position = match action {
        Action::Truncate => *world.choose(stored.frames.keys())?,
        Action::PurgeSegments => {
            world.choose((start / SEGMENT_LENGTH + 1..=end / SEGMENT_LENGTH).map(|it| it * SEGMENT_LENGTH))?
        }
        _ => end,
    };
    let origin = Origin { initial_term_id: stored.recording.initial_term_id, position };
    let (mut history, mut unkept) = (&mut stream.history, History::default());
    // Retention with several Archives removes what another holds, so nothing is lost.
    if history.pieces.is_some() && matches!(action, Action::PurgeSegments | Action::Purge) {
        let is_held =
            |at: &i64| before.iter().chain(&*after).any(|it| it.catalogue.holds(stored.recording.session_id, *at));
        let is_safe = !stored.frames.is_empty() && stored.frames.range(..position).map(|(at, _)| at).all(is_held);
        history = (is_safe && stream.consumers.iter().all(Consumer::has_checkpoint)).then_some(&mut unkept)?;
    }
    let mut cx = Context { world, driver, catalogue, history };
    if !matches!(action, Action::StopRecording | Action::Extend) {
        run.stop_replays(&mut cx, id, if action == Action::PurgeSegments { position } else { i64::MAX });
    }
    match action {
        Action::StopRecording => run.stop_recordings(&mut cx),
        Action::StopReplays => {}
        Action::PurgeSegments => cx.catalogue.purge_segments(id, position, cx.history),
        Action::Truncate => cx.catalogue.truncate(id, position, world.now(), cx.history),
        Action::Purge => cx.catalogue.purge(id, world.now(), cx.history),
        Action::Extend => {
            let publication_id = stream.publishers[0].begin_extension(world, cx.driver, stream.id, origin);
            run.extend(&mut cx, id, publication_id);
            stream.consumers.iter_mut().for_each(|consumer| consumer.audit.excuse_overwritten(cx.history, id));
        }
    }
    stream.consumers.iter_mut().for_each(|consumer| consumer.audit.excuse_unseen(cx.history));
    Some(format!(", recording {id} of {start} to {end}, at {position}"))
}
