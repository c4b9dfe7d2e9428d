package aconn;

/**
 * A source's totals and gauges.
 *
 * @param receivedCount messages read
 * @param receivedBytes their payload bytes
 * @param sessionCount sessions now joined
 * @param gapCount GAP events
 * @param reconnectCount times that the connection was rebuilt
 * @param replayedCount messages that came from the Archive
 * @param lagBytes stream bytes not yet read: behind the recordings, or in LIVE mode behind what the driver holds
 * @param state what it is doing
 * @param invalidUtf8Count messages flagged INVALID_UTF8
 * @param skippedCount MESSAGE_SKIPPED events
 * @param uncleanCount SESSION_LEFT events flagged UNCLEAN
 * @param fellBehindCount FELL_BEHIND events
 * @param passedOverCount earlier recordings of the stream that recordings: LATEST left unread
 * @param malformedCount messages on a Cluster's egress that were skipped as short or inconsistent, or in a
 *     sequencer's log as no sink's
 */
public record SourceMetrics(
        long receivedCount,
        long receivedBytes,
        long sessionCount,
        long gapCount,
        long reconnectCount,
        long replayedCount,
        long lagBytes,
        SourceState state,
        long invalidUtf8Count,
        long skippedCount,
        long uncleanCount,
        long fellBehindCount,
        long passedOverCount,
        long malformedCount) {
    static final int FIELDS = 14;

    static SourceMetrics of(long[] fields) {
        return new SourceMetrics(
                fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6],
                SourceState.of(fields[7]), fields[8], fields[9], fields[10], fields[11], fields[12], fields[13]);
    }
}
