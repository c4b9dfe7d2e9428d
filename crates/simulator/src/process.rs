//! A host's process: the library's real conductor and real handles, run by hand.

use crate::framework::{Actor, Millis};
use aconn_base::error::Error;
use aconn_core::runtime::{Conductor, Control, NewHandle, Phase, Registration};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub enum Turn<'a, H> {
    /// The host's thread does not run in this step.
    Idle,
    Created,
    Open(&'a mut H),
    Refused(Error),
    Closed,
}

pub struct Process<H> {
    handle: Option<H>,
    finish: Option<Box<dyn FnOnce() -> H>>,
    conductor: Conductor,
    controls: Vec<Arc<Control>>,
    due: Instant,
    /// As by SIGSTOP.
    pub paused_until: Millis,
    /// The host makes no calls, while its conductor runs.
    pub stalled_until: Millis,
}

impl<H> Process<H> {
    pub fn start(world: &Rc<Actor>, handle: NewHandle, finish: impl FnOnce(Registration) -> H + 'static) -> Self {
        Self::start_several(world, [handle], |[registration]| finish(registration))
    }

    pub fn start_several<const N: usize>(
        world: &Rc<Actor>,
        handles: [NewHandle; N],
        finish: impl FnOnce([Registration; N]) -> H + 'static,
    ) -> Self {
        let (due, controls) = (world.instant(), handles.each_ref().map(|handle| handle.control.clone()));
        let mut conductor = Conductor::new(world.clone(), due);
        handles.into_iter().for_each(|handle| conductor.add(handle, due));
        Self {
            handle: None,
            controls: controls.to_vec(),
            finish: Some(Box::new(move || finish(controls.map(Registration::without_thread)))),
            conductor,
            due,
            paused_until: 0,
            stalled_until: 0,
        }
    }

    pub fn step(&mut self, world: &Actor) -> Turn<'_, H> {
        if world.now() < self.paused_until {
            return Turn::Idle;
        }
        if world.instant() >= self.due {
            self.conductor.note_request(world.instant());
            self.due = self.conductor.poll(world.instant());
        }
        let unopened = self.controls.iter().map(|control| control.phase()).find(|phase| !matches!(phase, Phase::Open));
        match (unopened.unwrap_or(Phase::Open), &mut self.handle) {
            (Phase::Refused(error), _) => Turn::Refused(error),
            (Phase::Closed, _) => Turn::Closed,
            (Phase::Open, handle @ None) => {
                *handle = self.finish.take().map(|finish| finish());
                Turn::Created
            }
            (Phase::Open, Some(handle)) if world.now() >= self.stalled_until => Turn::Open(handle),
            _ => Turn::Idle,
        }
    }

    /// None until it has been created, and once it has been taken.
    pub fn handle(&mut self) -> Option<&mut H> {
        self.handle.as_mut()
    }

    /// Gives the handle up for its own `close`. The conductor is asked first, since that would give it a real deadline.
    pub fn take_to_close(&mut self, actor: &Actor) -> H {
        self.close(actor);
        self.handle.take().expect("it is open")
    }

    /// Does nothing to a handle that is still being created.
    pub fn close(&self, world: &Actor) {
        self.controls.iter().for_each(|control| control.request_close(world.instant() + Duration::from_secs(5)));
    }
}

/// A process, or the time at which it is started again.
pub enum Life<H> {
    Down(Millis),
    Up(Box<Process<H>>),
}

impl<H> Life<H> {
    pub fn process(&mut self) -> Option<&mut Process<H>> {
        if let Self::Up(process) = self { Some(process) } else { None }
    }
}
