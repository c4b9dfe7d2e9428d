package aconn.mongoose;

/** The sink's bean properties. Each is the library's key of the same name. */
public interface SinkProperties extends AeronProperties {
    // The rest is generated from the schemas: cargo xtask

    default long getCloseTimeoutMillis() {
        return properties().get("closeTimeoutMillis", 5000L);
    }

    /** The longest drain on close. */
    default void setCloseTimeoutMillis(long value) {
        properties().put("closeTimeoutMillis", value);
    }

    default boolean isExclusivePublication() {
        return properties().get("exclusivePublication", true);
    }

    /** A session of its own. If false, it shares the driver's session for this channel and stream. */
    default void setExclusivePublication(boolean value) {
        properties().put("exclusivePublication", value);
    }

    default int getInitialBufferCapacity() {
        return properties().get("initialBufferCapacity", 4096);
    }

    /** The largest payload. Aeron's own limit, a term / 8, applies too. */
    default void setInitialBufferCapacity(int value) {
        properties().put("initialBufferCapacity", value);
    }

    default int getMinArchives() {
        return properties().get("minArchives", 1);
    }

    /** How many of {@code archives} must be recording. */
    default void setMinArchives(int value) {
        properties().put("minArchives", value);
    }

    default String getName() {
        return properties().get("name", null);
    }

    /** Labels logs and counters. By default made from the channel and stream. */
    default void setName(String value) {
        properties().put("name", value);
    }

    default long getOfferTimeoutNanos() {
        return properties().get("offerTimeoutNanos", 2000000000L);
    }

    /** The longest wait in one offer. With {@code sequencer} it is 10 s by default, which outlasts an election. */
    default void setOfferTimeoutNanos(long value) {
        properties().put("offerTimeoutNanos", value);
    }

    default String getProducerId() {
        return properties().get("producerId", null);
    }

    /** A name that lasts across restarts, for exactly-once output. Needs {@code record} or {@code sequencer}. */
    default void setProducerId(String value) {
        properties().put("producerId", value);
    }

    default boolean isRecord() {
        return properties().get("record", false);
    }

    /** The Archive records from the first message. */
    default void setRecord(boolean value) {
        properties().put("record", value);
    }

    default String getReplica() {
        return properties().get("replica", null);
    }

    /** With {@code sequencer}, a name. Sinks with one {@code producerId} and different replicas run side by side. */
    default void setReplica(String value) {
        properties().put("replica", value);
    }

    default boolean isStampTime() {
        return properties().get("stampTime", false);
    }

    /** Each message's value is the time in nanoseconds since the epoch, which never falls. */
    default void setStampTime(boolean value) {
        properties().put("stampTime", value);
    }

    default boolean isWakeReaders() {
        return properties().get("wakeReaders", true);
    }

    /** An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call. */
    default void setWakeReaders(boolean value) {
        properties().put("wakeReaders", value);
    }
}
