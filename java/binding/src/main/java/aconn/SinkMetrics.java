package aconn;

/**
 * A sink's totals.
 *
 * @param publishedCount messages accepted
 * @param droppedCount messages that an offer gave up on, and those that any call refused as too large
 * @param notConnectedRetryCount attempts within an offer that found no subscriber
 * @param publishedBytes payload bytes accepted
 * @param backPressureCount calls that met back-pressure
 * @param unconfirmedBytes stream bytes, frame headers included, that were accepted and may never have left
 * @param reconnectCount times that the publication was rebuilt
 * @param repeatCount messages accepted and not published, since an earlier sink of this producerId had recorded them
 */
public record SinkMetrics(
        long publishedCount,
        long droppedCount,
        long notConnectedRetryCount,
        long publishedBytes,
        long backPressureCount,
        long unconfirmedBytes,
        long reconnectCount,
        long repeatCount) {
    static final int FIELDS = 8;

    static SinkMetrics of(long[] fields) {
        return new SinkMetrics(
                fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], fields[7]);
    }
}
