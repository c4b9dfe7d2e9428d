package aconn;

/**
 * The keys that sources and sinks share.
 *
 * @param <S> the type that setters return
 */
public abstract class HandleConfig<S extends HandleConfig<S>> extends Settings<S> {
    HandleConfig() {}

    // The rest is generated from the schemas: cargo xtask

    /** The media driver's directory. By default Aeron's, or a private one when embedded. */
    public final S aeronDirectoryName(String value) {
        return set("aeronDirectoryName", value);
    }

    /** How to reach the Archive. By default the one on this driver, over IPC. */
    public final S archive(ArchiveConfig value) {
        return set("archive", value);
    }

    /** Where the embedded Archive keeps its recordings. It is never deleted. */
    public final S archiveDirectoryName(String value) {
        return set("archiveDirectoryName", value);
    }

    /** Several Archives, best first, in place of {@code archive}. */
    public final S archives(java.util.List<ArchiveConfig> value) {
        return set("archives", value);
    }

    /** Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy. */
    public final S channel(String value) {
        return set("channel", value);
    }

    /** The CPU for the library's conductor, a thread that this process's handles on one driver share. */
    public final S conductorCpu(int value) {
        return set("conductorCpu", value);
    }

    /** The UDP destinations of a channel with {@code control-mode=manual}. */
    public final S destinations(java.util.List<String> value) {
        return set("destinations", value);
    }

    /** The embedded driver's settings. */
    public final S driver(DriverConfig value) {
        return set("driver", value);
    }

    /** Bounds connecting, and noticing a dead driver. */
    public final S driverTimeoutMillis(long value) {
        return set("driverTimeoutMillis", value);
    }

    /** Where a sequencer's or a cluster's members answer. By default it is chosen for this host. */
    public final S egressChannel(String value) {
        return set("egressChannel", value);
    }

    /** How long one of {@code archives} may be silent before reads and flushes go on without it. */
    public final S failoverMillis(long value) {
        return set("failoverMillis", value);
    }

    /** Run Aeron's Archive beside this process, on an embedded driver. */
    public final S launchEmbeddedArchive(boolean value) {
        return set("launchEmbeddedArchive", value);
    }

    /** Run Aeron's C driver in this process. Handles with the same directory share it. */
    public final S launchEmbeddedDriver(boolean value) {
        return set("launchEmbeddedDriver", value);
    }

    /** Labels logs and counters. By default made from the channel and stream. */
    public final S name(String value) {
        return set("name", value);
    }

    /** Rebuild after the driver or the Archive is lost. If false, that finishes the handle. */
    public final S reconnect(boolean value) {
        return set("reconnect", value);
    }

    /** A sequencer's members, such as {@code 0=host:9000,1=host:9100,2=host:9200}, in place of {@code channel} and the Archive keys. */
    public final S sequencer(String value) {
        return set("sequencer", value);
    }

    /** The stream within the channel. */
    public final S streamId(int value) {
        return set("streamId", value);
    }
}
