package aconn;

/** A sink's configuration. */
public final class SinkConfig extends HandleConfig<SinkConfig> {
    /** Starts with every key at its default. */
    public SinkConfig() {}

    // The rest is generated from the schemas: cargo xtask

    /** The longest drain on close. */
    public SinkConfig closeTimeoutMillis(long value) {
        return set("closeTimeoutMillis", value);
    }

    /** A session of its own. If false, it shares the driver's session for this channel and stream. */
    public SinkConfig exclusivePublication(boolean value) {
        return set("exclusivePublication", value);
    }

    /** The largest payload. Aeron's own limit, a term / 8, applies too. */
    public SinkConfig initialBufferCapacity(int value) {
        return set("initialBufferCapacity", value);
    }

    /** How many of {@code archives} must be recording. */
    public SinkConfig minArchives(int value) {
        return set("minArchives", value);
    }

    /** The longest wait in one offer. With {@code sequencer} it is 10 s by default, which outlasts an election. */
    public SinkConfig offerTimeoutNanos(long value) {
        return set("offerTimeoutNanos", value);
    }

    /** A name that lasts across restarts, for exactly-once output. Needs {@code record} or {@code sequencer}. */
    public SinkConfig producerId(String value) {
        return set("producerId", value);
    }

    /** The Archive records from the first message. */
    public SinkConfig record(boolean value) {
        return set("record", value);
    }

    /** With {@code sequencer}, a name. Sinks with one {@code producerId} and different replicas run side by side. */
    public SinkConfig replica(String value) {
        return set("replica", value);
    }

    /** Each message's value is the time in nanoseconds since the epoch, which never falls. */
    public SinkConfig stampTime(boolean value) {
        return set("stampTime", value);
    }

    /** An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call. */
    public SinkConfig wakeReaders(boolean value) {
        return set("wakeReaders", value);
    }
}
