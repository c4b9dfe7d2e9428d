//! Starts a source from a token.

use super::context::Context;
use super::fault::FollowFault;
use super::lane::Origin;
use super::lanes::Order;
use super::start::Start;
use crate::source::token::{Bookmark, Misfit, REORDER_MILLIS, Token};
use aconn_base::config::Publishers;
use aconn_base::ids::{EpochMillis, RecordingId};
use aconn_protocol::archive::{Call, Request};
use aconn_protocol::{Archive, Outcome};

/// With so many bookmarks at their old ids it is the token's own Archive, and not one with copies in another order.
const PROOF_OF_HOME: usize = 8;

/// Whether the Archive has any recording, of any stream, under an id that a token names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OldIds {
    Vacant,
    InUse,
}

/// Looks for each bookmark at its old id. If all are there, what lies under the watermark need not be listed.
pub(super) struct Probe(Vec<Call>);

impl Probe {
    pub fn begin(archive: &Archive, token: &Token) -> Self {
        let ids = token.bookmarks.iter().map(|bookmark| bookmark.recording_id);
        Self(ids.map(|recording_id| archive.call(Request::Describe { recording_id })).collect())
    }

    /// None until the catalogue can be listed.
    pub fn poll(&self, cx: &mut Context, token: &Token) -> Outcome<Option<OldIds>> {
        if let Some(call) = self.0.iter().find(|call| !call.is_answered()) {
            call.hurry(cx.client);
            return Ok(None);
        }
        let found = Vec::from_iter(self.0.iter().filter_map(|call| call.take()?.ok()?.into_recordings().pop()));
        let old_ids = if found.is_empty() { OldIds::Vacant } else { OldIds::InUse };
        let is_home = found.len() == token.bookmarks.len()
            && found.len() >= PROOF_OF_HOME
            && found.iter().zip(&token.bookmarks).all(|(recording, bookmark)| bookmark.is_of(recording));
        if let Some(watermark) = token.watermark.filter(|_| is_home) {
            cx.catalogue.list_from(watermark, found)?;
        }
        Ok(Some(old_ids))
    }
}

/// `token`, in the ids and times of a merged catalogue. Those depend on which Archives answer.
fn translate(cx: &mut Context, token: &Token) -> Option<Token> {
    let (has_silent, mut token) = (cx.archives.has_silent(), token.clone());
    let publications = &mut cx.archives.set()?.publications;
    // Of the bookmarks of one publication, the first unfinished one says where to go on, or else the last.
    token
        .bookmarks
        .sort_by_key(|it| if it.finished.is_none() { (false, it.position.0) } else { (true, -it.position.0) });
    let (mut found, mut anchor) = (Vec::new(), None);
    token.bookmarks.retain_mut(|bookmark| {
        let Some(id) = publications.claim(bookmark, cx.catalogue, token.stream_id, has_silent) else {
            bookmark.recording_id = RecordingId::NONE;
            return true;
        };
        let (recording, is_first) = (&cx.catalogue.entries[&id].recording, !found.contains(&id));
        if token.watermark.is_some_and(|watermark| bookmark.start_time > watermark.start_time) {
            anchor = Some(anchor.unwrap_or(EpochMillis::MAX).min(recording.start_time));
        }
        let finished = bookmark.finished.and(recording.stop_time.or(bookmark.finished));
        *bookmark = Bookmark { recording_id: id, start_time: recording.start_time, finished, ..*bookmark };
        found.push(id);
        is_first
    });
    if let Some(watermark) = &mut token.watermark {
        // An Archive that was silent when the token was taken may have begun the same recordings a little later.
        let later = anchor.map_or(EpochMillis::MIN, |anchor| (anchor - 1).min(watermark.start_time + REORDER_MILLIS));
        watermark.start_time = watermark.start_time.max(later);
        watermark.highest_id =
            if found.is_empty() { RecordingId::NONE } else { cx.catalogue.entries.keys().next_back().copied()? };
    }
    Some(token)
}

/// The catalogue must be settled.
pub(super) fn resume(cx: &mut Context, token: &Token, old_ids: OldIds) -> Outcome<Start> {
    let translated = translate(cx, token);
    let token = translated.as_ref().unwrap_or(token);
    let (entries, is_many) = (&cx.catalogue.entries, cx.config.publishers == Publishers::Many);
    let recordings = Vec::from_iter(entries.values().map(|entry| &entry.recording));
    let placement =
        token.place(&recordings, &cx.connection.channel, cx.catalogue.unlisted_id).map_err(FollowFault::Misfit)?;
    // An Archive never gives out an id twice, so these are not the token's recordings, purged.
    if placement.found.is_empty() && old_ids == OldIds::InUse {
        return Err(FollowFault::Misfit(Misfit::Unrelated).into());
    }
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
        missed: placement.missing,
        watermark: placement.watermark,
        order: if placement.is_home && cx.config.has_plain_checkpoints() { Order::Id } else { Order::StartTime },
    })
}
