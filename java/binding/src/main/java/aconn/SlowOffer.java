package aconn;

import java.util.concurrent.TimeUnit;

/**
 * A sink's offer that may have to wait. It waits in steps, so that a close or an interrupt can end it, and so that a
 * virtual thread can pause in Java. The sink's gate guards it.
 */
final class SlowOffer {
    private static final long STEP_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
    private static final long LAST_ATTEMPT = -1;

    /** The SlowOffer of src/jni/sink.rs, and its fields' offsets. */
    private static final int SIZE = 64;

    private static final int DATA = 0;
    private static final int LENGTH = 8;
    private static final int HAS_VALUE = 16;
    private static final int VALUE = 24;
    private static final int HAS_BEGUN = 32;

    private final Block offer = new Block(SIZE);
    private final Handle sink;
    private final long timeoutNanos;

    SlowOffer(Handle sink, long timeoutNanos) {
        this.sink = sink;
        this.timeoutNanos = timeoutNanos;
    }

    /** Returns the position past the message, or throws. */
    long publish(long payload, int length, boolean hasValue, long value) {
        offer.putLong(DATA, payload);
        offer.putLong(LENGTH, length);
        offer.putLong(HAS_VALUE, hasValue ? 1 : 0);
        offer.putLong(VALUE, value);
        offer.putLong(HAS_BEGUN, 0);
        long result = step(timeoutNanos == 0 || sink.gate.wasWaitInterrupted() ? LAST_ATTEMPT : 0);
        if (result == Status.TIMED_OUT.code()) {
            result = waitForRoom();
        }
        if (result < 0) {
            throw sink.failure(result);
        }
        return result;
    }

    private long step(long nanos) {
        return Native.call(Native.CONTINUE_OFFER, sink.pointer, offer.address, nanos, 0);
    }

    private long waitForRoom() {
        boolean isVirtual = PlatformThreads.isCallerVirtual();
        // An earlier interrupt is put aside, since a thread that has been told to stop may have last messages to send.
        boolean wasInterrupted = Thread.interrupted();
        try {
            long start = System.nanoTime();
            for (long waited = 0; waited < timeoutNanos; waited = System.nanoTime() - start) {
                if (isVirtual) {
                    Handle.pause(waited, timeoutNanos);
                }
                long result = step(isVirtual ? 0 : Math.min(timeoutNanos - waited, STEP_NANOS));
                if (result != Status.TIMED_OUT.code()) {
                    return result;
                }
                sink.gate.refuseIfClosed();
                if (Thread.currentThread().isInterrupted()) {
                    break;
                }
            }
            return step(LAST_ATTEMPT);
        } finally {
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }
}
