//! The keys of a source that select and order messages by value.

use super::{Mode, Moment, Order, Publishers, SourceConfig, invalid};
use crate::error::Result;

/// Which values a source delivers, where it finds them, and what it has been promised of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Selection {
    pub from: Option<Moment>,
    pub until: Option<Moment>,
    /// `valueOffset`. With none, a message's value is the reserved value of its first frame.
    pub offset: Option<usize>,
    pub values_rise: bool,
    pub values_are_times: bool,
}

impl Selection {
    pub fn is_range(&self) -> bool {
        self.from.or(self.until).is_some()
    }

    #[inline(always)]
    pub fn contains(&self, value: i64) -> bool {
        self.from.is_none_or(|from| value >= from.value) && self.until.is_none_or(|until| value < until.value)
    }

    /// Each bound that is set, with the name of its key.
    pub fn bounds(&self) -> impl Iterator<Item = (&'static str, Moment)> {
        [("from", self.from), ("until", self.until)].into_iter().filter_map(|(key, bound)| Some((key, bound?)))
    }

    /// Whether a bound was given as a time, and not as a number.
    pub fn has_time_bound(&self) -> bool {
        self.bounds().any(|(_, bound)| bound.is_time)
    }

    /// Whether the host takes the values to be times.
    pub fn is_of_times(&self) -> bool {
        self.values_are_times || self.bounds().any(|(_, bound)| bound.may_be_time())
    }

    /// For values that are the times at which messages were sent: refuses a number that was not meant as nanoseconds.
    pub fn check_for_times(&self) -> Result<()> {
        self.refuse_for_times(|bound| bound.is_negative_number() || bound.is_in_coarser_units())
    }

    fn refuse_for_times(&self, is_wrong: impl Fn(Moment) -> bool) -> Result<()> {
        let Some((key, bound)) = self.bounds().find(|&(_, bound)| is_wrong(bound)) else { return Ok(()) };
        let mistake = match bound.value < 0 {
            true => "It does not count back from now",
            false => "That is in 1970, so it seems to be in seconds, milliseconds or microseconds",
        };
        Err(invalid(format_args!(
            "{key} is {bound}, and the values are times in nanoseconds since the epoch. {mistake}. Give a time such as \
             {} (a datetime in Python, an Instant in Java), or whole nanoseconds",
            Moment::EXAMPLE
        )))
    }
}

impl SourceConfig {
    pub fn selection(&self) -> Selection {
        Selection {
            from: self.from,
            until: self.until,
            offset: self.value_offset.map(|offset| offset.size()),
            values_rise: self.values_rise,
            values_are_times: self.values_are_times,
        }
    }

    /// `order: VALUE` implies `MANY`.
    pub fn publishers(&self) -> Publishers {
        if self.order == Order::Value { Publishers::Many } else { self.publishers }
    }

    /// How many messages before the end the source begins. A checkpoint overrides that.
    pub fn last_count(&self) -> Option<i64> {
        self.last.map(|count| count.0).filter(|_| self.checkpoint.is_none() && self.recording_id.is_none())
    }

    pub(super) fn validate_selection(&self) -> Result<()> {
        if self.until.is_some() && self.mode() != Mode::Archive {
            return Err(invalid("until ends a replay, so it needs mode ARCHIVE"));
        }
        if self.order == Order::Value && self.mode() != Mode::Archive {
            return Err(invalid(
                "order: VALUE needs mode ARCHIVE, since a live publisher could always send a lower value next",
            ));
        }
        if self.last.is_some() && self.recording_id.is_some() && self.start_position.is_none() {
            return Err(invalid("last and recordingId both say where to start: give only one"));
        }
        if self.values_are_times {
            self.selection().refuse_for_times(Moment::is_negative_number)?;
        }
        match (self.from, self.until) {
            (Some(from), Some(until)) if until.value < from.value => {
                Err(invalid(format_args!("until ({until}) is before from ({from})")))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_meant_is_refused_with_what_to_give() {
        for (keys, cause) in [
            (r#""mode": "ARCHIVE", "from": 1772460120.25"#, "whole nanoseconds"),
            (r#""mode": "ARCHIVE", "until": 1772460120.0"#, "whole nanoseconds"),
            (r#""mode": "ARCHIVE", "from": "1772460120.25""#, "whole nanoseconds"),
            (r#""mode": "ARCHIVE", "from": -3600, "valuesAreTimes": true"#, "does not count back"),
            (r#""mode": "CATCH_UP", "order": "VALUE""#, "needs mode ARCHIVE"),
            (r#""mode": "ARCHIVE", "order": "VALUE", "recordingId": 1"#, "give a checkpoint token"),
            (r#""mode": "ARCHIVE", "last": 5, "recordingId": 1"#, "give only one"),
            (r#""last": 5"#, "last would be ignored in mode LIVE"),
        ] {
            let error = SourceConfig::from_json(format!(r#"{{"streamId": 1001, {keys}}}"#)).unwrap_err();
            assert!(error.message.contains(cause), "{keys}: {error}");
        }
    }
}
