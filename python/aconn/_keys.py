"""The keywords of each handle."""

# Generated from the schemas: cargo xtask

from collections.abc import Sequence
from datetime import datetime
from os import PathLike
from typing import Literal, TypedDict


class ArchiveConfig(TypedDict, total=False):
    """How to reach an Archive."""

    challenge_response: str | None
    """Sent if the authenticator answers with a challenge."""
    control_request_channel: str
    """Where the Archive takes requests. Default: `"aeron:ipc"`."""
    control_request_stream_id: int
    """The stream on which the Archive takes requests. Default: `10`."""
    control_response_channel: str | None
    """Where the Archive answers. Port 0 picks a free port. Needed when requests go over UDP."""
    control_response_stream_id: int | None
    """The stream on which the Archive answers. By default a negative one, which no `stream_id` can equal."""
    credentials: str | None
    """Sent to the Archive's authenticator as it is, such as `user:password`."""
    replay_channel: str | None
    """Where this Archive sends replays, in place of the source's `replay_channel`."""
    timeout_millis: int
    """Bounds each request, a replay that makes no progress, and the wait for one of two recordings to stop. Default: `15000`."""


class DriverConfig(TypedDict, total=False):
    """The embedded driver's settings."""

    client_liveness_millis: int | None
    """How long a client may be silent before the driver drops it."""
    conductor_cpu: int | None
    """The CPU for the driver's conductor. With SHARED, that is its only thread."""
    group: str | None
    """A group, by name or number, whose members may use the driver too. By default only its own user can."""
    idle_strategy: Literal["BACKOFF", "SLEEP", "YIELD", "SPIN"] | None
    """What the driver's threads do when there is no work: BACKOFF, SLEEP, YIELD or SPIN."""
    image_liveness_millis: int | None
    """How long a UDP sender may be silent before its session ends."""
    ipc_mtu_length: int | None
    """The longest IPC frame, a multiple of 32."""
    ipc_term_buffer_length: int | None
    """An IPC stream's term length, a power of two. A stream takes three terms of shared memory."""
    linger_millis: int | None
    """How long a closed UDP publication stays to answer retransmit requests."""
    max_counters: int | None
    """Room for counters, at 640 bytes each. By default 49152, or as few as 8192 on a small file system."""
    messages_per_send: int | None
    """Datagrams sent or received in one system call."""
    mtu_length: int | None
    """The longest UDP datagram, a multiple of 32."""
    profile: Literal["COMPACT", "LATENCY", "THROUGHPUT"] | None
    """The defaults for the other settings: COMPACT, LATENCY or THROUGHPUT."""
    receiver_cpu: int | None
    """The CPU for the driver's receiver. Needs DEDICATED."""
    receiver_window_length: int | None
    """How far a UDP sender may run ahead of this receiver. At most `socket_buffer_length`."""
    sender_cpu: int | None
    """The CPU for the driver's sender. With SHARED_NETWORK, that thread also receives."""
    socket_buffer_length: int | None
    """The sockets' receive buffer."""
    term_buffer_length: int | None
    """A UDP stream's term length, a power of two. Each end takes three terms of shared memory."""
    threading_mode: Literal["SHARED", "SHARED_NETWORK", "DEDICATED"] | None
    """One driver thread (SHARED), two (SHARED_NETWORK) or three (DEDICATED)."""
    udp_coalescing: bool | None
    """Receive each run of datagrams from the kernel as one (`UDP_GRO`)."""
    udp_segmentation: bool | None
    """Send each run of equally long datagrams through the kernel as one (`UDP_SEGMENT`)."""
    zero_ipc_logs: bool | None
    """Zeroes every IPC log behind its readers, as Aeron does. It is slower: an exclusive sink's log needs no zeroing."""


class SourceConfig(TypedDict, total=False):
    """A source's configuration."""

    aeron_directory_name: str | PathLike[str] | None
    """The media driver's directory. By default Aeron's, or a private one when embedded."""
    archive: ArchiveConfig | None
    """How to reach the Archive. By default the one on this driver, over IPC."""
    archive_directory_name: str | PathLike[str]
    """Where the embedded Archive keeps its recordings. It is never deleted. Default: `"aeron-archive"`."""
    archives: Sequence[ArchiveConfig] | None
    """Several Archives, best first, in place of `archive`."""
    await_recording: bool
    """A CATCH_UP source may be created before any recording exists. Default: `false`."""
    binary_mode: bool
    """Payloads are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. Default: `false`."""
    cache_event_log: bool
    """Keep what arrives before `start_complete`, and deliver it afterwards. Default: `false`."""
    cache_limit_bytes: int
    """How much `cache_event_log` keeps before it stops reading. Default: `16777216`."""
    channel: str
    """Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. Default: `"aeron:ipc"`."""
    checkpoint: str | None
    """A token to resume from. It overrides `recordings`."""
    cluster_challenge_response: str | None
    """Sent if the cluster's authenticator answers with a challenge."""
    cluster_credentials: str | None
    """With `cluster_log`, sent to the cluster's authenticator as it is, and not encrypted."""
    cluster_log: str | None
    """The consensus endpoints of any Aeron Cluster's members, whose committed log is read."""
    conductor_cpu: int | None
    """The CPU for the library's conductor, a thread that this process's handles on one driver share."""
    consensus_stream_id: int
    """With `cluster_log`, the stream on which the members talk to each other. Default: `108`."""
    copy_payloads: bool
    """Lend copies, which nothing can spoil. Always so with `tether=false`. Default: `false`."""
    deliver: Literal["RECEIVED", "RECORDED"]
    """Deliver a message once it is RECEIVED, or only once it is RECORDED. Default: `"RECEIVED"`."""
    destinations: Sequence[str]
    """The UDP destinations of a channel with `control-mode=manual`."""
    driver: DriverConfig | None
    """The embedded driver's settings."""
    driver_timeout_millis: int
    """Bounds connecting, and noticing a dead driver. Default: `10000`."""
    egress_channel: str | None
    """Where a sequencer's or a cluster's members answer. By default it is chosen for this host."""
    failover_millis: int
    """How long one of `archives` may be silent before reads and flushes go on without it. Default: `1000`."""
    fall_behind_millis: int
    """How long a source may lag before it goes back to the Archive (CATCH_UP), or is left behind (`tether=false`). Default: `500`."""
    fragment_limit: int
    """The most fragments read in one poll. Default: `50`."""
    from_: int | str | datetime | None
    """The first value to deliver: a whole number, or an RFC 3339 time. It implies `recordings: ALL`."""
    gather_nanos: int
    """After a poll has caught up with a burst, the next spins until this much has passed. 3000 suits IPC. Default: `0`."""
    last: int | None
    """With no checkpoint, begin this many messages before the end."""
    launch_embedded_archive: bool
    """Run Aeron's Archive beside this process, on an embedded driver. Default: `false`."""
    launch_embedded_driver: bool
    """Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`."""
    max_message_bytes: int
    """A longer message is a MESSAGE_SKIPPED event. Default: `16777216`."""
    mode: Literal["LIVE", "ARCHIVE", "CATCH_UP"]
    """LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags. Default: `"LIVE"`."""
    name: str | None
    """Labels logs and counters. By default made from the channel and stream."""
    order: Literal["PUBLISHER", "VALUE"]
    """Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE. Default: `"PUBLISHER"`."""
    publishers: Literal["ONE", "MANY"]
    """Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once. Default: `"ONE"`."""
    reconnect: bool
    """Rebuild after the driver or the Archive is lost. If false, that finishes the handle. Default: `true`."""
    recording_id: int | None
    """The recording of a checkpoint. Alone, it means that recording's start."""
    recordings: Literal["LATEST", "ALL"]
    """Where to start with no checkpoint: the LATEST recording, or ALL from the first. Default: `"LATEST"`."""
    replay_channel: str
    """Where the Archive sends replays. Port 0 picks a free port. Default: `"aeron:ipc"`."""
    sequencer: str | None
    """A sequencer's members, such as `0=host:9000,1=host:9100,2=host:9200`, in place of `channel` and the Archive keys."""
    skip_missing: bool
    """Recorded data that was removed before it was read is a GAP event, instead of a failure. Default: `false`."""
    start_position: int | None
    """The position of a checkpoint."""
    stream_id: int
    """The stream within the channel. Default: `10`."""
    stream_ids: Sequence[int]
    """With `sequencer`, several streams in their one order, in place of `stream_id`."""
    until: int | str | datetime | None
    """The first value not to deliver, in mode ARCHIVE: a whole number, or an RFC 3339 time."""
    value_offset: int | None
    """Each message's value is the little-endian 64-bit number at this offset of its payload."""
    values_are_times: bool
    """Values are nanoseconds since the epoch, though no mark says so. Default: `false`."""
    values_rise: bool
    """Values never decrease within a publication, so a range may be searched for. Default: `false`."""


class SinkConfig(TypedDict, total=False):
    """A sink's configuration."""

    aeron_directory_name: str | PathLike[str] | None
    """The media driver's directory. By default Aeron's, or a private one when embedded."""
    archive: ArchiveConfig | None
    """How to reach the Archive. By default the one on this driver, over IPC."""
    archive_directory_name: str | PathLike[str]
    """Where the embedded Archive keeps its recordings. It is never deleted. Default: `"aeron-archive"`."""
    archives: Sequence[ArchiveConfig] | None
    """Several Archives, best first, in place of `archive`."""
    channel: str
    """Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. Default: `"aeron:ipc"`."""
    close_timeout_millis: int
    """The longest drain on close. Default: `5000`."""
    conductor_cpu: int | None
    """The CPU for the library's conductor, a thread that this process's handles on one driver share."""
    destinations: Sequence[str]
    """The UDP destinations of a channel with `control-mode=manual`."""
    driver: DriverConfig | None
    """The embedded driver's settings."""
    driver_timeout_millis: int
    """Bounds connecting, and noticing a dead driver. Default: `10000`."""
    egress_channel: str | None
    """Where a sequencer's or a cluster's members answer. By default it is chosen for this host."""
    exclusive_publication: bool
    """A session of its own. If false, it shares the driver's session for this channel and stream. Default: `true`."""
    failover_millis: int
    """How long one of `archives` may be silent before reads and flushes go on without it. Default: `1000`."""
    initial_buffer_capacity: int
    """The largest payload. Aeron's own limit, a term / 8, applies too. Default: `4096`."""
    launch_embedded_archive: bool
    """Run Aeron's Archive beside this process, on an embedded driver. Default: `false`."""
    launch_embedded_driver: bool
    """Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`."""
    min_archives: int
    """How many of `archives` must be recording. Default: `1`."""
    name: str | None
    """Labels logs and counters. By default made from the channel and stream."""
    offer_timeout_nanos: int
    """The longest wait in one offer. With `sequencer` it is 10 s by default, which outlasts an election. Default: `2000000000`."""
    producer_id: str | None
    """A name that lasts across restarts, for exactly-once output. Needs `record` or `sequencer`."""
    reconnect: bool
    """Rebuild after the driver or the Archive is lost. If false, that finishes the handle. Default: `true`."""
    record: bool
    """The Archive records from the first message. Default: `false`."""
    replica: str | None
    """With `sequencer`, a name. Sinks with one `producer_id` and different replicas run side by side."""
    sequencer: str | None
    """A sequencer's members, such as `0=host:9000,1=host:9100,2=host:9200`, in place of `channel` and the Archive keys."""
    stamp_time: bool
    """Each message's value is the time in nanoseconds since the epoch, which never falls. Default: `false`."""
    stream_id: int
    """The stream within the channel. Default: `10`."""
    wake_readers: bool
    """An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call. Default: `true`."""


class ClusterConfig(TypedDict, total=False):
    """A Cluster session's configuration."""

    aeron_directory_name: str | PathLike[str] | None
    """The media driver's directory. By default Aeron's, or a private one when embedded."""
    binary_mode: bool
    """Replies are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. Default: `false`."""
    cache_event_log: bool
    """Keep what arrives before `start_complete`, and deliver it afterwards. Default: `false`."""
    cache_limit_bytes: int
    """How much is kept of replies that the host has not polled. More is dropped, with a GAP. Default: `16777216`."""
    challenge_response: str | None
    """Sent if the authenticator answers with a challenge."""
    close_timeout_millis: int
    """The longest drain on closing the sink. Default: `5000`."""
    conductor_cpu: int | None
    """The CPU for the library's conductor, a thread that this process's handles on one driver share."""
    copy_payloads: bool
    """No effect: replies are always lent as copies. Default: `false`."""
    credentials: str | None
    """Sent to the cluster's authenticator as it is, and not encrypted."""
    driver: DriverConfig | None
    """The embedded driver's settings."""
    driver_timeout_millis: int
    """Bounds connecting to the driver, and noticing a dead one. Default: `10000`."""
    egress_channel: str | None
    """Where replies come: an address of this host that every member can reach. Port 0 picks a free port."""
    egress_stream_id: int
    """The stream on which replies come. Default: `102`."""
    exclusive_publication: bool
    """It must be true. Default: `true`."""
    fragment_limit: int
    """The most fragments read in one poll. Default: `50`."""
    ingress_channel: str | None
    """The channel to the members. By default `aeron:udp` with `ingress_endpoints`, and else `aeron:ipc`."""
    ingress_endpoints: str | None
    """Each member's id and ingress address, such as `0=host:9002,1=host:9102,2=host:9202`."""
    ingress_stream_id: int
    """The stream on which the members listen. Default: `101`."""
    initial_buffer_capacity: int
    """The largest payload to send. Aeron's own limit, a term / 8, applies too. Default: `4096`."""
    launch_embedded_driver: bool
    """Run Aeron's C driver in this process. Handles with the same directory share it. Default: `false`."""
    max_message_bytes: int
    """A longer reply is a MESSAGE_SKIPPED event. Default: `16777216`."""
    name: str | None
    """Labels logs and counters. By default made from the members' addresses."""
    offer_timeout_nanos: int
    """The longest wait in one offer, which includes the wait for a new leader. Default: `2000000000`."""
    reconnect: bool
    """Open a new session after one is lost. If false, that finishes both handles. Default: `true`."""
    timeout_millis: int
    """Bounds each attempt to open a session. Default: `5000`."""
    wake_readers: bool
    """An offer wakes this library's sources that sleep on the same driver. Default: `true`."""
