package io.aeron.archive;

import io.aeron.cluster.service.ClusterClock;
import java.util.concurrent.TimeUnit;
import org.agrona.concurrent.HighResolutionClock;

/**
 * Epoch nanoseconds that never go back, so that the log can be searched by time. Where the host's clock is behind,
 * having been set back or being behind the last leader's, this one runs a little slow until that has caught up. It does
 * not stand still, since the consensus module times its heartbeats by it. Only the loop's thread may use it.
 */
final class MemberClock implements ClusterClock {
    /** Reading the host's clock allocates, so it is read this often. */
    private static final long READING_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
    /** While it is ahead, it loses one part in so many. */
    private static final int SLOWING = 16;

    private long readingTicks = System.nanoTime();
    private long reading = HighResolutionClock.epochNanos();
    private long lastTicks = readingTicks;
    private long last = reading;

    @Override
    public long time() {
        long ticks = System.nanoTime();
        if (ticks - readingTicks > READING_NANOS) {
            reading = HighResolutionClock.epochNanos();
            ticks = System.nanoTime();
            readingTicks = ticks;
        }
        long elapsed = ticks - lastTicks;
        lastTicks = ticks;
        last = Math.max(reading + (ticks - readingTicks), last + elapsed - elapsed / SLOWING);
        return last;
    }

    void raiseTo(long timeInLog) {
        last = Math.max(last, timeInLog);
    }

    @Override
    public TimeUnit timeUnit() {
        return TimeUnit.NANOSECONDS;
    }
}
