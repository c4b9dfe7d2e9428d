//! One row for each stream, with the span of its messages' times.

use crate::console::{say, table};
use crate::failure::Result;
use aconn_archives::Listed;
use aconn_base::config::Channel;
use aconn_base::ids::StreamId;
use aconn_protocol::BlockingArchive;
use aconn_protocol::archive::ValueMark;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// Each span takes two replays. A longer listing has spans only if they are asked for.
const MOST_SPANS_UNASKED: usize = 100;
const FIRST_FRAME_BYTES: i64 = 4096;

/// The times of the first and the last message, in nanoseconds since the epoch.
#[derive(Clone, Copy, Serialize)]
pub struct Span {
    #[serde(rename = "firstMessageTime", serialize_with = "as_time")]
    first: i64,
    #[serde(rename = "lastMessageTime", serialize_with = "as_time")]
    last: i64,
}

fn time(nanos: i64) -> String {
    jiff::Timestamp::from_nanosecond(nanos.into()).map_or_else(|_| nanos.to_string(), |time| format!("{time:.9}"))
}

fn as_time<S: Serializer>(nanos: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time(*nanos))
}

/// The span of each recording of `listing`, where its mark says that its values are times.
pub fn spans(archive: &BlockingArchive, listing: &[Listed], are_asked_for: bool) -> Vec<Option<Span>> {
    let has_times = |listed: &Listed| {
        listed.end > listed.recording.start_position
            && ValueMark::of_recording(&listed.recording) == Some(ValueMark::Times)
    };
    let count = listing.iter().filter(|listed| has_times(listed)).count();
    let mut spans = vec![None; listing.len()];
    if count > MOST_SPANS_UNASKED && !are_asked_for {
        say(format_args!("the times in {count} recordings are not shown, since that reads each. Give --streams"));
        return spans;
    }
    for (span, listed) in spans.iter_mut().zip(listing).filter(|(_, listed)| has_times(listed)) {
        match read_span(archive, listed) {
            Ok(found) => *span = found,
            // Each further replay could take as long to fail.
            Err(failure) => {
                say(format_args!("some times are not shown: {}", failure.message));
                break;
            }
        }
    }
    spans
}

fn read_span(archive: &BlockingArchive, Listed { recording, end }: &Listed) -> Result<Option<Span>> {
    let (start, mut first, mut last) = (recording.start_position, None, None);
    archive.scan(recording.id, start..(start + FIRST_FRAME_BYTES).min(*end), |frame| {
        first = Some(frame.reserved_value());
        ControlFlow::Break(())
    })?;
    archive.scan(recording.id, recording.term_start(*end - 1)..*end, |frame| {
        last = Some(frame.reserved_value());
        ControlFlow::Continue(())
    })?;
    Ok(first.zip(last).map(|(first, last)| Span { first, last }))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub stream_id: StreamId,
    channel: String,
    /// None if the driver was not looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    live_sessions: Option<u64>,
    pub recordings: u64,
    bytes: i64,
    /// None unless that of each recording with data is known.
    #[serde(flatten)]
    span: Option<Span>,
}

#[derive(Default)]
pub struct Streams(BTreeMap<(StreamId, String), Stream>);

impl Streams {
    fn entry(&mut self, stream_id: StreamId, channel: &str) -> &mut Stream {
        let channel = channel.parse().map_or_else(|_| channel.to_owned(), |channel| route(&channel));
        let new =
            Stream { stream_id, channel: channel.clone(), live_sessions: None, recordings: 0, bytes: 0, span: None };
        self.0.entry((stream_id, channel)).or_insert(new)
    }

    pub fn add_recording(&mut self, Listed { recording, end }: &Listed, span: Option<Span>) {
        let (stream, bytes) = (self.entry(recording.stream_id, &recording.channel), *end - recording.start_position);
        if stream.bytes == 0 {
            stream.span = span;
        } else if bytes > 0 {
            let join = |(a, b): (Span, Span)| Span { first: a.first.min(b.first), last: a.last.max(b.last) };
            stream.span = stream.span.zip(span).map(join);
        }
        stream.recordings += 1;
        stream.bytes += bytes;
    }

    pub fn add_live_session(&mut self, stream_id: StreamId, channel: &str) {
        *self.entry(stream_id, channel).live_sessions.get_or_insert(0) += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.0.values()
    }

    pub fn json(&self) -> String {
        format!("{}\n", serde_json::json!(Vec::from_iter(self.iter())))
    }

    pub fn table(&self) -> String {
        let shown = |cell: Option<String>| cell.unwrap_or("-".to_owned());
        let row = |stream: &Stream| {
            [
                stream.stream_id.to_string(),
                shown(stream.live_sessions.map(|count| count.to_string())),
                stream.recordings.to_string(),
                stream.bytes.to_string(),
                shown(stream.span.map(|span| time(span.first))),
                shown(stream.span.map(|span| time(span.last))),
                stream.channel.clone(),
            ]
        };
        table(
            ["STREAM", "LIVE", "RECORDINGS", "BYTES", "FIRST MESSAGE", "LAST MESSAGE", "CHANNEL"],
            self.iter().map(row),
        )
    }
}

/// What the channels of all of a stream's sessions have in common.
fn route(channel: &Channel) -> String {
    let address = ["control", "endpoint"].into_iter().find_map(|key| Some(format!("?{key}={}", channel.get(key)?)));
    if channel.is_ipc() { "aeron:ipc".to_owned() } else { format!("aeron:udp{}", address.unwrap_or_default()) }
}
