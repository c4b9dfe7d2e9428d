//! A driver and its handles as Prometheus text. A handle's series go when it does, and no label names a session.

use super::families::{Families, label};
use super::faults::Faults;
use super::health::{Limits, Problem};
use super::sample::{Handle, Sample};
use super::sequencer::Sequencer;
use super::watchers::Watchers;
use aconn_base::os::free_bytes;
use aconn_shm::Cnc;
use std::fmt::Display;
use std::time::Duration;

const GAUGES: [&str; 3] = ["session_count", "lag_bytes", "state"];

impl Families {
    /// With no `cnc` the driver is down.
    pub fn of(cnc: Option<&Cnc>, limits: Limits) -> Self {
        let mut families = Self::default();
        families.add("driver_up", "1 while the media driver is running.", "", u8::from(cnc.is_some()));
        if let Some(cnc) = cnc {
            families.add_driver(cnc);
            Sample::take(cnc).handles.iter().for_each(|handle| families.add_handle(handle, limits.poll_age));
            Watchers::read(cnc).add_to(&mut families, limits);
            Sequencer::read(cnc).inspect(|member| member.add_to(&mut families));
        }
        families
    }

    fn add_driver(&mut self, cnc: &Cnc) {
        let (capacity, used) = (cnc.counter_capacity(), cnc.counters().filter(|it| it.is_allocated()).count());
        self.add("driver_counters", "The counters that the media driver has room for.", "", capacity);
        self.add("driver_free_counters", "Those that are not in use.", "", capacity - used);
        if let Some(bytes) = free_bytes(cnc.directory()) {
            self.add("driver_free_shared_memory_bytes", "The room on the file system of its directory.", "", bytes);
        }
        Faults::read(cnc).add_to(self);
    }

    fn add_handle(&mut self, Handle { kind, name, key, metrics, health, .. }: &Handle, max_poll_age: Duration) {
        let name = label("name", name);
        // The client id tells apart handles that have the same name.
        let labels = format!(r#"{name},stream_id="{}",pid="{}",client_id="{}""#, key.stream_id, key.pid, key.client_id);
        let mut add = |field: &str, help: &str, more: &str, value: Option<&dyn Display>| {
            value.inspect(|value| self.add(&format!("{kind}_{field}"), help, &format!("{labels}{more}"), value));
        };
        for (field, value) in metrics {
            let name = match (GAUGES.contains(field), field.strip_suffix("_count")) {
                (true, Some(stem)) => format!("{stem}s"),
                (true, None) => (*field).to_owned(),
                (false, stem) => format!("{}_total", stem.unwrap_or(field)),
            };
            add(&name, &format!("The {kind}'s {field}."), "", Some(value));
        }
        let problems = health.problems(kind, max_poll_age);
        for problem in Problem::all_of(kind) {
            let has_it = u8::from(problems.iter().any(|(found, _)| *found == problem));
            add("problem", "1 while it has this problem.", &format!(r#",reason="{}""#, problem.name()), Some(&has_it));
        }
        let mut gauge =
            |field, help, more: &str, value: Option<f64>| add(field, help, more, value.as_ref().map(|it| it as _));
        gauge("last_message_age_seconds", "The time since its last message.", "", health.age("last_message_time"));
        if *kind == "source" {
            let [lag, in_use] = ["lag_millis", "archive_in_use"].map(|name| health.get(name).map(|value| value as f64));
            gauge(
                "last_poll_age_seconds",
                "The time since its host last polled or waited.",
                "",
                health.age("last_poll_time"),
            );
            gauge(
                "lag_seconds",
                "How long its oldest unread byte has been waiting.",
                "",
                lag.map(|millis| millis / 1000.0),
            );
            gauge("archive_in_use", "The index of the Archive that it replays from.", "", in_use);
        }
        for (index, position) in &health.positions {
            let label = format!(r#",archive="{index}""#);
            gauge(
                "archive_up",
                "1 while this Archive answers a source, or records a sink.",
                &label,
                Some(position.is_some().into()),
            );
            gauge("archive_position_bytes", "How far this Archive has recorded.", &label, position.map(|it| it as f64));
        }
    }
}
