package aconn;

/** How to reach the Archive. */
public final class ArchiveConfig extends Settings<ArchiveConfig> {
    /** Starts with every key at its default. */
    public ArchiveConfig() {}

    // The rest is generated from the schemas: cargo xtask

    /** Sent if the authenticator answers with a challenge. */
    public ArchiveConfig challengeResponse(String value) {
        return set("challengeResponse", value);
    }

    /** Where the Archive takes requests. */
    public ArchiveConfig controlRequestChannel(String value) {
        return set("controlRequestChannel", value);
    }

    /** The stream on which the Archive takes requests. */
    public ArchiveConfig controlRequestStreamId(int value) {
        return set("controlRequestStreamId", value);
    }

    /** Where the Archive answers. Port 0 picks a free port. Needed when requests go over UDP. */
    public ArchiveConfig controlResponseChannel(String value) {
        return set("controlResponseChannel", value);
    }

    /** The stream on which the Archive answers. By default a negative one, which no {@code streamId} can equal. */
    public ArchiveConfig controlResponseStreamId(int value) {
        return set("controlResponseStreamId", value);
    }

    /** Sent to the Archive's authenticator as it is, such as {@code user:password}. */
    public ArchiveConfig credentials(String value) {
        return set("credentials", value);
    }

    /** Where this Archive sends replays, in place of the source's {@code replayChannel}. */
    public ArchiveConfig replayChannel(String value) {
        return set("replayChannel", value);
    }

    /** Bounds each request, a replay that makes no progress, and the wait for one of two recordings to stop. */
    public ArchiveConfig timeoutMillis(long value) {
        return set("timeoutMillis", value);
    }
}
