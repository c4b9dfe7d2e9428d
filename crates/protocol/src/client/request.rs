//! One command, and the responses to it.

use super::Client;
use super::driver::Inbox;
use super::protocol::{Command, Response};
use crate::{DriverLoss, Fault, Outcome, Refusal, RefusalKind};
use aconn_base::config::Channel;
use aconn_base::ids::RegistrationId;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

const MIN_TIMEOUT: Duration = Duration::from_millis(1500);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// A busy port is tried this long. The Java driver closes one late, and a child of the host holds an embedded
/// driver's from its fork to its exec.
const PORT_PATIENCE: Duration = Duration::from_millis(250);

enum State {
    Sent,
    RetryAt(Instant),
    Granted(Response),
    Refused(Refusal),
}

/// Dropping a request removes the publication or subscription that it added.
pub(super) struct Request {
    pub client: Client,
    command: Command,
    /// Such as "cannot subscribe to aeron:ipc stream 5".
    doing: String,
    inbox: Rc<Inbox>,
    start: Instant,
    state: State,
}

fn send(client: &Client, command: &Command) -> Rc<Inbox> {
    let inbox = client.driver().open_inbox(client.schedule());
    client.driver().send(command, client.id(), inbox.id);
    client.poll_soon(client.now());
    inbox
}

impl Request {
    pub fn send(client: &Client, command: Command, doing: String) -> Self {
        let inbox = send(client, &command);
        Self { client: client.clone(), command, doing, inbox, start: client.now(), state: State::Sent }
    }

    /// The registration id of what it adds. It can change until the request is granted.
    pub fn id(&self) -> RegistrationId {
        self.inbox.id.into()
    }

    pub fn refusal(&self, words: &str) -> Refusal {
        Refusal::new(&self.doing, words)
    }

    /// For a caller that has not yet got what it waits for. Fails once the driver has taken too long.
    pub fn keep_waiting(&self) -> Outcome {
        if self.client.now() > self.start + self.client.timeout().max(MIN_TIMEOUT) {
            return Err(self.client.driver().lost(DriverLoss::NoAnswer(self.doing.clone())));
        }
        self.client.poll_soon(self.start);
        Ok(())
    }

    /// The driver's answer, once it has come.
    pub fn poll(&mut self) -> Outcome<Option<Response>> {
        let now = self.client.now();
        match self.state {
            State::RetryAt(time) if now >= time => {
                (self.inbox, self.state) = (send(&self.client, &self.command), State::Sent);
            }
            State::Sent => match self.next_response() {
                Some(Response::Error(words)) => self.state = self.refused(self.refusal(&words)),
                Some(response) => self.state = State::Granted(response),
                None => {}
            },
            _ => {}
        }
        match &self.state {
            State::Granted(response) => Ok(Some(response.clone())),
            State::Refused(refusal) => Err(Fault::DriverRefused(refusal.clone())),
            State::Sent | State::RetryAt(_) => self.keep_waiting().map(|()| None),
        }
    }

    fn refused(&self, refusal: Refusal) -> State {
        let patience = match refusal.kind {
            RefusalKind::TryAgain => self.client.timeout() / 2,
            RefusalKind::PortInUse => PORT_PATIENCE,
            _ => return State::Refused(refusal),
        };
        let now = self.client.now();
        if now < self.start + patience {
            State::RetryAt(now + RETRY_PAUSE.max(now - self.start))
        } else {
            State::Refused(refusal)
        }
    }

    /// Once it is granted, what else the driver has said about it.
    pub fn next_response(&self) -> Option<Response> {
        self.inbox.responses.borrow_mut().pop_front()
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let (State::Sent | State::Granted(_), Some(removal)) = (&self.state, self.command.removal(self.id())) {
            self.client.driver().send(&removal, self.client.id(), self.client.cnc().next_correlation_id());
        }
    }
}

/// The destinations of a channel with `control-mode=manual`, which are added one by one.
pub(super) struct Destinations {
    waiting: VecDeque<Channel>,
    adding: Option<Request>,
}

impl Destinations {
    pub fn new(destinations: &[Channel]) -> Self {
        Self { waiting: destinations.iter().cloned().collect(), adding: None }
    }

    /// True once all are added. `command` makes the command for one URI.
    pub fn poll(&mut self, client: &Client, command: impl FnOnce(String) -> Command) -> Outcome<bool> {
        if let Some(adding) = &mut self.adding
            && adding.poll()?.is_none()
        {
            return Ok(false);
        }
        self.adding = self.waiting.pop_front().map(|destination| {
            Request::send(client, command(destination.to_string()), format!("cannot add the destination {destination}"))
        });
        Ok(self.adding.is_none())
    }
}
