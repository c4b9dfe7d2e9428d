package aconn;

/**
 * A session with an Aeron Cluster: an ordinary sink to its service, and an ordinary source of the replies.
 *
 * <p>The cluster acknowledges nothing. After {@link EventKind#NEW_LEADER} or {@link EventKind#SESSION_LEFT}, any
 * message that the service has not answered may be lost.
 */
public final class Cluster implements AutoCloseable {
    private final Sink ingress;
    private final Source egress;

    private Cluster(String json) {
        long[] pointers = Handle.create(LogReader.Subject.CLUSTER, json, Native::connectCluster);
        // The ingress keeps the log's reader that `create` has retained, and this is for the egress.
        LogReader.retain();
        ingress = new Sink(pointers[0], SinkTraits.of(json, true));
        egress = new Source(pointers[1]);
    }

    /**
     * Returns once the session is open.
     *
     * @throws ConnectorException with the cause
     */
    public static Cluster connect(ClusterConfig config) {
        return connect(config.toJson());
    }

    /** As {@link #connect(ClusterConfig)}, from the JSON object that the C API takes. */
    public static Cluster connect(String json) {
        return PlatformThreads.call(() -> new Cluster(json));
    }

    /** Sends to the service. */
    public Sink ingress() {
        return ingress;
    }

    /** Reads the service's replies. */
    public Source egress() {
        return egress;
    }

    /**
     * Closes both handles, which ends the session. Call this, or else close each of them.
     *
     * @throws ConnectorException as {@link Sink#close}; both are freed all the same
     */
    @Override
    public void close() {
        try (egress) {
            ingress.close();
        }
    }
}
