//! Any text is a token or a clear refusal. Any token is resumed on any catalogue, or refused, and so is the next.

#![no_main]

use aconn_archives::checkpoint::{self, Choice};
use aconn_archives::log_token::LogToken;
use aconn_archives::token::{MAX_BODY_BYTES, Token};
use aconn_archives::{Holdings, Listed, Options, Origin, Reading, Scope, Start, purge, replicate};
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::ids::{RecordingId, TermId};
use aconn_protocol::Recording;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

/// Random bytes would never pass the checksum.
fn sealed(version: impl std::fmt::Display, body: &[u8]) -> String {
    format!("aconn{version}.{}", BASE64.encode([body, &xxhash_rust::xxh3::xxh3_64(body).to_le_bytes()].concat()))
}

/// Recordings that are like the token's own, since random ones would never match. Some have `trace` as their trace.
fn catalogue(token: &Token, choices: &[u8], trace: &[u8]) -> Vec<Listed> {
    let (bookmarks, mut id) = (token.bookmarks(), RecordingId::NONE);
    let recording = |&[like, step, start, stop]: &[u8; 4]| {
        let channel = match step % 4 {
            0 => format!("aeron:ipc?aconn-removed={}", BASE64.encode([&[1], trace].concat())),
            1 => format!("aeron:ipc?aconn-publication={start:x}.{like:x}.{stop:x}..0.20"),
            2 => format!("aeron:ipc?aconn-producer=p|aconn-life={like}.0.0|aconn-after={start}"),
            _ => "aeron:ipc".to_owned(),
        };
        let (term_length, segment_length, stream_id) = (1 << 16, 1 << 16, token.stream_id);
        let mut recording = Recording { channel, stream_id, term_length, segment_length, ..Recording::default() };
        if let Some(bookmark) = bookmarks.get(usize::from(like)) {
            (recording.initial_term_id, recording.session_id) =
                (TermId((bookmark.publication.0 >> 32) as i32), bookmark.session_id);
            (recording.start_time, recording.start_position) = (bookmark.rank.time(), bookmark.position);
            id = if step < 16 { id.max(bookmark.recording_id.previous()) } else { id };
        }
        id = id.next();
        (recording.id, recording.start_time) = (id, recording.start_time + i64::from(start as i8) * 16);
        recording.stop_time = (stop > 0).then_some(recording.start_time + i64::from(stop) * 16);
        recording.stop_position = (stop > 0).then_some(recording.start_position + i64::from(stop % 3) * 32);
        Listed::from(recording)
    };
    choices.as_chunks().0.iter().map(recording).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = String::from_utf8_lossy(input).parse::<Token>().map_err(|flaw| assert!(!flaw.to_string().is_empty()));
    if let Ok(token) = sealed("log1", input).parse::<LogToken>() {
        assert_eq!(token.to_string().parse(), Ok(token));
    }

    let [count, trace_length, rest @ ..] = input else { return };
    let (choices, rest) = rest.split_at(rest.len().min(usize::from(count % 32) * 4));
    let (trace, body) = rest.split_at(rest.len().min(usize::from(*trace_length)));
    let Ok(token) = sealed(1 + count / 128, body).parse::<Token>() else { return };
    assert_eq!(token.to_string().parse().as_ref(), Ok(&token));

    let (listing, scope) = (catalogue(&token, choices, trace), Scope::of_stream(token.stream_id));
    let (one, other) = listing.split_at(listing.len() / 2);
    let holdings = || Holdings::of(scope.clone(), [Some(one), Some(other)]);
    replicate::plan(one, other, replicate::Options::default());
    let mut plan = purge::Plan::new(&listing, true);
    _ = plan.keep_unread(scope.clone(), Origin::Token(&token), "unread");
    plan.steps(&plan.recordings().map(|listed| (listed.recording.id, purge::Cut::Whole)).collect());
    _ = checkpoint::measure(&mut holdings(), Origin::Token(&token));
    checkpoint::rebase(&mut holdings(), Origin::Token(&token), Choice::Gap).to_string().parse::<Token>().unwrap();

    let mut holdings = holdings();
    let Ok(start) = Reading::start(&mut holdings, Origin::Token(&token), Options::default()) else { return };
    // What a source writes next must be a token too.
    let Start { mut reading, bookmarks, .. } = start;
    let (summary, mut body) = (reading.take_summary(&holdings).unwrap(), Vec::with_capacity(MAX_BODY_BYTES));
    let mut text = [0; ACONN_CHECKPOINT_MAX];
    let Some(length) = Token::write(token.stream_id, &summary, bookmarks.into_iter(), &mut body, &mut text) else {
        return;
    };
    assert_eq!(String::from_utf8_lossy(&text[..length]).parse::<Token>().map(|next| next.version()), Ok(2));
});
