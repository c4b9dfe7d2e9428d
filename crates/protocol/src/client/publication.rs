//! A publication, from the request for it until it is dropped.

use super::Client;
use super::barrier::Barrier;
use super::prefault::Prefault;
use super::protocol::{Command, Response};
use super::request::{Destinations, Request};
use crate::{Outcome, Refusal};
use aconn_base::config::Channel;
use aconn_base::ids::{CounterId, Position, RegistrationId, SessionId, StreamId};
use aconn_shm::{Folder, PublicationLog};
use std::sync::Arc;

enum State {
    Adding,
    /// The driver has answered, and is linking the subscribers, which can still fail.
    Linking(Arc<PublicationLog>, Barrier, Prefault),
    Ready(Arc<PublicationLog>),
}

pub struct Publication {
    request: Request,
    destinations: Destinations,
    stream_id: StreamId,
    is_exclusive: bool,
    is_sparse: bool,
    state: State,
    rejection: Option<String>,
}

impl Publication {
    pub fn add(
        client: &Client,
        channel: &Channel,
        stream_id: StreamId,
        is_exclusive: bool,
        destinations: &[Channel],
    ) -> Self {
        let command = Command::AddPublication { channel: channel.to_string(), stream_id, is_exclusive };
        Self {
            request: Request::send(client, command, format!("cannot publish to {channel} stream {stream_id}")),
            destinations: Destinations::new(destinations),
            stream_id,
            is_exclusive,
            is_sparse: channel.get("sparse") == Some("true"),
            state: State::Adding,
            rejection: None,
        }
    }

    /// The publication's log, once it can be written to.
    pub fn poll(&mut self) -> Outcome<Option<Arc<PublicationLog>>> {
        if let State::Adding = self.state {
            let Some(Response::PublicationReady { log_id, session_id, limit_id }) = self.request.poll()? else {
                return Ok(None);
            };
            let publication_id = self.request.id();
            let add = |channel| Command::AddDestination { publication_id, channel };
            if !self.destinations.poll(&self.request.client, add)? {
                return Ok(None);
            }
            self.state = self.map(log_id, session_id, limit_id)?;
        }
        while let Some(response) = self.request.next_response() {
            match response {
                Response::Error(words) => return Err(self.request.refusal(&words).into()),
                Response::PublicationError(reason) => self.rejection = Some(reason),
                _ => {}
            }
        }
        if let State::Linking(log, barrier, prefault) = &mut self.state {
            let client = &self.request.client;
            match (client.driver().has_passed(barrier), prefault.poll(client, &log.log)?) {
                (true, true) => self.state = State::Ready(log.clone()),
                (true, false) => {}
                (false, _) => self.request.keep_waiting()?,
            }
        }
        Ok(if let State::Ready(log) = &self.state { Some(log.clone()) } else { None })
    }

    fn map(&self, log_id: RegistrationId, session_id: SessionId, limit_id: CounterId) -> Outcome<State> {
        let client = &self.request.client;
        let log = client.driver().environment().open_log(Folder::Publications, log_id);
        let log = log.map_err(|error| Refusal::new("cannot map the publication's log", &error.to_string()))?;
        let prefault = Prefault::new(&log, Position::ZERO, if self.is_sparse { 0 } else { i64::MAX }, true);
        let limit = client.counter(limit_id)?;
        let log = PublicationLog::new(log, limit, log_id, session_id, self.stream_id, self.is_exclusive);
        Ok(State::Linking(Arc::new(log), Barrier::default(), prefault))
    }

    /// The reason that a receiver gave for rejecting this publication, once.
    pub fn take_rejection(&mut self) -> Option<String> {
        self.rejection.take()
    }
}
