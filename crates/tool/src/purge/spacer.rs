//! A recording that is made only to be the catalogue's last while a trace is written.
//!
//! When a channel gets longer, Aeron moves the later entries of its catalogue along, unless no later one is valid. It then
//! writes over the entries of purged recordings, and its next start loses all that has been recorded since. Nothing shows
//! whether there are such entries, so the channel of the last recording is never changed. The Archive makes the spacer
//! on its own driver, by recording the start of a replay.

use crate::archives::SPACER_STREAM_ID;
use crate::failure::{Exit, Result};
use aconn_archives::Listed;
use aconn_base::ids::RecordingId;
use aconn_protocol::BlockingArchive;
use aconn_protocol::archive::Request;
use aconn_protocol::archive::protocol::error_code;
use aconn_shm::frame::HEADER_LENGTH;
use std::time::{Duration, Instant};

const CHANNEL: &str = "aeron:ipc?alias=aconn-purge|sparse=true";
const PAUSE: Duration = Duration::from_millis(2);

/// Whether the Archive has no recording, of any stream, with a higher id.
pub fn is_last(archive: &BlockingArchive, id: RecordingId) -> Result<bool> {
    let request = Request::ListSome { from_id: id.next(), matching: None, count: 1 };
    Ok(archive.call(request, "cannot list the recordings")?.into_recordings().is_empty())
}

/// Gives the cause if the Archive does not make one after `last_id`, as when its disk is nearly full. Call `remove_all`
/// afterwards in either case.
pub fn add(archive: &BlockingArchive, last_id: RecordingId, listing: &[Listed]) -> Result<Result<(), String>> {
    let Some(Listed { recording, .. }) = listing.iter().rfind(|listed| listed.bytes() > 0) else {
        return Ok(Err("it is the Archive's last recording, and is empty".to_owned()));
    };
    // Recording needs no secret, and a spacer that could not be removed would stay.
    if let Err(refusal) = archive.ask(Request::PurgeRecording { recording_id: RecordingId::MAX })?.0
        && refusal.code == error_code::UNAUTHORISED_ACTION
    {
        return Err(Exit::Unreachable.because(format_args!("cannot purge recording {last_id}: {}", refusal.words)));
    }
    let (channel, stream_id) = (CHANNEL.to_owned(), SPACER_STREAM_ID);
    let subscription_id =
        match archive.ask(Request::StartRecording { channel: channel.clone(), stream_id, is_local: true })?.0 {
            Ok(answer) => answer.subscription_id(),
            // A purge that was killed has left its subscription.
            Err(refusal) if refusal.code == error_code::ACTIVE_SUBSCRIPTION => None,
            Err(refusal) => return Ok(Err(refusal.words)),
        };
    let (recording_id, position, length) = (recording.id, recording.start_position, Some(HEADER_LENGTH as i64));
    let (answer, call) =
        archive.ask(Request::Replay { recording_id, position, length, channel, stream_id, token: None })?;
    let (start, mut failure) = (Instant::now(), answer.err().map(|refusal| refusal.words));
    while failure.is_none() && is_last(archive, last_id)? {
        failure = call.take().and_then(Result::err).map(|refusal| refusal.words);
        if start.elapsed() > archive.timeout() {
            failure = Some("the Archive did not record its own replay".to_owned());
        }
        std::thread::sleep(PAUSE);
    }
    if let Some(subscription_id) = subscription_id {
        // It is refused if the subscription has ended with the replay.
        _ = archive.ask(Request::StopRecording { subscription_id })?;
    }
    Ok(failure.map_or(Ok(()), Err))
}

/// Also removes those of purges that were killed. One that does not stop in time is left for a later purge.
pub fn remove_all(archive: &BlockingArchive) -> Result<()> {
    let start = Instant::now();
    loop {
        let spacers = archive.list(RecordingId::FIRST, Some(SPACER_STREAM_ID))?;
        let mut is_waiting = false;
        for spacer in spacers {
            let recording_id = spacer.id;
            is_waiting |= spacer.is_active();
            _ = archive.ask(match spacer.is_active() {
                true => Request::StopRecordingById { recording_id },
                false => Request::PurgeRecording { recording_id },
            })?;
        }
        if !is_waiting || start.elapsed() > archive.timeout() {
            return Ok(());
        }
        std::thread::sleep(PAUSE);
    }
}
