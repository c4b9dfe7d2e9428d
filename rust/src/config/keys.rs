//! Generated from the schemas: cargo xtask

use super::{Json, Keys, Moment, Result, Value};

choice! {
    /// The values of `deliver`.
    Deliver {
        Received = "RECEIVED",
        Recorded = "RECORDED",
    }
}

choice! {
    /// The values of `idle_strategy`.
    IdleStrategy {
        Backoff = "BACKOFF",
        Sleep = "SLEEP",
        Yield = "YIELD",
        Spin = "SPIN",
    }
}

choice! {
    /// The values of `mode`.
    Mode {
        Live = "LIVE",
        Archive = "ARCHIVE",
        CatchUp = "CATCH_UP",
    }
}

choice! {
    /// The values of `order`.
    Order {
        Publisher = "PUBLISHER",
        Value = "VALUE",
    }
}

choice! {
    /// The values of `profile`.
    Profile {
        Compact = "COMPACT",
        Latency = "LATENCY",
        Throughput = "THROUGHPUT",
    }
}

choice! {
    /// The values of `publishers`.
    Publishers {
        One = "ONE",
        Many = "MANY",
    }
}

choice! {
    /// The values of `recordings`.
    Recordings {
        Latest = "LATEST",
        All = "ALL",
    }
}

choice! {
    /// The values of `threading_mode`.
    ThreadingMode {
        Shared = "SHARED",
        SharedNetwork = "SHARED_NETWORK",
        Dedicated = "DEDICATED",
    }
}

config! {
    /// How to reach an Archive.
    ArchiveConfig {
        /// Sent if the authenticator answers with a challenge.
        challenge_response: &str = "challengeResponse",
        /// Where the Archive takes requests. Default: `"aeron:ipc"`.
        control_request_channel: &str = "controlRequestChannel",
        /// The stream on which the Archive takes requests. Default: `10`.
        control_request_stream_id: i32 = "controlRequestStreamId",
        /// Where the Archive answers. Port 0 picks a free port. Needed when requests go over UDP.
        control_response_channel: &str = "controlResponseChannel",
        /// The stream on which the Archive answers. By default a negative one, which no `stream_id` can equal.
        control_response_stream_id: i32 = "controlResponseStreamId",
        /// Sent to the Archive's authenticator as it is, such as `user:password`.
        credentials: &str = "credentials",
        /// Where this Archive sends replays, in place of the source's `replay_channel`.
        replay_channel: &str = "replayChannel",
        /// Bounds each request, a replay that makes no progress, and the wait for one of two recordings to stop. Default: `15000`.
        timeout_millis: u64 = "timeoutMillis",
    }
}

config! {
    /// The embedded driver's settings.
    DriverConfig {
        /// How long a client may be silent before the driver drops it.
        client_liveness_millis: u64 = "clientLivenessMillis",
        /// The CPU for the driver's conductor. With SHARED, that is its only thread.
        conductor_cpu: u32 = "conductorCpu",
        /// A group, by name or number, whose members may use the driver too. By default only its own user can.
        group: &str = "group",
        /// What the driver's threads do when there is no work: BACKOFF, SLEEP, YIELD or SPIN.
        idle_strategy: IdleStrategy = "idleStrategy",
        /// How long a UDP sender may be silent before its session ends.
        image_liveness_millis: u64 = "imageLivenessMillis",
        /// The longest IPC frame, a multiple of 32.
        ipc_mtu_length: u32 = "ipcMtuLength",
        /// An IPC stream's term length, a power of two. A stream takes three terms of shared memory.
        ipc_term_buffer_length: u32 = "ipcTermBufferLength",
        /// How long a closed UDP publication stays to answer retransmit requests.
        linger_millis: u64 = "lingerMillis",
        /// Room for counters, at 640 bytes each. By default 49152, or as few as 8192 on a small file system.
        max_counters: u32 = "maxCounters",
        /// Datagrams sent or received in one system call.
        messages_per_send: u32 = "messagesPerSend",
        /// The longest UDP datagram, a multiple of 32.
        mtu_length: u32 = "mtuLength",
        /// The defaults for the other settings: COMPACT, LATENCY or THROUGHPUT.
        profile: Profile = "profile",
        /// The CPU for the driver's receiver. Needs DEDICATED.
        receiver_cpu: u32 = "receiverCpu",
        /// How far a UDP sender may run ahead of this receiver. At most `socket_buffer_length`.
        receiver_window_length: u32 = "receiverWindowLength",
        /// The CPU for the driver's sender. With SHARED_NETWORK, that thread also receives.
        sender_cpu: u32 = "senderCpu",
        /// The sockets' receive buffer.
        socket_buffer_length: u32 = "socketBufferLength",
        /// A UDP stream's term length, a power of two. Each end takes three terms of shared memory.
        term_buffer_length: u32 = "termBufferLength",
        /// One driver thread (SHARED), two (SHARED_NETWORK) or three (DEDICATED).
        threading_mode: ThreadingMode = "threadingMode",
        /// Receive each run of datagrams from the kernel as one (`UDP_GRO`).
        udp_coalescing: bool = "udpCoalescing",
        /// Send each run of equally long datagrams through the kernel as one (`UDP_SEGMENT`).
        udp_segmentation: bool = "udpSegmentation",
        /// Zeroes every IPC log behind its readers, as Aeron does. It is slower: an exclusive sink's log needs no zeroing.
        zero_ipc_logs: bool = "zeroIpcLogs",
    }
}

config! {
    /// A source's configuration.
    SourceConfig {
        /// The media driver's directory. By default Aeron's, or a private one when embedded.
        aeron_directory_name: &str = "aeronDirectoryName",
        /// How to reach the Archive. By default the one on this driver, over IPC.
        archive: ArchiveConfig = "archive",
        /// Where the embedded Archive keeps its recordings. It is never deleted. Default: `"aeron-archive"`.
        archive_directory_name: &str = "archiveDirectoryName",
        /// Several Archives, best first, in place of `archive`.
        archives: &[ArchiveConfig] = "archives",
        /// A CATCH_UP source may be created before any recording exists. Default: `false`.
        await_recording: bool = "awaitRecording",
        /// Payloads are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. Default: `false`.
        binary_mode: bool = "binaryMode",
        /// Keep what arrives before `start_complete`, and deliver it afterwards. Default: `false`.
        cache_event_log: bool = "cacheEventLog",
        /// How much `cache_event_log` keeps before it stops reading. Default: `16777216`.
        cache_limit_bytes: u64 = "cacheLimitBytes",
        /// Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. Default: `"aeron:ipc"`.
        channel: &str = "channel",
        /// A token to resume from. It overrides `recordings`.
        checkpoint: &str = "checkpoint",
        /// Sent if the cluster's authenticator answers with a challenge.
        cluster_challenge_response: &str = "clusterChallengeResponse",
        /// With `cluster_log`, sent to the cluster's authenticator as it is, and not encrypted.
        cluster_credentials: &str = "clusterCredentials",
        /// The consensus endpoints of any Aeron Cluster's members, whose committed log is read.
        cluster_log: &str = "clusterLog",
        /// The CPU for the library's conductor, a thread that this process's handles on one driver share.
        conductor_cpu: u32 = "conductorCpu",
        /// With `cluster_log`, the stream on which the members talk to each other. Default: `108`.
        consensus_stream_id: i32 = "consensusStreamId",
        /// Deliver a message once it is RECEIVED, or only once it is RECORDED. Default: `"RECEIVED"`.
        deliver: Deliver = "deliver",
        /// The UDP destinations of a channel with `control-mode=manual`.
        destinations: &[&str] = "destinations",
        /// The embedded driver's settings.
        driver: DriverConfig = "driver",
        /// Bounds connecting, and noticing a dead driver. Default: `10000`.
        driver_timeout_millis: u64 = "driverTimeoutMillis",
        /// Where a sequencer's or a cluster's members answer. By default it is chosen for this host.
        egress_channel: &str = "egressChannel",
        /// How long one of `archives` may be silent before reads and flushes go on without it. Default: `1000`.
        failover_millis: u64 = "failoverMillis",
        /// How long a source may lag before it goes back to the Archive (CATCH_UP), or is left behind (`tether=false`). Default: `500`.
        fall_behind_millis: u64 = "fallBehindMillis",
        /// The most fragments read in one poll. Default: `50`.
        fragment_limit: u32 = "fragmentLimit",
        /// The first value to deliver: a whole number, or an RFC 3339 time. It implies `recordings: ALL`.
        from: Moment = "from",
        /// After a poll has caught up with a burst, the next spins until this much has passed. 3000 suits IPC. Default: `0`.
        gather_nanos: u32 = "gatherNanos",
        /// With no checkpoint, begin this many messages before the end.
        last: u64 = "last",
        /// Run Aeron's Archive beside this process, on an embedded driver. Default: `false`.
        launch_embedded_archive: bool = "launchEmbeddedArchive",
        /// Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`.
        launch_embedded_driver: bool = "launchEmbeddedDriver",
        /// A longer message is a MESSAGE_SKIPPED event. Default: `16777216`.
        max_message_bytes: u32 = "maxMessageBytes",
        /// LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags. Default: `"LIVE"`.
        mode: Mode = "mode",
        /// Labels logs and counters. By default made from the channel and stream.
        name: &str = "name",
        /// Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE. Default: `"PUBLISHER"`.
        order: Order = "order",
        /// Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once. Default: `"ONE"`.
        publishers: Publishers = "publishers",
        /// Rebuild after the driver or the Archive is lost. If false, that finishes the handle. Default: `true`.
        reconnect: bool = "reconnect",
        /// The recording of a checkpoint. Alone, it means that recording's start.
        recording_id: i64 = "recordingId",
        /// Where to start with no checkpoint: the LATEST recording, or ALL from the first. Default: `"LATEST"`.
        recordings: Recordings = "recordings",
        /// Where the Archive sends replays. Port 0 picks a free port. Default: `"aeron:ipc"`.
        replay_channel: &str = "replayChannel",
        /// A sequencer's members, such as `0=host:9000,1=host:9100,2=host:9200`, in place of `channel` and the Archive keys.
        sequencer: &str = "sequencer",
        /// Recorded data that was removed before it was read is a GAP event, instead of a failure. Default: `false`.
        skip_missing: bool = "skipMissing",
        /// The position of a checkpoint.
        start_position: i64 = "startPosition",
        /// The stream within the channel. Default: `10`.
        stream_id: i32 = "streamId",
        /// With `sequencer`, several streams in their one order, in place of `stream_id`.
        stream_ids: &[i32] = "streamIds",
        /// The first value not to deliver, in mode ARCHIVE: a whole number, or an RFC 3339 time.
        until: Moment = "until",
        /// Each message's value is the little-endian 64-bit number at this offset of its payload.
        value_offset: u32 = "valueOffset",
        /// Values are nanoseconds since the epoch, though no mark says so. Default: `false`.
        values_are_times: bool = "valuesAreTimes",
        /// Values never decrease within a publication, so a range may be searched for. Default: `false`.
        values_rise: bool = "valuesRise",
    }
}

config! {
    /// A sink's configuration.
    SinkConfig {
        /// The media driver's directory. By default Aeron's, or a private one when embedded.
        aeron_directory_name: &str = "aeronDirectoryName",
        /// How to reach the Archive. By default the one on this driver, over IPC.
        archive: ArchiveConfig = "archive",
        /// Where the embedded Archive keeps its recordings. It is never deleted. Default: `"aeron-archive"`.
        archive_directory_name: &str = "archiveDirectoryName",
        /// Several Archives, best first, in place of `archive`.
        archives: &[ArchiveConfig] = "archives",
        /// Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. Default: `"aeron:ipc"`.
        channel: &str = "channel",
        /// The longest drain on close. Default: `5000`.
        close_timeout_millis: u64 = "closeTimeoutMillis",
        /// The CPU for the library's conductor, a thread that this process's handles on one driver share.
        conductor_cpu: u32 = "conductorCpu",
        /// The UDP destinations of a channel with `control-mode=manual`.
        destinations: &[&str] = "destinations",
        /// The embedded driver's settings.
        driver: DriverConfig = "driver",
        /// Bounds connecting, and noticing a dead driver. Default: `10000`.
        driver_timeout_millis: u64 = "driverTimeoutMillis",
        /// Where a sequencer's or a cluster's members answer. By default it is chosen for this host.
        egress_channel: &str = "egressChannel",
        /// A session of its own. If false, it shares the driver's session for this channel and stream. Default: `true`.
        exclusive_publication: bool = "exclusivePublication",
        /// How long one of `archives` may be silent before reads and flushes go on without it. Default: `1000`.
        failover_millis: u64 = "failoverMillis",
        /// The largest payload. Aeron's own limit, a term / 8, applies too. Default: `4096`.
        initial_buffer_capacity: u32 = "initialBufferCapacity",
        /// Run Aeron's Archive beside this process, on an embedded driver. Default: `false`.
        launch_embedded_archive: bool = "launchEmbeddedArchive",
        /// Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`.
        launch_embedded_driver: bool = "launchEmbeddedDriver",
        /// How many of `archives` must be recording. Default: `1`.
        min_archives: u32 = "minArchives",
        /// Labels logs and counters. By default made from the channel and stream.
        name: &str = "name",
        /// The longest wait in one offer. With `sequencer` it is 10 s by default, which outlasts an election. Default: `2000000000`.
        offer_timeout_nanos: u64 = "offerTimeoutNanos",
        /// A name that lasts across restarts, for exactly-once output. Needs `record` or `sequencer`.
        producer_id: &str = "producerId",
        /// Rebuild after the driver or the Archive is lost. If false, that finishes the handle. Default: `true`.
        reconnect: bool = "reconnect",
        /// The Archive records from the first message. Default: `false`.
        record: bool = "record",
        /// With `sequencer`, a name. Sinks with one `producer_id` and different replicas run side by side.
        replica: &str = "replica",
        /// A sequencer's members, such as `0=host:9000,1=host:9100,2=host:9200`, in place of `channel` and the Archive keys.
        sequencer: &str = "sequencer",
        /// Each message's value is the time in nanoseconds since the epoch, which never falls. Default: `false`.
        stamp_time: bool = "stampTime",
        /// The stream within the channel. Default: `10`.
        stream_id: i32 = "streamId",
        /// An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call. Default: `true`.
        wake_readers: bool = "wakeReaders",
    }
}

config! {
    /// A Cluster session's configuration.
    ClusterConfig {
        /// The media driver's directory. By default Aeron's, or a private one when embedded.
        aeron_directory_name: &str = "aeronDirectoryName",
        /// Replies are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. Default: `false`.
        binary_mode: bool = "binaryMode",
        /// Keep what arrives before `start_complete`, and deliver it afterwards. Default: `false`.
        cache_event_log: bool = "cacheEventLog",
        /// How much is kept of replies that the host has not polled. More is dropped, with a GAP. Default: `16777216`.
        cache_limit_bytes: u64 = "cacheLimitBytes",
        /// Sent if the authenticator answers with a challenge.
        challenge_response: &str = "challengeResponse",
        /// The longest drain on closing the sink. Default: `5000`.
        close_timeout_millis: u64 = "closeTimeoutMillis",
        /// The CPU for the library's conductor, a thread that this process's handles on one driver share.
        conductor_cpu: u32 = "conductorCpu",
        /// Sent to the cluster's authenticator as it is, and not encrypted.
        credentials: &str = "credentials",
        /// The embedded driver's settings.
        driver: DriverConfig = "driver",
        /// Bounds connecting to the driver, and noticing a dead one. Default: `10000`.
        driver_timeout_millis: u64 = "driverTimeoutMillis",
        /// Where replies come: an address of this host that every member can reach. Port 0 picks a free port.
        egress_channel: &str = "egressChannel",
        /// The stream on which replies come. Default: `102`.
        egress_stream_id: i32 = "egressStreamId",
        /// It must be true. Default: `true`.
        exclusive_publication: bool = "exclusivePublication",
        /// The most fragments read in one poll. Default: `50`.
        fragment_limit: u32 = "fragmentLimit",
        /// The channel to the members. By default `aeron:udp` with `ingress_endpoints`, and else `aeron:ipc`.
        ingress_channel: &str = "ingressChannel",
        /// Each member's id and ingress address, such as `0=host:9002,1=host:9102,2=host:9202`.
        ingress_endpoints: &str = "ingressEndpoints",
        /// The stream on which the members listen. Default: `101`.
        ingress_stream_id: i32 = "ingressStreamId",
        /// The largest payload to send. Aeron's own limit, a term / 8, applies too. Default: `4096`.
        initial_buffer_capacity: u32 = "initialBufferCapacity",
        /// Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`.
        launch_embedded_driver: bool = "launchEmbeddedDriver",
        /// A longer reply is a MESSAGE_SKIPPED event. Default: `16777216`.
        max_message_bytes: u32 = "maxMessageBytes",
        /// Labels logs and counters. By default made from the members' addresses.
        name: &str = "name",
        /// The longest wait in one offer, which includes the wait for a new leader. Default: `2000000000`.
        offer_timeout_nanos: u64 = "offerTimeoutNanos",
        /// Open a new session after one is lost. If false, that finishes both handles. Default: `true`.
        reconnect: bool = "reconnect",
        /// Bounds each attempt to open a session. Default: `5000`.
        timeout_millis: u64 = "timeoutMillis",
        /// An offer wakes this library's sources that sleep on the same driver. Default: `true`.
        wake_readers: bool = "wakeReaders",
    }
}
