package aconn;

/** What an event reports. The order is that of the C API's numbers. */
public enum EventKind {
    /** A whole message. */
    MESSAGE,
    /** A session appeared. In LIVE mode, {@code position} is where reading begins. */
    SESSION_JOINED,
    /** A session is gone. In LIVE mode, {@code position} is where reading stopped. */
    SESSION_LEFT,
    /**
     * Messages of a session were missed. {@code value} is the stream bytes missed, or -1 if unknown. In LIVE mode,
     * {@code position} is where reading resumes.
     */
    GAP,
    /** A CATCH_UP source has delivered all that was recorded, and is live. */
    CAUGHT_UP,
    /** An ARCHIVE source has delivered everything. No event follows. */
    REPLAY_ENDED,
    /** The media driver or the Archive was lost. */
    DISCONNECTED,
    /** The source is connected again. */
    RECONNECTED,
    /** A CATCH_UP source left the live stream for the Archive. */
    FELL_BEHIND,
    /**
     * A message was longer than {@code maxMessageBytes}. {@code value} is its length, and {@code position} is just
     * past it.
     */
    MESSAGE_SKIPPED,
    /**
     * A session is now read from another of {@code archives}, or a cluster's log from another member. {@code value} is
     * that one's index in the list, or that member's id.
     */
    ARCHIVE_CHANGED,
    /** A Cluster session has a new leader, whose member id is {@code value}. A GAP of -1 follows. */
    NEW_LEADER;

    private static final EventKind[] ALL = values();

    static EventKind of(int code) {
        return ALL[code];
    }
}
