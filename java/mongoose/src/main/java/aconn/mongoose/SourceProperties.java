package aconn.mongoose;

import aconn.SourceConfig;

/** The feed's bean properties. Each is the library's key of the same name. */
public interface SourceProperties extends AeronProperties {
    default void setMode(SourceConfig.Mode value) {
        setMode(value.name());
    }

    default String getMode() {
        return properties().get("mode", "LIVE");
    }

    default void setMode(String value) {
        properties().put("mode", value);
    }

    default String getReplayChannel() {
        return properties().get("replayChannel", "aeron:ipc");
    }

    default void setReplayChannel(String value) {
        properties().put("replayChannel", value);
    }

    default int getFragmentLimit() {
        return properties().get("fragmentLimit", 50);
    }

    default void setFragmentLimit(int value) {
        properties().put("fragmentLimit", value);
    }

    default boolean isBinaryMode() {
        return properties().get("binaryMode", false);
    }

    default void setBinaryMode(boolean value) {
        properties().put("binaryMode", value);
    }

    default boolean isCacheEventLog() {
        return properties().get("cacheEventLog", false);
    }

    default void setCacheEventLog(boolean value) {
        properties().put("cacheEventLog", value);
    }

    default long getCacheLimitBytes() {
        return properties().get("cacheLimitBytes", 16L << 20);
    }

    default void setCacheLimitBytes(long value) {
        properties().put("cacheLimitBytes", value);
    }

    default boolean isCopyPayloads() {
        return properties().get("copyPayloads", false);
    }

    default void setCopyPayloads(boolean value) {
        properties().put("copyPayloads", value);
    }

    default int getMaxMessageBytes() {
        return properties().get("maxMessageBytes", 16 << 20);
    }

    default void setMaxMessageBytes(int value) {
        properties().put("maxMessageBytes", value);
    }

    default String getRecordings() {
        return properties().get("recordings", "LATEST");
    }

    default void setRecordings(String value) {
        properties().put("recordings", value);
    }

    default Long getRecordingId() {
        return properties().get("recordingId", null);
    }

    default void setRecordingId(Long value) {
        properties().put("recordingId", value);
    }

    default Long getStartPosition() {
        return properties().get("startPosition", null);
    }

    default void setStartPosition(Long value) {
        properties().put("startPosition", value);
    }

    default long getFallBehindMillis() {
        return properties().get("fallBehindMillis", 500L);
    }

    default void setFallBehindMillis(long value) {
        properties().put("fallBehindMillis", value);
    }
}
