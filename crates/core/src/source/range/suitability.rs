//! Whether a range's bounds mean anything for a publication's values, and the words for values that cannot be gone by.

use aconn_archives::Placement;
use aconn_archives::watched::View;
use aconn_base::config::{Moment, Selection, SourceConfig, invalid};
use aconn_base::error::{Error, Result, Status};
use aconn_base::ids::Position;
use aconn_protocol::archive::{Findings, Seen, ValueFlaw, ValueMark};

const DAY_NANOS: i64 = 86_400_000_000_000;
/// So many values that look like times are not other numbers by chance.
const FEWEST_TIMES: u64 = 8;

/// An Archive dates a recording's stop a little after its sink has closed.
const STOP_DELAY_NANOS: i64 = 25_000_000;
const MILLI_NANOS: i64 = 1_000_000;

/// Only a create can give `INVALID_CONFIG`. Later, the same refusal must have a status that finishes a source.
pub(in crate::source) fn finishing(refusal: Error, is_creating: bool) -> Error {
    if is_creating { refusal } else { Status::BadCheckpoint.because(refusal.message) }
}

fn name(view: View) -> String {
    view.name(view.publication.held_from())
}

/// For a publication that has no times, in a range of times. It is refused unless it was recorded outside that range.
fn place_without_times(view: View, selection: &Selection, refusal: impl FnOnce() -> Error) -> Result<Placement> {
    // A range that ends before the stream began shows only that the host takes its values for times.
    let has_others = || selection.until.is_some_and(|until| view.holdings.has_begun_before(until.value));
    let was_stopping = selection.from.zip(view.publication.ended()).is_some_and(|(from, ended)| {
        (ended - STOP_DELAY_NANOS).max(view.publication.began() + MILLI_NANOS) <= from.value
    });
    match view.publication.placement_by_clock(selection) {
        _ if was_stopping => Ok(Placement::Before),
        Placement::Before => Ok(Placement::Before),
        Placement::After if has_others() => Ok(Placement::After),
        Placement::After | Placement::Within => Err(refusal()),
    }
}

/// By its marks. Unless it gives `Within`, the publication is not to be searched or read.
pub(in crate::source) fn check_marks(view: View, selection: &Selection) -> Result<Placement> {
    match view.publication.value_mark(selection) {
        Some(ValueMark::Times) => selection.check_for_times().map(|()| Placement::Within),
        Some(ValueMark::Producer) if selection.has_time_bound() && !selection.values_are_times => {
            place_without_times(view, selection, || {
                invalid(format_args!(
                    "the range is of times, but the values of {} are the numbers of a producerId. Give numbers as \
                     bounds, or valueOffset if each payload has a time, or valuesAreTimes if those numbers are times",
                    name(view)
                ))
            })
        }
        _ => Ok(Placement::Within),
    }
}

/// Where the values that have been `seen` show themselves to be times, refuses a number that was not meant as nanoseconds.
pub(in crate::source) fn check_units(view: View, selection: &Selection, seen: Seen) -> Result<()> {
    // A search among rising values stops at the first one if the bound is below it, however many follow.
    let is_likely_mistake = |bound: Moment| {
        bound.is_in_coarser_units() || (selection.values_rise && (-Moment::LEAST_TIME..0).contains(&bound.value))
    };
    let is_no_chance = seen.count >= FEWEST_TIMES
        || selection.values_are_times
        || seen.lowest.abs_diff(view.publication.began()) < DAY_NANOS as u64
        || selection.bounds().any(|(_, bound)| is_likely_mistake(bound));
    if seen.look_like_times() && is_no_chance { selection.check_for_times() } else { Ok(()) }
}

/// As `check_marks`, by the values that the searches for `bound` have `seen`.
pub(in crate::source) fn check_values(
    view: View,
    selection: &Selection,
    bound: Moment,
    seen: Seen,
) -> Result<Placement> {
    check_units(view, selection, seen)?;
    let are_small = seen.count > 0 && seen.highest < Moment::LEAST_TIME && bound.value >= Moment::LEAST_TIME;
    // A host whose times are in milliseconds may well set `valuesAreTimes`, which does not make them nanoseconds.
    let are_coarse_times = are_small && Moment::number(seen.lowest).is_in_coarser_units();
    if (selection.values_are_times && !are_coarse_times) || !bound.may_be_time() {
        Ok(Placement::Within)
    } else if are_absent(view, selection, seen) {
        place_without_times(view, selection, || no_values(&name(view)))
    } else if is_meant_as_time(view, bound) && are_small {
        place_without_times(view, selection, || {
            invalid(format_args!(
                "the range is of times, but the values of {} go only up to {}, so are not nanoseconds since the epoch. \
                 Give the bounds as numbers like them",
                name(view),
                seen.highest
            ))
        })
    } else {
        Ok(Placement::Within)
    }
}

/// Hosts also give a time as its nanoseconds. No producer that counts from 1 comes near the time of its own recording.
fn is_meant_as_time(view: View, bound: Moment) -> bool {
    let is_of_its_time = bound.value.abs_diff(view.publication.began()) < 366 * DAY_NANOS as u64;
    bound.is_time || (view.publication.producer().is_some() && is_of_its_time)
}

/// Both checks, for a publication whose messages `last` has counted.
pub(in crate::source) fn check_counted(view: View, selection: &Selection, seen: Seen) -> Result<()> {
    if check_marks(view, selection)? != Placement::Within {
        return Ok(());
    }
    selection.bounds().try_for_each(|(_, bound)| check_values(view, selection, bound, seen).map(drop))
}

/// A number in the payload is a value even if it is 0, and so is a producer's.
fn are_absent(view: View, selection: &Selection, seen: Seen) -> bool {
    seen.are_absent() && selection.offset.is_none() && view.publication.producer().is_none()
}

pub(in crate::source) fn no_values(name: &str) -> Error {
    Status::BadCheckpoint.because(format!(
        "from and until go by each message's value, but those of {name} are all 0. Publish with stampTime, or set \
         valueOffset to where each payload has its time"
    ))
}

pub(in crate::source) fn uncountable(view: View) -> Error {
    let cause = "the only Archive that has a part of it has stopped answering. Try again when it is back";
    Status::ArchiveFailed.because(format!("cannot count the last messages of {}: {cause}", name(view)))
}

pub(in crate::source) fn flawed(view: View, config: &SourceConfig, flaw: ValueFlaw) -> Error {
    let advice = match flaw {
        ValueFlaw::Falls { .. } if config.values_rise => "valuesRise promises that values never fall",
        ValueFlaw::Falls { .. } => "order: VALUE needs values that never fall within a publication",
        ValueFlaw::TooShort { .. } => "Each message needs one, to be selected or ordered by it",
    };
    Status::BadCheckpoint.because(format!("cannot go by the values of {}: {flaw}. {advice}", name(view)))
}

/// For a token that was taken with an earlier `until` than the source has now.
pub(in crate::source) fn check_token(filtered_from: Option<i64>, selection: &Selection) -> Result<()> {
    let is_exceeded = |&value: &i64| selection.until.is_none_or(|until| until.value > value);
    let Some(value) = filtered_from.filter(is_exceeded) else { return Ok(()) };
    Err(Status::BadCheckpoint.because(format!(
        "cannot resume from the checkpoint: it was taken with until {value}, among values that do not rise, so it has \
         passed over messages that are now in the range. Give the same until, or drop the checkpoint and set from"
    )))
}

/// What the searches of a range of numbers have seen. Where some publications have values, those with none count as 0.
#[derive(Default)]
pub(in crate::source) enum ValuesSeen {
    #[default]
    Nothing,
    /// Holds the name of a publication that has none.
    OnlyAbsent(String),
    Some,
}

impl ValuesSeen {
    /// Takes the latest `findings` of a lane at `reached`, and all that it has `seen`. Fails if the stream has no values.
    pub fn take(
        &mut self,
        view: View,
        config: &SourceConfig,
        seen: Seen,
        findings: &Findings,
        reached: Position,
    ) -> Result<()> {
        let selection = config.selection();
        // One message may well have the value 0, and a checkpoint may lie beyond all that had others.
        let is_excused = findings.seen.count == 1 || config.checkpoint.is_some() || selection.is_of_times();
        match are_absent(view, &selection, seen) && !is_excused {
            true if view.holdings.is_alone(view.publication) => {
                return Err(no_values(&view.name(reached)));
            }
            true if matches!(self, Self::Nothing) => {
                *self = Self::OnlyAbsent(view.name(reached));
            }
            false if seen.count > 0 && !seen.are_absent() => *self = Self::Some,
            _ => {}
        }
        Ok(())
    }
}
