//! Starts a source from a token.

use super::fault::FollowFault;
use super::lane::{Context, Origin};
use super::lanes::Order;
use super::start::Start;
use crate::aeron::Outcome;
use crate::aeron::archive::{Call, Request};
use crate::config::Publishers;
use crate::source::token::{Misfit, Token};

/// With so many bookmarks at their old ids it is the token's own Archive, and not one with copies in another order.
const PROOF_OF_HOME: usize = 8;

/// Looks for each bookmark at its old id. If all are there, what lies under the watermark need not be listed.
pub(super) struct Probe(Vec<Call>);

impl Probe {
    pub fn begin(cx: &Context, token: &Token) -> Self {
        let is_worth_it = token.watermark.is_some() && token.bookmarks.len() >= PROOF_OF_HOME;
        let ids = token.bookmarks.iter().map(|bookmark| bookmark.recording_id).filter(|_| is_worth_it);
        Self(ids.map(|recording_id| cx.archive.call(Request::Describe { recording_id })).collect())
    }

    /// True once the catalogue can be listed.
    pub fn poll(&self, cx: &mut Context, token: &Token) -> Outcome<bool> {
        if let Some(call) = self.0.iter().find(|call| !call.is_answered()) {
            call.hurry(cx.client);
            return Ok(false);
        }
        let described = |call: &Call| call.take()?.ok()?.into_recordings().pop();
        let found =
            self.0.iter().zip(&token.bookmarks).map(|(call, bookmark)| described(call).filter(|it| bookmark.is_of(it)));
        if let (Some(found), Some(watermark), false) = (found.collect(), token.watermark, self.0.is_empty()) {
            cx.catalogue.list_from(watermark, found)?;
        }
        Ok(true)
    }
}

/// The catalogue must be settled.
pub(super) fn resume(cx: &Context, token: &Token) -> Outcome<Start> {
    let (entries, is_many) = (&cx.catalogue.entries, cx.config.publishers == Publishers::Many);
    let recordings = Vec::from_iter(entries.values().map(|entry| &entry.recording));
    let placement =
        token.place(&recordings, &cx.connection.channel, cx.catalogue.unlisted_id).map_err(FollowFault::Misfit)?;
    // It has been extended since it was read, and the token no longer says how far that was.
    if let Some(id) = placement.read.iter().find(|id| is_many && entries[id].is_active()) {
        return Err(FollowFault::Misfit(Misfit::Unplaceable(Box::new(entries[id].recording.clone()))).into());
    }
    if let Some(bookmark) = placement.missing.first().filter(|_| !cx.config.skip_missing) {
        return Err(FollowFault::Removed(*bookmark).into());
    }
    Ok(Start {
        lanes: placement.found.into_iter().map(|(id, bookmark)| (id, Origin::Token(bookmark))).collect(),
        passed: placement.read,
        missed: placement.missing.len(),
        watermark: placement.watermark,
        order: if placement.is_home && !is_many { Order::Id } else { Order::StartTime },
    })
}
