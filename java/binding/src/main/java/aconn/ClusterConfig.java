package aconn;

/** A Cluster session's configuration. */
public final class ClusterConfig extends Settings<ClusterConfig> {
    /** Starts with every key at its default. */
    public ClusterConfig() {}

    // The rest is generated from the schemas: cargo xtask

    /** The media driver's directory. By default Aeron's, or a private one when embedded. */
    public ClusterConfig aeronDirectoryName(String value) {
        return set("aeronDirectoryName", value);
    }

    /** Replies are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged. */
    public ClusterConfig binaryMode(boolean value) {
        return set("binaryMode", value);
    }

    /** Keep what arrives before {@code startComplete}, and deliver it afterwards. */
    public ClusterConfig cacheEventLog(boolean value) {
        return set("cacheEventLog", value);
    }

    /** How much is kept of replies that the host has not polled. More is dropped, with a GAP. */
    public ClusterConfig cacheLimitBytes(long value) {
        return set("cacheLimitBytes", value);
    }

    /** Sent if the authenticator answers with a challenge. */
    public ClusterConfig challengeResponse(String value) {
        return set("challengeResponse", value);
    }

    /** The longest drain on closing the sink. */
    public ClusterConfig closeTimeoutMillis(long value) {
        return set("closeTimeoutMillis", value);
    }

    /** The CPU for the library's conductor, a thread that this process's handles on one driver share. */
    public ClusterConfig conductorCpu(int value) {
        return set("conductorCpu", value);
    }

    /** No effect: replies are always lent as copies. */
    public ClusterConfig copyPayloads(boolean value) {
        return set("copyPayloads", value);
    }

    /** Sent to the cluster's authenticator as it is, and not encrypted. */
    public ClusterConfig credentials(String value) {
        return set("credentials", value);
    }

    /** The embedded driver's settings. */
    public ClusterConfig driver(DriverConfig value) {
        return set("driver", value);
    }

    /** Bounds connecting to the driver, and noticing a dead one. */
    public ClusterConfig driverTimeoutMillis(long value) {
        return set("driverTimeoutMillis", value);
    }

    /** Where replies come: an address of this host that every member can reach. Port 0 picks a free port. */
    public ClusterConfig egressChannel(String value) {
        return set("egressChannel", value);
    }

    /** The stream on which replies come. */
    public ClusterConfig egressStreamId(int value) {
        return set("egressStreamId", value);
    }

    /** It must be true. */
    public ClusterConfig exclusivePublication(boolean value) {
        return set("exclusivePublication", value);
    }

    /** The most fragments read in one poll. */
    public ClusterConfig fragmentLimit(int value) {
        return set("fragmentLimit", value);
    }

    /** The channel to the members. By default {@code aeron:udp} with {@code ingressEndpoints}, and else {@code aeron:ipc}. */
    public ClusterConfig ingressChannel(String value) {
        return set("ingressChannel", value);
    }

    /** Each member's id and ingress address, such as {@code 0=host:9002,1=host:9102,2=host:9202}. */
    public ClusterConfig ingressEndpoints(String value) {
        return set("ingressEndpoints", value);
    }

    /** The stream on which the members listen. */
    public ClusterConfig ingressStreamId(int value) {
        return set("ingressStreamId", value);
    }

    /** The largest payload to send. Aeron's own limit, a term / 8, applies too. */
    public ClusterConfig initialBufferCapacity(int value) {
        return set("initialBufferCapacity", value);
    }

    /** Run Aeron's C driver in this process. Handles with the same directory share it. */
    public ClusterConfig launchEmbeddedDriver(boolean value) {
        return set("launchEmbeddedDriver", value);
    }

    /** A longer reply is a MESSAGE_SKIPPED event. */
    public ClusterConfig maxMessageBytes(int value) {
        return set("maxMessageBytes", value);
    }

    /** Labels logs and counters. By default made from the members' addresses. */
    public ClusterConfig name(String value) {
        return set("name", value);
    }

    /** The longest wait in one offer, which includes the wait for a new leader. */
    public ClusterConfig offerTimeoutNanos(long value) {
        return set("offerTimeoutNanos", value);
    }

    /** Open a new session after one is lost. If false, that finishes both handles. */
    public ClusterConfig reconnect(boolean value) {
        return set("reconnect", value);
    }

    /** Bounds each attempt to open a session. */
    public ClusterConfig timeoutMillis(long value) {
        return set("timeoutMillis", value);
    }

    /** An offer wakes this library's sources that sleep on the same driver. */
    public ClusterConfig wakeReaders(boolean value) {
        return set("wakeReaders", value);
    }
}
