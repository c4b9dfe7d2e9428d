//! Tells an Archive's requests and answers from data, on a stream that carries both.
//!
//! A client sends its first request to any subscriber, even one that is there before the Archive is.

use aconn_protocol::sbe::{Header, archive};
use aconn_shm::{Cnc, Image, Reader, counter_type};
use std::sync::Arc;

/// Aeron's Archive clients and this library's put all of these parameters in the channels of requests and of answers.
const PARAMETERS: [&str; 3] = ["term-length", "mtu", "sparse"];
const MAX_TEMPLATE_ID: u16 = 255;

/// Whether the session's channel is like an Archive's control channels. That only makes its first frame worth a look.
pub(super) fn has_control_channel(cnc: &Cnc, image: &Image) -> bool {
    let channel = cnc.counter_of_log(counter_type::PUBLISHER_LIMIT, image.id).and_then(|limit| limit.channel());
    channel.is_some_and(|channel| channel.is_ipc() && PARAMETERS.iter().all(|key| channel.get(key).is_some()))
}

/// Whether the session begins with a message of the Archive's protocol. None until it has a first message.
pub(super) fn begins_with_archive_message(image: &Arc<Image>) -> Option<bool> {
    let mut verdict = None;
    // Padding may end a term before the first message.
    Reader::new(image.clone()).read(2, |frame| {
        verdict = (!frame.is_padding()).then(|| frame.begins() && is_archive_message(frame.payload));
        verdict.is_none()
    });
    verdict
}

fn is_archive_message(payload: &[u8]) -> bool {
    Header::decode(payload).is_some_and(|header| {
        header.schema_id == archive::SCHEMA_ID
            && (1..=MAX_TEMPLATE_ID).contains(&header.template_id)
            && header.block_length > 0
            && header.after_block(payload).is_some()
    })
}
