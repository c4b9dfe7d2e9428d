//! A sink's work on the conductor: gives its host a publication, and another whenever that is lost.

use super::ledger::{Confirmer, Ledger};
use super::outage::Outage;
use super::producer::{Producer, ProducerFault, Takeover};
use super::recorder::Recorder;
use super::recorders::Recorders;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, StreamUse, Vitals};
use aconn_base::config::{Channel, Connection, SinkConfig};
use aconn_base::deadline::Every;
use aconn_base::error::{Error, Status};
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::archive::{CreateDeadline, ValueMark};
use aconn_protocol::{ArchiveFault, Client, Fault, Outcome, Publication};
use aconn_shm::PublicationLog;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A subscriber's last position can be read for a second after it leaves. Finding it takes a scan of all counters.
const CONFIRM_PERIOD: Duration = Duration::from_millis(200);
/// The first offer should not be refused for want of the Archive's subscriber, which is known to be there.
const SUBSCRIBER_PATIENCE: Duration = Duration::from_secs(1);
/// A recording that stopped before its stream ended would look to a reader like a failure.
const END_OF_STREAM_PATIENCE: Duration = Duration::from_millis(1500);

enum State {
    /// A recording sink first needs its Archive, to know what channel it can record.
    Unpublished,
    /// A producer reads its last value, before it publishes on this channel.
    Marking(Channel),
    Publishing(Publication),
    AwaitingRecording(Publication, Arc<PublicationLog>),
    /// A producer stops its earlier recordings.
    TakingOver(Publication, Arc<PublicationLog>),
    AwaitingSubscriber(Publication, Arc<PublicationLog>, Instant),
    Open(Publication, Arc<Ledger>),
    /// The publication is full, and has until that instant to be delivered.
    Draining(Publication, Arc<Ledger>, Instant),
    /// A producer's recording has stopped. The sink fails with this fault, unless a newer life stopped it.
    Stopped(Fault),
    /// The publication was removed at that instant, and its recording is still to be stopped.
    Closing(Arc<Ledger>, Instant),
}

pub(super) struct SinkRole {
    config: SinkConfig,
    connection: Connection,
    report: Arc<Report<SinkMeters>>,
    outbox: Outbox<Arc<Ledger>>,
    outage: Arc<Outage>,
    state: State,
    recorders: Option<Recorders>,
    producer: Option<Producer>,
    /// The current one, if any, and those that the host has not yet let go of.
    ledgers: Vec<Arc<Ledger>>,
    confirm: Option<Every>,
    /// Until a recording sink has been created.
    deadline: Option<CreateDeadline>,
}

impl SinkRole {
    pub fn new(
        config: SinkConfig,
        report: Arc<Report<SinkMeters>>,
        outbox: Outbox<Arc<Ledger>>,
        outage: Arc<Outage>,
    ) -> Self {
        let (connection, state) = (config.connection(), State::Unpublished);
        let producer = config.producer_id.as_deref().map(|id| Producer::new(id, connection.clone()));
        Self {
            deadline: config.record.then(|| CreateDeadline::new(&connection)),
            config,
            connection,
            report,
            outbox,
            outage,
            state,
            recorders: None,
            producer,
            ledgers: Vec::new(),
            confirm: None,
        }
    }

    fn next_state(&mut self, state: State, client: &Client) -> Outcome<State> {
        let now = client.now();
        Ok(match state {
            State::Unpublished => match self.poll_channel(client)? {
                None => State::Unpublished,
                Some(channel) if self.producer.is_some() => self.next_state(State::Marking(channel), client)?,
                Some(channel) => self.next_state(self.publish(client, &channel), client)?,
            },
            State::Marking(channel) => {
                let (producer, recorder) = self.producing();
                let Some(mark) = producer.poll_mark(client, recorder.archive())? else {
                    return Ok(State::Marking(channel));
                };
                recorder.set_mark(mark)?;
                self.next_state(self.publish(client, &channel), client)?
            }
            State::Publishing(mut publication) => match publication.poll()? {
                None => {
                    self.recorders.iter_mut().try_for_each(|all| all.poll_surveys(client))?;
                    State::Publishing(publication)
                }
                Some(log) if self.config.record => {
                    self.next_state(State::AwaitingRecording(publication, log), client)?
                }
                Some(log) => self.open(publication, log),
            },
            State::AwaitingRecording(publication, log) => {
                match self.recorders.as_mut().map_or(Ok(true), |all| all.poll_started(client, &log))? {
                    true if self.producer.is_some() => self.next_state(State::TakingOver(publication, log), client)?,
                    true => self.next_state(State::AwaitingSubscriber(publication, log, now), client)?,
                    false => State::AwaitingRecording(publication, log),
                }
            }
            State::TakingOver(publication, log) => {
                let (producer, recorder) = self.producing();
                match producer.poll_takeover(client, recorder.archive())? {
                    None => State::TakingOver(publication, log),
                    Some(Takeover::Complete) => {
                        let recorded = producer.last_value();
                        self.settle_earlier_publications(recorded)?;
                        self.next_state(State::AwaitingSubscriber(publication, log, now), client)?
                    }
                    Some(Takeover::Stale) => {
                        self.recorders = None;
                        client.poll_soon(now);
                        State::Unpublished
                    }
                }
            }
            State::AwaitingSubscriber(publication, log, since) => {
                if log.is_connected() || now > since + SUBSCRIBER_PATIENCE {
                    return Ok(self.open(publication, log));
                }
                client.poll_soon(since);
                State::AwaitingSubscriber(publication, log, since)
            }
            State::Open(mut publication, ledger) => {
                if let Err(fault) = self.watch(&mut publication, &ledger, client) {
                    return self.look_for_newer_life(fault, &ledger, client);
                }
                if !ledger.is_full() {
                    return Ok(State::Open(publication, ledger));
                }
                // The same starting position would soon be at the maximum again.
                self.connection.channel = self.connection.channel.without(&["init-term-id", "term-id", "term-offset"]);
                State::Draining(publication, ledger, now + self.config.close_timeout_millis.millis())
            }
            State::Draining(mut publication, ledger, deadline) => {
                if let Err(fault) = self.watch(&mut publication, &ledger, client) {
                    return self.look_for_newer_life(fault, &ledger, client);
                }
                if ledger.account.is_settled() || now >= deadline {
                    return Err(Fault::MaxPosition);
                }
                State::Draining(publication, ledger, deadline)
            }
            State::Stopped(fault) => {
                let (producer, recorder) = self.producing();
                if producer.poll_unfenced(client, recorder.archive())? {
                    return Err(fault);
                }
                State::Stopped(fault)
            }
            closing @ State::Closing(..) => closing,
        })
    }

    fn poll_channel(&mut self, client: &Client) -> Outcome<Option<Channel>> {
        if !self.config.record {
            return Ok(Some(self.connection.channel.clone()));
        }
        let (needed, values) = (self.config.min_archives.size(), ValueMark::of_sink(&self.config));
        let connect = || Recorders::new(&self.connection, needed, values, self.report.clone(), client.now());
        self.recorders.get_or_insert_with(connect).poll_channel(client)
    }

    fn publish(&self, client: &Client, channel: &Channel) -> State {
        let Connection { stream_id, destinations, .. } = &self.connection;
        State::Publishing(Publication::add(
            client,
            channel,
            *stream_id,
            self.config.exclusive_publication,
            destinations,
        ))
    }

    fn producing(&mut self) -> (&mut Producer, &mut Recorder) {
        let recorder = self.recorders.as_mut().and_then(Recorders::first);
        self.producer.as_mut().zip(recorder).expect("only a producer with an Archive is in this state")
    }

    /// A sink that will not reconnect must learn that it is fenced too, so this does not wait for the rebuild.
    fn look_for_newer_life(&mut self, fault: Fault, ledger: &Ledger, client: &Client) -> Outcome<State> {
        if self.producer.is_none() || !matches!(fault, Fault::Archive(ArchiveFault::RecordingStopped { .. })) {
            return Err(fault);
        }
        self.outage.set_status(Status::NotRecording);
        ledger.retire();
        self.next_state(State::Stopped(fault), client)
    }

    /// A producer's last `recorded` value shows whether its earlier publications were recorded to their ends. The host
    /// checks that too, at its next call, but a thread that awaits a receipt cannot wait for one.
    fn settle_earlier_publications(&self, recorded: Option<i64>) -> Outcome {
        for account in self.ledgers.iter().map(|ledger| &ledger.account) {
            match account.unsettled_value() {
                Some((position, value)) if recorded == Some(value) => account.confirm(position),
                Some((_, accepted)) if recorded < Some(accepted) => {
                    return Err(ProducerFault::Unrecorded { accepted, recorded }.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether what a retired publication left unconfirmed is lost. A producer's next one shows if it was recorded.
    fn writes_off(&self) -> bool {
        self.producer.is_none() || self.outage.failure().is_some()
    }

    fn open(&mut self, publication: Publication, log: Arc<PublicationLog>) -> State {
        let confirmer = if self.config.record { Confirmer::Archive } else { Confirmer::Driver };
        let ledger = Arc::new(Ledger::new(log, confirmer, self.producer.as_ref().and_then(Producer::last_value)));
        // On later connections this waits for `restored`, so that the metrics count a reconnect before it is used.
        if self.ledgers.is_empty() {
            self.outbox.send(ledger.clone());
        }
        self.ledgers.push(ledger.clone());
        State::Open(publication, ledger)
    }

    fn watch(&mut self, publication: &mut Publication, ledger: &Ledger, client: &Client) -> Outcome {
        publication.poll()?;
        if let Some(reason) = publication.take_rejection() {
            let error = Status::DriverRefused.because(format!("a subscriber rejected this session: {reason}"));
            self.report.warn(Topic::Driver, &error);
            self.report.fail(error);
        }
        let is_outstanding = !ledger.account.is_settled();
        let Some(recorders) = &mut self.recorders else {
            let period = self.confirm.get_or_insert_with(|| Every::new(CONFIRM_PERIOD, client.now()));
            if is_outstanding && period.is_due(client.now()) {
                ledger.confirm_delivered();
            }
            return Ok(());
        };
        recorders.poll_positions(client, ledger, ledger.account.is_awaited())?;
        // A dead Archive's subscriber lasts until its driver times it out, and takes messages all the while.
        if let Some(shortfall) = recorders.shortfall() {
            self.outage.set_status(Status::NotRecording);
            if ledger.pause() {
                let error = Status::ArchiveFailed.because(shortfall);
                self.report.warn(Topic::Replay, format_args!("{error}. Offers are refused meanwhile"));
                self.report.fail(error);
            }
        } else if ledger.resume() {
            self.outage.set_status(Status::Reconnecting);
        }
        Ok(())
    }
}

impl Role for SinkRole {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        // The host has found that a new publication does not continue its sequence.
        if let Some(failure @ Error { status: Status::SequenceLost | Status::Fenced, .. }) = self.outage.failure() {
            return Err(failure.clone().into());
        }
        // After a fault the publication goes, and the next poll starts afresh.
        let state = std::mem::replace(&mut self.state, State::Unpublished);
        self.state = self.next_state(state, client)?;
        let is_open = matches!(self.state, State::Open(..) | State::Draining(..));
        self.deadline.take_if(|_| is_open);
        if let Some(deadline) = self.deadline.take_if(|deadline| deadline.has_passed(client.now())) {
            let doing = if self.producer.is_some() { "taking over its producerId" } else { "starting its recording" };
            return Err(deadline.fault(doing));
        }
        Ok(if is_open { Readiness::Connected } else { Readiness::Connecting })
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        self.outage.set_status(if let Fault::Archive(_) = fault { Status::NotRecording } else { Status::Reconnecting });
        if let Some(failure) = failure {
            let is_unconfirmed = self.ledgers.iter().any(|ledger| !ledger.account.is_settled());
            let is_lost = self.producer.is_some() && is_unconfirmed && !matches!(fault, Fault::Handle(_));
            self.outage.fail(if is_lost {
                ProducerFault::Unconfirmed(failure.clone()).into()
            } else {
                failure.clone()
            });
        }
        for ledger in &self.ledgers {
            ledger.retire();
            if self.writes_off() {
                ledger.write_off(&self.report);
            }
        }
        self.producer.iter_mut().for_each(Producer::lose_session);
        (self.state, self.recorders) = (State::Unpublished, None);
    }

    fn restored(&mut self) {
        if let State::Open(_, ledger) = &self.state {
            // A host that makes no calls would otherwise keep every log mapped.
            self.outbox.edit(|unused| unused.clear());
            self.outbox.send(ledger.clone());
            self.outage.set_status(Status::Reconnecting);
        }
    }

    fn sweep(&mut self, _now: Instant) {
        let writes_off = self.writes_off();
        self.ledgers.retain(|ledger| {
            let is_in_use = Arc::strong_count(ledger) > 1;
            // The host may have been in the middle of an offer when it was retired.
            if ledger.is_retired() && writes_off {
                ledger.write_off(&self.report);
            }
            is_in_use
        });
    }

    fn close(&mut self, client: &Client) -> bool {
        self.state = match std::mem::replace(&mut self.state, State::Unpublished) {
            State::Open(_, ledger) | State::Draining(_, ledger, _) => State::Closing(ledger, client.now()),
            closing @ State::Closing(..) => closing,
            _ => return true,
        };
        // Other sinks may still be writing to a shared publication.
        let (State::Closing(ledger, since), Some(recorders), true) =
            (&self.state, &mut self.recorders, self.config.exclusive_publication)
        else {
            return true;
        };
        client.poll_soon(*since);
        (ledger.log.has_ended() || client.now() > *since + END_OF_STREAM_PATIENCE) && recorders.poll_stopped()
    }

    fn stream_use(&self) -> StreamUse {
        StreamUse::Writes { has_subscriber: matches!(&self.state, State::Open(_, ledger) if ledger.log.is_connected()) }
    }

    fn hold_offers(&mut self, are_held: bool) {
        // A sink that records has its own Archive for a subscriber, and pauses for reasons of its own.
        let (State::Open(_, ledger), false) = (&self.state, self.config.record) else { return };
        if are_held {
            self.outage.set_status(Status::NotConnected);
            ledger.pause();
        } else {
            ledger.resume();
        }
    }

    fn vitals(&self) -> Vitals {
        let archive_count = if self.config.record { self.connection.each_archive().len() } else { 0 };
        let mut vitals = Vitals { archive_count, ..Vitals::default() };
        self.recorders.iter().for_each(|recorders| recorders.add_to(&mut vitals));
        vitals
    }
}
