//! A source that reads a Cluster's log, with `clusterLog` or `sequencer`: what it is refused with, and what it goes by.

use super::values::Secret;
use super::{ArchiveConfig, Channel, Members, Mode, Order, SequencerPort, SourceConfig, invalid, routes};
use crate::error::Result;
use crate::ids::{EpochNanos, MemberId, StreamId};
use std::time::Duration;

/// The most that `streamIds` can list. A token holds them all.
pub const MAX_STREAM_IDS: usize = 256;

/// The keys of such a source, with all that was left out filled in.
#[derive(Clone, Debug)]
pub struct ClusterLogConfig {
    /// Their consensus endpoints.
    pub members: Members,
    pub consensus_stream_id: StreamId,
    pub credentials: Option<Secret>,
    pub challenge_response: Option<Secret>,
    /// Where the members and their Archives answer.
    pub egress_channel: Channel,
    pub replay_channel: Channel,
    /// The streams of a sequencer, in rising order. Empty for `clusterLog`.
    pub stream_ids: Vec<StreamId>,
    pub follows: bool,
    pub skips_missing: bool,
    pub from: Option<EpochNanos>,
    pub until: Option<EpochNanos>,
    /// No entry is earlier than the one before it. A sequencer sees to that. Another cluster's time is that of whichever
    /// member leads, and so can fall.
    pub time_rises: bool,
    pub failover: Duration,
    archive: ArchiveConfig,
}

impl ClusterLogConfig {
    /// It may look names up, and so is not for the conductor.
    pub fn of(source: &SourceConfig) -> Result<Self> {
        let sequencer = source.sequencer.as_ref().map(|members| members.at(SequencerPort::Consensus));
        let members = sequencer.or(source.cluster_log.clone()).ok_or_else(|| invalid("it names no members"))?;
        let archive = source.archive.clone().unwrap_or_default();
        let own_replay_channel = Some(source.replay_channel.clone()).filter(|channel| !channel.is_ipc());
        let replay_channel = archive.replay_channel.clone().or(own_replay_channel);
        let named = source.egress_channel.as_ref().or(archive.control_response_channel.as_ref());
        let egress_channel = match named.or(replay_channel.as_ref()) {
            Some(channel) => channel.clone(),
            None => members.reply_channel()?,
        };
        Ok(Self {
            members,
            consensus_stream_id: source.consensus_stream_id.id(),
            credentials: source.cluster_credentials.clone(),
            challenge_response: source.cluster_challenge_response.clone(),
            replay_channel: replay_channel.unwrap_or_else(|| egress_channel.clone()),
            egress_channel,
            stream_ids: source.sequenced_streams(),
            follows: source.follows(),
            skips_missing: source.skip_missing,
            from: source.from.map(|from| EpochNanos(from.value)),
            until: source.until.map(|until| EpochNanos(until.value)),
            time_rises: source.sequencer.is_some() || source.values_rise,
            failover: source.failover_millis.millis(),
            archive,
        })
    }

    #[inline]
    pub fn is_sequencer(&self) -> bool {
        !self.stream_ids.is_empty()
    }

    /// Whether only the host has promised that the time rises.
    #[inline]
    pub fn is_rise_promised(&self) -> bool {
        self.time_rises && !self.is_sequencer()
    }

    /// The id and the endpoint of the member at `index` in the list.
    pub fn member(&self, index: usize) -> (MemberId, &str) {
        self.members.iter().nth(index).expect("an index is that of a listed member")
    }

    /// Bounds the search for a member that can be read.
    pub fn timeout(&self) -> Duration {
        self.archive.timeout_millis.millis()
    }

    /// How to reach the Archive of a member, which has said that it is at `endpoint`.
    pub fn archive_at(&self, endpoint: &str) -> ArchiveConfig {
        let answers_on = self.archive.control_response_channel.as_ref().unwrap_or(&self.egress_channel);
        ArchiveConfig {
            control_request_channel: Channel::udp().with("endpoint", endpoint),
            control_response_channel: Some(answers_on.clone()),
            replay_channel: Some(self.replay_channel.clone()),
            ..self.archive.clone()
        }
    }
}

/// Checks a channel on which members are to reach this host.
fn check_reachable(key: &str, channel: &Channel) -> Result<()> {
    routes::check_replay(channel)?;
    if channel.is_ipc() || channel.get("endpoint").is_none() || channel.get("control-mode").is_some() {
        return Err(invalid(format_args!(
            "{key} {channel} cannot be reached by a cluster's members. Write aeron:udp?endpoint=HOST:0, with an address \
             of this machine, or leave it out"
        )));
    }
    Ok(())
}

impl SourceConfig {
    /// The streams that are read of a sequencer, in rising order. Empty without `sequencer`.
    pub fn sequenced_streams(&self) -> Vec<StreamId> {
        let listed = if self.stream_ids.is_empty() { std::slice::from_ref(&self.stream_id) } else { &self.stream_ids };
        let mut stream_ids = Vec::from_iter(listed.iter().map(|id| id.id()).filter(|_| self.sequencer.is_some()));
        stream_ids.sort();
        stream_ids.dedup();
        stream_ids
    }

    /// The name in logs and counters of a source whose channel and stream do not say what it reads.
    pub(super) fn own_name(&self) -> Option<String> {
        let streams = || Vec::from_iter(self.sequenced_streams().iter().map(StreamId::to_string)).join(",");
        let sequencer = self.sequencer.as_ref().map(|members| format!("sequencer {members} stream {}", streams()));
        sequencer.or_else(|| self.cluster_log.as_ref().map(|members| format!("cluster log {members}")))
    }

    /// Refuses the keys that mean something only with `sequencer` or `clusterLog`, for a source that has neither.
    pub(super) fn validate_without_log(&self) -> Result<()> {
        let keys = [("streamIds", !self.stream_ids.is_empty()), ("egressChannel", self.egress_channel.is_some())];
        match keys.into_iter().find(|&(_, is_set)| is_set).map(|(key, _)| key).or(self.cluster_key()) {
            Some("streamIds") => {
                Err(invalid("streamIds needs sequencer: only there do several streams have one order"))
            }
            Some(key) => Err(invalid(format_args!("{key} would be ignored without sequencer or clusterLog"))),
            None => Ok(()),
        }
    }

    /// A key that is set, and means something only with `clusterLog`.
    fn cluster_key(&self) -> Option<&'static str> {
        let keys = [
            ("consensusStreamId", self.consensus_stream_id != Self::default().consensus_stream_id),
            ("clusterCredentials", self.cluster_credentials.is_some()),
            ("clusterChallengeResponse", self.cluster_challenge_response.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    pub(super) fn validate_with_log(&self) -> Result<()> {
        const MEMBERS: &str = "the log comes from the members' own Archives";
        const TOKEN: &str = "each member has recordings of its own. Give a checkpoint token, or from";
        let (default, is_sequencer) = (Self::default(), self.sequencer.is_some());
        let archive = self.archive.clone().unwrap_or_default();
        let has_streams = !self.stream_ids.is_empty();
        let refusals = [
            ("clusterLog", is_sequencer && self.cluster_log.is_some(), "both say which members to read"),
            ("mode LIVE", self.mode() == Mode::Live, "only a replay is sure to be committed. Use CATCH_UP or ARCHIVE"),
            ("channel", self.channel != default.channel, MEMBERS),
            ("archives", self.archives.is_some(), MEMBERS),
            ("archive.controlRequestChannel", archive.control_request_channel != default.channel, MEMBERS),
            ("launchEmbeddedArchive", self.launch_embedded_archive, MEMBERS),
            ("archiveDirectoryName", self.archive_directory_name != default.archive_directory_name, MEMBERS),
            ("recordingId", self.recording_id.is_some(), TOKEN),
            ("startPosition", self.start_position.is_some(), TOKEN),
            ("awaitRecording", self.await_recording, "a log is there before its first message. Leave it out"),
            ("order: VALUE", self.order == Order::Value, "a log has one order, which is its own"),
            ("valueOffset", self.value_offset.is_some(), "each message's value is the cluster's time"),
            ("last", self.last.is_some(), "a log's messages cannot be counted from its end. Give from, with a time"),
            ("streamIds", has_streams && !is_sequencer, "only a sequencer's log has streams"),
            (
                self.cluster_key().unwrap_or_default(),
                is_sequencer && self.cluster_key().is_some(),
                "it is for clusterLog",
            ),
        ];
        if let Some((key, _, reason)) = refusals.into_iter().find(|&(_, is_set, _)| is_set) {
            let own = if is_sequencer { "sequencer" } else { "clusterLog" };
            return Err(invalid(format_args!("{own} does not go with {key}: {reason}")));
        }
        if has_streams && self.stream_id != default.stream_id && !self.stream_ids.contains(&self.stream_id) {
            return Err(invalid("streamId and streamIds both say which streams to read: give only one"));
        }
        if self.stream_ids.len() > MAX_STREAM_IDS {
            return Err(invalid(format_args!(
                "streamIds lists {}; the limit is {MAX_STREAM_IDS}",
                self.stream_ids.len()
            )));
        }
        self.selection().check_for_times()?;
        let channels = [
            ("egressChannel", self.egress_channel.as_ref()),
            ("replayChannel", Some(&self.replay_channel).filter(|&channel| *channel != default.replay_channel)),
            ("archive.controlResponseChannel", archive.control_response_channel.as_ref()),
            ("archive.replayChannel", archive.replay_channel.as_ref()),
        ];
        channels.into_iter().try_for_each(|(key, channel)| channel.map_or(Ok(()), |it| check_reachable(key, it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [&str; 2] = ["sequencer", "clusterLog"];

    fn parse(key: &str, keys: &str) -> Result<SourceConfig> {
        SourceConfig::from_json(format!(r#"{{"{key}": "0=127.0.0.1:9000", {keys}}}"#))
    }

    #[test]
    fn each_key_that_a_log_would_ignore_is_refused_with_the_reason() {
        for (keys, cause) in [
            (r#""mode": "LIVE""#, "Use CATCH_UP or ARCHIVE"),
            (r#""channel": "aeron:udp?endpoint=a:1""#, "go with channel"),
            (r#""destinations": ["aeron:udp?endpoint=a:1"]"#, "destinations"),
            (r#""archives": [{}]"#, "go with archives"),
            (r#""archive": {"controlRequestChannel": "aeron:udp?endpoint=a:1"}"#, "controlRequestChannel"),
            (r#""launchEmbeddedArchive": true"#, "launchEmbeddedArchive"),
            (r#""archiveDirectoryName": "here""#, "archiveDirectoryName"),
            (r#""recordingId": 0"#, "checkpoint token"),
            (r#""startPosition": 0"#, "checkpoint token"),
            (r#""awaitRecording": true"#, "before its first message"),
            (r#""mode": "ARCHIVE", "order": "VALUE""#, "one order"),
            (r#""valueOffset": 0"#, "the cluster's time"),
            (r#""last": 5"#, "Give from"),
            (r#""until": "2026-03-02T14:02:00Z""#, "needs mode ARCHIVE"),
            (r#""from": 1772460120250"#, "milliseconds"),
            (r#""egressChannel": "aeron:ipc""#, "cannot be reached"),
            (r#""replayChannel": "aeron:udp?control=a:1|control-mode=response""#, "cannot be reached"),
        ] {
            for key in KEYS {
                let error = parse(key, keys).expect_err(keys);
                assert!(error.message.contains(cause), "{key}, {keys}: {error}");
            }
        }
    }

    #[test]
    fn the_keys_of_one_kind_of_log_are_refused_with_the_other_and_with_none() {
        let many = format!(r#""streamIds": {:?}"#, Vec::from_iter(1..=MAX_STREAM_IDS + 1));
        for (key, keys, cause) in [
            ("sequencer", r#""clusterLog": "0=a:1""#, "both say which members"),
            ("sequencer", r#""clusterCredentials": "a:b""#, "it is for clusterLog"),
            ("sequencer", r#""streamId": 1, "streamIds": [2, 3]"#, "give only one"),
            ("sequencer", &many, "the limit is 256"),
            ("clusterLog", r#""streamIds": [2]"#, "only a sequencer's log"),
            ("name", r#""streamIds": [2]"#, "needs sequencer"),
            ("name", r#""consensusStreamId": 2"#, "would be ignored"),
            ("name", r#""egressChannel": "aeron:udp?endpoint=a:0""#, "would be ignored"),
        ] {
            let error = parse(key, keys).expect_err(keys);
            assert!(error.message.contains(cause), "{key}, {keys}: {error}");
        }
    }

    #[test]
    fn one_channel_that_is_named_serves_for_all() {
        let channels = |keys: &str| {
            let config = ClusterLogConfig::of(&parse("clusterLog", keys).unwrap()).unwrap();
            let answers_on = config.archive_at("a:1").control_response_channel.unwrap();
            [config.egress_channel, answers_on, config.replay_channel].map(|it| it.get("endpoint").unwrap().to_owned())
        };
        assert_eq!(channels(r#""mode": "ARCHIVE""#), ["127.0.0.1:0"; 3]);
        assert_eq!(channels(r#""egressChannel": "aeron:udp?endpoint=b:1""#), ["b:1"; 3]);
        assert_eq!(channels(r#""replayChannel": "aeron:udp?endpoint=c:2""#), ["c:2"; 3]);
        let both = r#""egressChannel": "aeron:udp?endpoint=b:1", "replayChannel": "aeron:udp?endpoint=c:2""#;
        assert_eq!(channels(both), ["b:1", "b:1", "c:2"]);
    }
}
