//! What a sink writes in each recording's channel about its values. The Archive keeps it, so it is a stored format.

use super::Recording;
use aconn_base::config::{Channel, SinkConfig};

const KEY: &str = "aconn-values";

/// What the values of a publication's messages are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueMark {
    /// Each is when its message was offered, in nanoseconds since the epoch, and they never fall.
    Times,
    /// The values are the numbers of a `producerId`, and rise.
    Producer,
    /// Nothing is promised of them.
    Host,
}

impl ValueMark {
    /// Only an exclusive publication can have `stampTime` or `producerId`, so sinks that share one agree on `Host`.
    ///
    /// A driver's `channel-snd-ts-offset=reserved` does not make values times. It does nothing on IPC, some drivers
    /// stamp only a datagram's first frame, and an Archive that spies can read a frame before it is stamped.
    pub fn of_sink(config: &SinkConfig) -> Self {
        if config.stamp_time {
            Self::Times
        } else if config.producer_id.is_some() {
            Self::Producer
        } else {
            Self::Host
        }
    }

    /// None if it has no mark that this release knows, or one that was not made for all of its messages.
    pub fn of_recording(recording: &Recording) -> Option<Self> {
        let channel: Channel = recording.channel.parse().ok()?;
        // An extension keeps the recording's channel, but gives it the session of its own publisher.
        if channel.session_id() != Some(recording.session_id) {
            return None;
        }
        match channel.get(KEY) {
            Some(name) => [Self::Times, Self::Producer, Self::Host].into_iter().find(|mark| mark.name() == name),
            None => recording.producer().map(|_| Self::Producer),
        }
    }

    pub fn added_to(self, channel: &Channel) -> Channel {
        channel.with(KEY, self.name())
    }

    /// Whether such values can go into `recording` and leave its mark true.
    pub fn suits(self, recording: &Recording) -> bool {
        Self::of_recording(recording).is_none_or(|its| its == self || its == Self::Host)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Times => "times",
            Self::Producer => "producer",
            Self::Host => "host",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::ids::SessionId;

    #[test]
    fn the_stored_form_stays_and_nothing_else_is_taken_for_it() {
        for (parameters, expected) in [
            ("session-id=7|aconn-values=times", Some(ValueMark::Times)),
            ("session-id=7|aconn-values=producer", Some(ValueMark::Producer)),
            ("session-id=7|aconn-values=host", Some(ValueMark::Host)),
            ("session-id=7|aconn-producer=engine|aconn-life=1.2.0", Some(ValueMark::Producer)),
            ("session-id=7", None),
            ("session-id=7|aconn-values=timestamps", None),
            ("session-id=7|alias=aconn-values=times", None),
            ("session-id=8|aconn-values=times", None),
        ] {
            let recording = Recording {
                channel: format!("aeron:ipc?{parameters}"),
                session_id: SessionId(7),
                ..Recording::default()
            };
            assert_eq!(ValueMark::of_recording(&recording), expected, "{parameters}");
        }
    }
}
