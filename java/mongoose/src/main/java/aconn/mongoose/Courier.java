package aconn.mongoose;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The thread that keeps an outbox moving while no handler calls its sink, and says when it is stuck. */
final class Courier {
    private static final long BUSY_PAUSE_NANOS = 500_000;
    private static final long IDLE_PAUSE_NANOS = 5_000_000;
    private static final long STUCK_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final Outbox outbox;
    private final Problems problems;
    private volatile Thread thread;

    Courier(Outbox outbox, Problems problems) {
        this.outbox = outbox;
        this.problems = problems;
    }

    synchronized void start() {
        if (thread == null) {
            thread = Thread.ofPlatform().daemon().name("aconn-outbox").unstarted(this::run);
            thread.start();
        }
    }

    synchronized void stop() {
        thread = null;
    }

    private void run() {
        long settled = outbox.settled();
        long movedAt = System.nanoTime();
        while (thread == Thread.currentThread()) {
            if (outbox.advance()) {
                continue;
            }
            if (!outbox.hasUnsent() || outbox.settled() != settled) {
                settled = outbox.settled();
                movedAt = System.nanoTime();
            } else if (System.nanoTime() - movedAt > STUCK_NANOS) {
                problems.report("keeps messages that it cannot send yet, and its feeds wait", outbox.whyUnsent());
                movedAt = System.nanoTime();
            }
            LockSupport.parkNanos(outbox.hasUnsent() ? BUSY_PAUSE_NANOS : IDLE_PAUSE_NANOS);
        }
    }
}
