//! Passes on what a driver tells no client: the errors in its log, and the packets that it found lost.

use super::slot::Slot;
use aconn_base::config::{Channel, Connection};
use aconn_base::deadline::Every;
use aconn_base::error::Status;
use aconn_base::ids::StreamId;
use aconn_base::report::{Report, Topic, clip};
use aconn_protocol::readable;
use aconn_shm::{Cnc, error_log, loss_report, system_counter};
use std::time::{Duration, Instant};

/// The shortest time between readings of the error log and the loss report. Each takes time, and a driver can repeat an
/// error many times a second.
const MIN_PERIOD: Duration = Duration::from_millis(500);
const MAX_TEXT_BYTES: usize = 1024;

pub(super) struct DriverReports {
    period: Every,
    /// Warns of the errors that concern none of this process's handles.
    report: Report<()>,
    /// The driver's counts of errors and of gaps, when its error log and its loss report were last read.
    errors: i64,
    gaps: i64,
    /// How often each entry of the two had occurred by then. Entries are only ever added.
    error_counts: Vec<i32>,
    loss_counts: Vec<i64>,
}

fn gaps(cnc: &Cnc) -> i64 {
    cnc.system_counter(system_counter::NAKS_SENT) + cnc.system_counter(system_counter::GAP_FILLS)
}

impl DriverReports {
    /// What the driver has reported before now is passed over.
    pub fn new(cnc: &Cnc, now: Instant) -> Self {
        let (errors, gaps) = (cnc.system_counter(system_counter::ERRORS), gaps(cnc));
        let losses = if gaps > 0 { loss_report::read(cnc.directory()) } else { Vec::new() };
        Self {
            period: Every::new(MIN_PERIOD, now),
            report: Report::new(format!("the media driver in {}", cnc.directory().display())),
            errors,
            gaps,
            error_counts: error_log::read(cnc).iter().map(|error| error.count).collect(),
            loss_counts: losses.iter().map(|loss| loss.observations).collect(),
        }
    }

    pub fn pass_on(&mut self, cnc: &Cnc, slots: &[Slot], now: Instant) {
        let (errors, gaps) = (cnc.system_counter(system_counter::ERRORS), gaps(cnc));
        if (errors, gaps) == (self.errors, self.gaps) || !self.period.is_due(now) {
            return;
        }
        if std::mem::replace(&mut self.errors, errors) != errors {
            self.pass_on_errors(cnc, slots);
        }
        if std::mem::replace(&mut self.gaps, gaps) != gaps {
            self.pass_on_losses(cnc, slots);
        }
    }

    fn pass_on_errors(&mut self, cnc: &Cnc, slots: &[Slot]) {
        let errors = error_log::read(cnc);
        self.error_counts.resize(errors.len(), 0);
        for (error, count) in errors.iter().zip(&mut self.error_counts) {
            if std::mem::replace(count, error.count) == error.count {
                continue;
            }
            let text = readable(&error.text);
            let text = clip(&text, MAX_TEXT_BYTES);
            let mut owners = slots.iter().filter(|slot| is_about(text, &slot.connection)).peekable();
            if owners.peek().is_none() {
                self.report.warn(Topic::Driver, text);
            }
            owners.for_each(|slot| tell(slot, format!("the media driver reported an error: {text}")));
        }
    }

    fn pass_on_losses(&mut self, cnc: &Cnc, slots: &[Slot]) {
        let losses = loss_report::read(cnc.directory());
        self.loss_counts.resize(losses.len(), 0);
        for (loss, count) in losses.iter().zip(&mut self.loss_counts) {
            let is_new = std::mem::replace(count, loss.observations) != loss.observations;
            let (true, Ok(channel)) = (is_new, loss.channel.parse::<Channel>()) else { continue };
            let loss_report::Loss { session_id, source, observations, bytes, .. } = loss;
            let is_owner = |slot: &&Slot| {
                let Connection { channel: own, stream_id, .. } = &slot.connection;
                slot.report.meters.kind() == "source" && *stream_id == loss.stream_id && own.same_route(&channel)
            };
            for slot in slots.iter().filter(is_owner) {
                let lost =
                    format!("{bytes} bytes of session {session_id} from {source}, in {observations} gaps so far");
                tell(slot, format!("the media driver reported packet loss: {lost}. What is not sent again is a GAP"));
            }
        }
    }
}

fn tell(slot: &Slot, text: String) {
    slot.report.warn(Topic::Driver, &text);
    slot.report.fail(Status::DriverRefused.because(text));
}

/// A driver's errors are text. One is a handle's if it names that handle's address, and no other stream.
fn is_about(text: &str, connection: &Connection) -> bool {
    let words = || text.split(|letter: char| !letter.is_ascii_alphanumeric() && !".:[]-_%".contains(letter));
    let mut addresses =
        connection.routes().flat_map(|channel| [channel.get("endpoint"), channel.get("control")]).flatten();
    let is_stream_key = |word: &&str| matches!(*word, "streamId" | "stream-id" | "stream_id");
    let stream_id = words().skip_while(|word| !is_stream_key(word)).nth(1).and_then(|id| id.parse::<StreamId>().ok());
    let names_address = addresses.any(|address| words().any(|word| word.trim_end_matches([':', '.']) == address));
    match stream_id {
        Some(id) => id == connection.stream_id && (names_address || !text.contains("aeron:udp")),
        None => names_address || has_window_of(text, connection),
    }
}

/// Whether `text` may be about a sender that this connection's `rcv-wnd` has shut out. The Java driver says only that
/// the sender's MTU exceeds a window, and no default window is so small.
fn has_window_of(text: &str, connection: &Connection) -> bool {
    text.contains("> initialWindowLength=") && connection.routes().any(|channel| channel.get("rcv-wnd").is_some())
}
