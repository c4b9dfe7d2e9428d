package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Sink;
import aconn.Status;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** A sink's handle from one start to the next stop. It still answers for its messages once the handle is closed. */
final class Life {
    enum Verdict {
        PENDING,
        CONFIRMED,
        LOST
    }

    private enum Stage {
        OPEN,
        CLOSING,
        ALL_DELIVERED,
        IN_DOUBT
    }

    final Sink sink;

    /** Added to the handle's receipts, so that they go on from those of the life before. */
    final long base;

    private final AtomicLong highestLetGo = new AtomicLong(Long.MIN_VALUE);
    private final AtomicBoolean isBeingReplaced = new AtomicBoolean();
    private final CountDownLatch closed = new CountDownLatch(1);
    private volatile Stage stage = Stage.OPEN;
    private volatile long lastReceipt;

    /** A close says nothing of a loss that a flush has reported. */
    private volatile boolean hasReportedLoss;

    Life(Sink sink, Life before) {
        this.sink = sink;
        base = before == null ? 0 : before.base + before.lastReceipt + 1;
    }

    void noteLetGo(long value) {
        highestLetGo.accumulateAndGet(value, Math::max);
    }

    /** The highest value that it accepted and that cannot be sent again, or else the lowest that there is. */
    long highestLetGo() {
        return highestLetGo.get();
    }

    boolean isBeingReplaced() {
        return isBeingReplaced.get();
    }

    /** True only once. */
    boolean claimReplacement() {
        return isBeingReplaced.compareAndSet(false, true);
    }

    void beforeClose() {
        stage = Stage.CLOSING;
        try {
            lastReceipt = sink.receipt();
        } catch (ConnectorException panic) {
            hasReportedLoss = true;
        }
    }

    void afterClose(boolean hasDrained) {
        stage = hasDrained ? Stage.ALL_DELIVERED : Stage.IN_DOUBT;
        closed.countDown();
    }

    /** The handle's receipt for the calling thread's last message; or, after a stop, for all of this life. */
    long ownReceipt() {
        try {
            long receipt = sink.ownReceipt();
            return stage == Stage.OPEN ? receipt : lastReceipt;
        } catch (IllegalStateException | ConnectorException closedOrPanicked) {
            return lastReceipt;
        }
    }

    /** As {@link Sink#flush}. */
    boolean flush(Duration timeout) {
        try {
            return sink.flush(timeout);
        } catch (ConnectorException e) {
            hasReportedLoss = true;
            throw e;
        }
    }

    /** Throws only if the sink has failed for good. */
    Verdict await(long receipt, Duration timeout) {
        long start = System.nanoTime();
        try {
            if (stage == Stage.OPEN) {
                return sink.awaitReceipt(receipt, timeout) ? Verdict.CONFIRMED : Verdict.PENDING;
            }
        } catch (ConnectorException e) {
            if (e.status() == Status.DATA_LOST || e.status() == Status.EXPIRED) {
                return Verdict.LOST;
            }
            throw e;
        } catch (IllegalStateException closedMeanwhile) {
            // The close has the answer.
        }
        try {
            closed.await(TimeUnit.NANOSECONDS.convert(timeout) - (System.nanoTime() - start), TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        return verdictOfClose();
    }

    Verdict verdictOfClose() {
        return switch (stage) {
            case OPEN, CLOSING -> Verdict.PENDING;
            case ALL_DELIVERED -> hasReportedLoss ? Verdict.LOST : Verdict.CONFIRMED;
            case IN_DOUBT -> Verdict.LOST;
        };
    }
}
