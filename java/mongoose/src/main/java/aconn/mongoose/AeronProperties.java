package aconn.mongoose;

/** The bean properties of both the feed and the sink. Each is the library's key of the same name. */
public interface AeronProperties {
    /** Where the accessors keep their values. */
    PropertyValues properties();

    default java.util.Map<String, Object> getCluster() {
        return properties().cluster();
    }

    /**
     * The keys of a session with an Aeron Cluster, in place of all the other keys. A feed and a sink with equal maps
     * share one session.
     */
    default void setCluster(java.util.Map<String, Object> value) {
        properties().put("cluster", value);
    }

    // The rest is generated from the schemas: cargo xtask

    default String getAeronDirectoryName() {
        return properties().get("aeronDirectoryName", null);
    }

    /** The media driver's directory. By default Aeron's, or a private one when embedded. */
    default void setAeronDirectoryName(String value) {
        properties().put("aeronDirectoryName", value);
    }

    default java.util.Map<String, Object> getArchive() {
        return properties().get("archive", null);
    }

    /** How to reach the Archive. By default the one on this driver, over IPC. */
    default void setArchive(java.util.Map<String, Object> value) {
        properties().put("archive", value);
    }

    default String getArchiveDirectoryName() {
        return properties().get("archiveDirectoryName", "aeron-archive");
    }

    /** Where the embedded Archive keeps its recordings. It is never deleted. */
    default void setArchiveDirectoryName(String value) {
        properties().put("archiveDirectoryName", value);
    }

    default java.util.List<java.util.Map<String, Object>> getArchives() {
        return properties().get("archives", null);
    }

    /** Several Archives, best first, in place of {@code archive}. */
    default void setArchives(java.util.List<java.util.Map<String, Object>> value) {
        properties().put("archives", value);
    }

    default String getChannel() {
        return properties().get("channel", "aeron:ipc");
    }

    /** Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. */
    default void setChannel(String value) {
        properties().put("channel", value);
    }

    default Integer getConductorCpu() {
        return properties().get("conductorCpu", null);
    }

    /** The CPU for the library's conductor, a thread that this process's handles on one driver share. */
    default void setConductorCpu(Integer value) {
        properties().put("conductorCpu", value);
    }

    default java.util.List<String> getDestinations() {
        return properties().get("destinations", java.util.List.of());
    }

    /** The UDP destinations of a channel with {@code control-mode=manual}. */
    default void setDestinations(java.util.List<String> value) {
        properties().put("destinations", value);
    }

    default java.util.Map<String, Object> getDriver() {
        return properties().get("driver", null);
    }

    /** The embedded driver's settings. */
    default void setDriver(java.util.Map<String, Object> value) {
        properties().put("driver", value);
    }

    default long getDriverTimeoutMillis() {
        return properties().get("driverTimeoutMillis", 10000L);
    }

    /** Bounds connecting, and noticing a dead driver. */
    default void setDriverTimeoutMillis(long value) {
        properties().put("driverTimeoutMillis", value);
    }

    default String getEgressChannel() {
        return properties().get("egressChannel", null);
    }

    /** Where a sequencer's or a cluster's members answer. By default it is chosen for this host. */
    default void setEgressChannel(String value) {
        properties().put("egressChannel", value);
    }

    default long getFailoverMillis() {
        return properties().get("failoverMillis", 1000L);
    }

    /** How long one of {@code archives} may be silent before reads and flushes go on without it. */
    default void setFailoverMillis(long value) {
        properties().put("failoverMillis", value);
    }

    default boolean isLaunchEmbeddedArchive() {
        return properties().get("launchEmbeddedArchive", false);
    }

    /** Run Aeron's Archive beside this process, on an embedded driver. */
    default void setLaunchEmbeddedArchive(boolean value) {
        properties().put("launchEmbeddedArchive", value);
    }

    default boolean isLaunchEmbeddedDriver() {
        return properties().get("launchEmbeddedDriver", false);
    }

    /** Run Aeron's C driver in this process. Handles with the same directory share it. */
    default void setLaunchEmbeddedDriver(boolean value) {
        properties().put("launchEmbeddedDriver", value);
    }

    default boolean isReconnect() {
        return properties().get("reconnect", true);
    }

    /** Rebuild after the driver or the Archive is lost. If false, that finishes the handle. */
    default void setReconnect(boolean value) {
        properties().put("reconnect", value);
    }

    default String getSequencer() {
        return properties().get("sequencer", null);
    }

    /** A sequencer's members, such as {@code 0=host:9000,1=host:9100,2=host:9200}, in place of {@code channel} and the Archive keys. */
    default void setSequencer(String value) {
        properties().put("sequencer", value);
    }

    default int getStreamId() {
        return properties().get("streamId", 10);
    }

    /** The stream within the channel. */
    default void setStreamId(int value) {
        properties().put("streamId", value);
    }
}
