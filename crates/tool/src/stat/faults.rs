//! The driver's distinct errors and its loss report: as tables, as JSON and as Prometheus text.

use super::families::Families;
use crate::console;
use aconn_base::ids::StreamId;
use aconn_shm::Cnc;
use aconn_shm::error_log::{self, DriverError};
use aconn_shm::loss_report::{self, Loss};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

pub struct Faults {
    errors: Vec<DriverError>,
    losses: Vec<Loss>,
}

impl Faults {
    pub fn read(cnc: &Cnc) -> Self {
        Self { errors: error_log::read(cnc), losses: loss_report::read(cnc.directory()) }
    }

    /// A line that counts the errors and losses. None if there are none.
    pub fn summary(&self) -> Option<String> {
        let (errors, losses) = (self.errors.len(), self.losses.len());
        let counts = format!("distinct errors: {errors}, sessions with loss: {losses}");
        (errors + losses > 0).then(|| format!("the driver reports {counts}. See them with `aconn stat --errors`"))
    }

    pub fn tables(&self) -> String {
        let error_row = |error: &DriverError| {
            let last = SystemTime::UNIX_EPOCH + Duration::from_millis(error.last_seen.0.max(0) as u64);
            // A Java driver's stack frames are left to the JSON.
            let lines = error.text.lines().filter(|line| !line.starts_with('\t') && !line.trim().is_empty());
            let text = lines.map(str::trim).collect::<Vec<_>>().join("; ");
            [error.count.to_string(), last.elapsed().unwrap_or_default().as_secs().to_string(), text]
        };
        let loss_row = |loss: &Loss| {
            let [stream, session, observations, bytes] =
                [loss.stream_id.0.into(), loss.session_id.0.into(), loss.observations, loss.bytes]
                    .map(|it| it.to_string());
            [stream, session, observations, bytes, loss.source.clone(), loss.channel.clone()]
        };
        let errors = console::table(["COUNT", "SECONDS_AGO", "ERROR"], self.errors.iter().map(error_row));
        let headings = ["STREAM", "SESSION", "OBSERVATIONS", "BYTES", "SENDER", "CHANNEL"];
        errors + "\n" + &console::table(headings, self.losses.iter().map(loss_row))
    }

    /// One line, so that a refreshing run gives JSON Lines.
    pub fn json(&self) -> String {
        let error = |it: &DriverError| json!({"count": it.count, "lastMillis": it.last_seen, "text": it.text});
        let loss = |it: &Loss| {
            json!({
                "streamId": it.stream_id, "sessionId": it.session_id, "channel": it.channel, "source": it.source,
                "observations": it.observations, "bytes": it.bytes,
            })
        };
        let errors: Value = self.errors.iter().map(error).collect();
        format!("{}\n", json!({"errors": errors, "losses": self.losses.iter().map(loss).collect::<Value>()}))
    }

    /// Totals only: a text or a session id as a label would make a new series without end.
    pub fn add_to(&self, families: &mut Families) {
        let errors: i64 = self.errors.iter().map(|error| i64::from(error.count)).sum();
        families.add("driver_errors_total", "Errors in the media driver's error log.", "", errors);
        let mut streams = BTreeMap::<StreamId, i128>::new();
        // Each replay has a stream id of its own, below -1.
        self.losses
            .iter()
            .for_each(|loss| *streams.entry(loss.stream_id.max(StreamId(-1))).or_default() += i128::from(loss.bytes));
        for (stream_id, bytes) in streams {
            let help = "UDP bytes found missing, whether or not sent again.";
            families.add("driver_loss_bytes_total", help, &format!("stream_id=\"{stream_id}\""), bytes);
        }
    }
}
