package aconn;

/** What a source is doing. The order is that of the C API's numbers, which begin at 1. */
public enum SourceState {
    /** The source reads the live stream, or has read all there is and waits for a publisher. */
    LIVE,
    /** The source reads from the Archive. */
    REPLAYING,
    /** An ARCHIVE source has read everything. */
    ENDED,
    /** The source has lost the media driver or the Archive, and is trying again. */
    RECONNECTING,
    /** The source is finished for good. */
    FAILED;

    static SourceState of(long code) {
        return values()[(int) code - 1];
    }
}
