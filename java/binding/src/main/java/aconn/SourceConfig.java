package aconn;

/** A source's configuration. */
public final class SourceConfig extends HandleConfig<SourceConfig> {
    /** Starts with every key at its default. */
    public SourceConfig() {}

    /** Resumes after a checkpoint. Null means that there is none. */
    public SourceConfig startFrom(Checkpoint checkpoint) {
        return checkpoint == null
                ? set("recordingId", null).set("startPosition", null)
                : recordingId(checkpoint.recordingId()).startPosition(checkpoint.position());
    }

    /** The first value to deliver. */
    public SourceConfig from(long value) {
        return set("from", value);
    }

    /** The first time to deliver, of a stream whose sink has {@code stampTime}. */
    public SourceConfig from(java.time.Instant time) {
        return set("from", time);
    }

    /** The first value not to deliver. */
    public SourceConfig until(long value) {
        return set("until", value);
    }

    /** The first time not to deliver. */
    public SourceConfig until(java.time.Instant time) {
        return set("until", time);
    }

    // The rest is generated from the schemas: cargo xtask

    /** A CATCH_UP source may be created before any recording exists. */
    public SourceConfig awaitRecording(boolean value) {
        return set("awaitRecording", value);
    }

    /** Payloads are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. */
    public SourceConfig binaryMode(boolean value) {
        return set("binaryMode", value);
    }

    /** Keep what arrives before {@code startComplete}, and deliver it afterwards. */
    public SourceConfig cacheEventLog(boolean value) {
        return set("cacheEventLog", value);
    }

    /** How much {@code cacheEventLog} keeps before it stops reading. */
    public SourceConfig cacheLimitBytes(long value) {
        return set("cacheLimitBytes", value);
    }

    /** A token to resume from. It overrides {@code recordings}. */
    public SourceConfig checkpoint(String value) {
        return set("checkpoint", value);
    }

    /** Sent if the cluster's authenticator answers with a challenge. */
    public SourceConfig clusterChallengeResponse(String value) {
        return set("clusterChallengeResponse", value);
    }

    /** With {@code clusterLog}, sent to the cluster's authenticator as it is, and not encrypted. */
    public SourceConfig clusterCredentials(String value) {
        return set("clusterCredentials", value);
    }

    /** The consensus endpoints of any Aeron Cluster's members, whose committed log is read. */
    public SourceConfig clusterLog(String value) {
        return set("clusterLog", value);
    }

    /** With {@code clusterLog}, the stream on which the members talk to each other. */
    public SourceConfig consensusStreamId(int value) {
        return set("consensusStreamId", value);
    }

    /** Lend copies, which nothing can spoil. Always so with {@code tether=false}. */
    public SourceConfig copyPayloads(boolean value) {
        return set("copyPayloads", value);
    }

    /** Deliver a message once it is RECEIVED, or only once it is RECORDED. */
    public enum Deliver { RECEIVED, RECORDED }

    /** Deliver a message once it is RECEIVED, or only once it is RECORDED. */
    public SourceConfig deliver(Deliver value) {
        return set("deliver", value);
    }

    /** How long a source may lag before it goes back to the Archive (CATCH_UP), or is left behind ({@code tether=false}). */
    public SourceConfig fallBehindMillis(long value) {
        return set("fallBehindMillis", value);
    }

    /** The most fragments read in one poll. */
    public SourceConfig fragmentLimit(int value) {
        return set("fragmentLimit", value);
    }

    /** The first value to deliver: a whole number, or an RFC 3339 time. It implies {@code recordings: ALL}. */
    public SourceConfig from(String value) {
        return set("from", value);
    }

    /** After a poll has caught up with a burst, the next spins until this much has passed. 3000 suits IPC. */
    public SourceConfig gatherNanos(int value) {
        return set("gatherNanos", value);
    }

    /** With no checkpoint, begin this many messages before the end. */
    public SourceConfig last(long value) {
        return set("last", value);
    }

    /** A longer message is a MESSAGE_SKIPPED event. */
    public SourceConfig maxMessageBytes(int value) {
        return set("maxMessageBytes", value);
    }

    /** LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags. */
    public enum Mode { LIVE, ARCHIVE, CATCH_UP }

    /** LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags. */
    public SourceConfig mode(Mode value) {
        return set("mode", value);
    }

    /** Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE. */
    public enum Order { PUBLISHER, VALUE }

    /** Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE. */
    public SourceConfig order(Order value) {
        return set("order", value);
    }

    /** Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once. */
    public enum Publishers { ONE, MANY }

    /** Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once. */
    public SourceConfig publishers(Publishers value) {
        return set("publishers", value);
    }

    /** The recording of a checkpoint. Alone, it means that recording's start. */
    public SourceConfig recordingId(long value) {
        return set("recordingId", value);
    }

    /** Where to start with no checkpoint: the LATEST recording, or ALL from the first. */
    public enum Recordings { LATEST, ALL }

    /** Where to start with no checkpoint: the LATEST recording, or ALL from the first. */
    public SourceConfig recordings(Recordings value) {
        return set("recordings", value);
    }

    /** Where the Archive sends replays. Port 0 picks a free port. */
    public SourceConfig replayChannel(String value) {
        return set("replayChannel", value);
    }

    /** Recorded data that was removed before it was read is a GAP event, instead of a failure. */
    public SourceConfig skipMissing(boolean value) {
        return set("skipMissing", value);
    }

    /** The position of a checkpoint. */
    public SourceConfig startPosition(long value) {
        return set("startPosition", value);
    }

    /** With {@code sequencer}, several streams in their one order, in place of {@code streamId}. */
    public SourceConfig streamIds(java.util.List<Integer> value) {
        return set("streamIds", value);
    }

    /** The first value not to deliver, in mode ARCHIVE: a whole number, or an RFC 3339 time. */
    public SourceConfig until(String value) {
        return set("until", value);
    }

    /** Each message's value is the little-endian 64-bit number at this offset of its payload. */
    public SourceConfig valueOffset(int value) {
        return set("valueOffset", value);
    }

    /** Values are nanoseconds since the epoch, though no mark says so. */
    public SourceConfig valuesAreTimes(boolean value) {
        return set("valuesAreTimes", value);
    }

    /** Values never decrease within a publication, so a range may be searched for. */
    public SourceConfig valuesRise(boolean value) {
        return set("valuesRise", value);
    }
}
