//! Places `last` while the source is being created, so that its first token already says where it begins.

use super::fault::FollowFault;
use super::outputs::Outputs;
use super::survey::Survey;
use crate::source::range::suitability;
use aconn_archives::watched::{Catalogue, search_in};
use aconn_archives::{Question, Tail};
use aconn_base::config::SourceConfig;
use aconn_protocol::Outcome;
use aconn_protocol::archive::ValueFlaw;
use std::time::Instant;

/// Carries the search of `tail` on. True if it has had an answer.
pub(super) fn count_back(
    tail: &mut Tail,
    survey: &mut Survey,
    catalogue: &Catalogue,
    config: &SourceConfig,
    now: Instant,
    out: &mut Outputs,
) -> Outcome<bool> {
    let mut has_answer = false;
    while let Some(Question { publication, positions, goal, offset }) = tail.question() {
        let view = catalogue.view(publication);
        // Such bytes would count as holding no message, and the source would begin too early.
        if view.is_out_of_reach(&positions) {
            return Err(suitability::uncountable(view).into());
        }
        let search = || search_in(&Vec::from_iter(view.copies()), positions.clone(), goal, offset);
        let findings = match survey.ask(view, search, now, out) {
            None => break,
            Some(Ok(findings)) => findings,
            Some(Err((from, fault))) => {
                let (recording_id, position, end) = (from.recording_id, positions.start, positions.end);
                return Err(FollowFault::Replay { recording_id, position, end, fault }.into());
            }
        };
        let is_fatal = |flaw: &ValueFlaw| config.values_rise || matches!(flaw, ValueFlaw::TooShort { .. });
        if let Some(flaw) = findings.flaw.filter(is_fatal) {
            return Err(suitability::flawed(view, config, flaw).into());
        }
        if offset == config.selection().offset {
            suitability::check_units(view, &config.selection(), findings.seen)?;
        }
        tail.answer(findings);
        has_answer = true;
    }
    Ok(has_answer)
}
