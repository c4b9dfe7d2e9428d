package aconn.mongoose;

import aconn.SourceConfig;

/** The feed's bean properties. Each is the library's key of the same name. */
public interface SourceProperties extends AeronProperties {
    default void setMode(SourceConfig.Mode value) {
        setMode(value.name());
    }

    // The rest is generated from the schemas: cargo xtask

    default boolean isAwaitRecording() {
        return properties().get("awaitRecording", false);
    }

    /** A CATCH_UP source may be created before any recording exists. */
    default void setAwaitRecording(boolean value) {
        properties().put("awaitRecording", value);
    }

    default boolean isBinaryMode() {
        return properties().get("binaryMode", false);
    }

    /** Payloads are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. */
    default void setBinaryMode(boolean value) {
        properties().put("binaryMode", value);
    }

    default boolean isCacheEventLog() {
        return properties().get("cacheEventLog", false);
    }

    /** Keep what arrives before {@code startComplete}, and deliver it afterwards. */
    default void setCacheEventLog(boolean value) {
        properties().put("cacheEventLog", value);
    }

    default long getCacheLimitBytes() {
        return properties().get("cacheLimitBytes", 16777216L);
    }

    /** How much {@code cacheEventLog} keeps before it stops reading. */
    default void setCacheLimitBytes(long value) {
        properties().put("cacheLimitBytes", value);
    }

    default String getCheckpoint() {
        return properties().get("checkpoint", null);
    }

    /** A token to resume from. It overrides {@code recordings}. */
    default void setCheckpoint(String value) {
        properties().put("checkpoint", value);
    }

    default String getClusterChallengeResponse() {
        return properties().get("clusterChallengeResponse", null);
    }

    /** Sent if the cluster's authenticator answers with a challenge. */
    default void setClusterChallengeResponse(String value) {
        properties().put("clusterChallengeResponse", value);
    }

    default String getClusterCredentials() {
        return properties().get("clusterCredentials", null);
    }

    /** With {@code clusterLog}, sent to the cluster's authenticator as it is, and not encrypted. */
    default void setClusterCredentials(String value) {
        properties().put("clusterCredentials", value);
    }

    default String getClusterLog() {
        return properties().get("clusterLog", null);
    }

    /** The consensus endpoints of any Aeron Cluster's members, whose committed log is read. */
    default void setClusterLog(String value) {
        properties().put("clusterLog", value);
    }

    default int getConsensusStreamId() {
        return properties().get("consensusStreamId", 108);
    }

    /** With {@code clusterLog}, the stream on which the members talk to each other. */
    default void setConsensusStreamId(int value) {
        properties().put("consensusStreamId", value);
    }

    default boolean isCopyPayloads() {
        return properties().get("copyPayloads", false);
    }

    /** Lend copies, which nothing can spoil. Always so with {@code tether=false}. */
    default void setCopyPayloads(boolean value) {
        properties().put("copyPayloads", value);
    }

    default String getDeliver() {
        return properties().get("deliver", "RECEIVED");
    }

    /** Deliver a message once it is RECEIVED, or only once it is RECORDED. */
    default void setDeliver(String value) {
        properties().put("deliver", value);
    }

    default long getFallBehindMillis() {
        return properties().get("fallBehindMillis", 500L);
    }

    /** How long a source may lag before it goes back to the Archive (CATCH_UP), or is left behind ({@code tether=false}). */
    default void setFallBehindMillis(long value) {
        properties().put("fallBehindMillis", value);
    }

    default int getFragmentLimit() {
        return properties().get("fragmentLimit", 50);
    }

    /** The most fragments read in one poll. */
    default void setFragmentLimit(int value) {
        properties().put("fragmentLimit", value);
    }

    default String getFrom() {
        return properties().get("from", null);
    }

    /** The first value to deliver: a whole number, or an RFC 3339 time. It implies {@code recordings: ALL}. */
    default void setFrom(String value) {
        properties().put("from", value);
    }

    default int getGatherNanos() {
        return properties().get("gatherNanos", 0);
    }

    /** After a poll has caught up with a burst, the next spins until this much has passed. 3000 suits IPC. */
    default void setGatherNanos(int value) {
        properties().put("gatherNanos", value);
    }

    default Long getLast() {
        return properties().get("last", null);
    }

    /** With no checkpoint, begin this many messages before the end. */
    default void setLast(Long value) {
        properties().put("last", value);
    }

    default int getMaxMessageBytes() {
        return properties().get("maxMessageBytes", 16777216);
    }

    /** A longer message is a MESSAGE_SKIPPED event. */
    default void setMaxMessageBytes(int value) {
        properties().put("maxMessageBytes", value);
    }

    default String getMode() {
        return properties().get("mode", "LIVE");
    }

    /** LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags. */
    default void setMode(String value) {
        properties().put("mode", value);
    }

    default String getOrder() {
        return properties().get("order", "PUBLISHER");
    }

    /** Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE. */
    default void setOrder(String value) {
        properties().put("order", value);
    }

    default String getPublishers() {
        return properties().get("publishers", "ONE");
    }

    /** Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once. */
    default void setPublishers(String value) {
        properties().put("publishers", value);
    }

    default Long getRecordingId() {
        return properties().get("recordingId", null);
    }

    /** The recording of a checkpoint. Alone, it means that recording's start. */
    default void setRecordingId(Long value) {
        properties().put("recordingId", value);
    }

    default String getRecordings() {
        return properties().get("recordings", "LATEST");
    }

    /** Where to start with no checkpoint: the LATEST recording, or ALL from the first. */
    default void setRecordings(String value) {
        properties().put("recordings", value);
    }

    default String getReplayChannel() {
        return properties().get("replayChannel", "aeron:ipc");
    }

    /** Where the Archive sends replays. Port 0 picks a free port. */
    default void setReplayChannel(String value) {
        properties().put("replayChannel", value);
    }

    default boolean isSkipMissing() {
        return properties().get("skipMissing", false);
    }

    /** Recorded data that was removed before it was read is a GAP event, instead of a failure. */
    default void setSkipMissing(boolean value) {
        properties().put("skipMissing", value);
    }

    default Long getStartPosition() {
        return properties().get("startPosition", null);
    }

    /** The position of a checkpoint. */
    default void setStartPosition(Long value) {
        properties().put("startPosition", value);
    }

    default java.util.List<Integer> getStreamIds() {
        return properties().get("streamIds", java.util.List.of());
    }

    /** With {@code sequencer}, several streams in their one order, in place of {@code streamId}. */
    default void setStreamIds(java.util.List<Integer> value) {
        properties().put("streamIds", value);
    }

    default String getUntil() {
        return properties().get("until", null);
    }

    /** The first value not to deliver, in mode ARCHIVE: a whole number, or an RFC 3339 time. */
    default void setUntil(String value) {
        properties().put("until", value);
    }

    default Integer getValueOffset() {
        return properties().get("valueOffset", null);
    }

    /** Each message's value is the little-endian 64-bit number at this offset of its payload. */
    default void setValueOffset(Integer value) {
        properties().put("valueOffset", value);
    }

    default boolean isValuesAreTimes() {
        return properties().get("valuesAreTimes", false);
    }

    /** Values are nanoseconds since the epoch, though no mark says so. */
    default void setValuesAreTimes(boolean value) {
        properties().put("valuesAreTimes", value);
    }

    default boolean isValuesRise() {
        return properties().get("valuesRise", false);
    }

    /** Values never decrease within a publication, so a range may be searched for. */
    default void setValuesRise(boolean value) {
        properties().put("valuesRise", value);
    }
}
