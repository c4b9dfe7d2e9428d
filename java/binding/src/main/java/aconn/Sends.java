package aconn;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * Completes a sink's sends, in order. It has two threads, from the first send until the sink has closed.
 *
 * <p>The completer waits for the oldest receipt, and runs the stages that depend on each send. The guard replaces a
 * completer that a stage has kept for a second. A thread that waits for a send also completes those that are known and
 * have no stage, which saves two changes of thread. Whoever completes has the turn, and begins with the oldest.
 */
final class Sends {
    private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

    /** These are counted, and not timed, so that a pause of the whole JVM is not taken for a stage that is stuck. */
    private static final int TICKS_UNTIL_STUCK = 4;

    private static final long NAP_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
    private static final long SHORT_NAP_NANOS = 20_000;

    /** How long a close or an exit waits for stages, once every outcome is known. */
    private static final long STAGES_NANOS = TimeUnit.SECONDS.toNanos(5);

    /** The sends up to {@code receipt} that are still on their way at {@code deadline} fail. */
    private record LastCall(long receipt, long deadline) {}

    private final SendQueue queue = new SendQueue();
    private final Receipts receipts;
    private final long closeTimeoutNanos;
    private final Thread guard = PlatformThreads.create("send-guard", this::guard);
    private final AtomicReference<Thread> turn = new AtomicReference<>();
    private final AtomicBoolean isFinished = new AtomicBoolean();
    private volatile Thread completer;
    private volatile boolean isCompleterAsleep;

    /** A waiting thread has just completed its own send. While that goes on, the completer keeps off the cores. */
    private volatile boolean wasHelped;

    private volatile boolean isSinkClosed;
    private volatile LastCall lastCall;

    /** For the thread whose turn it is at the sink. */
    Sends(Sink sink) {
        receipts = new Receipts(sink);
        closeTimeoutNanos = Math.min(Handle.nanosOf(sink.traits.closeTimeout()), Long.MAX_VALUE / 4);
        replaceCompleter();
        guard.start();
    }

    /** For the thread whose turn it is at the sink. */
    Send add(Send send) {
        queue.add(send);
        if (isCompleterAsleep) {
            isCompleterAsleep = false;
            LockSupport.unpark(completer);
        }
        return send;
    }

    /** Comes before the caller parks, for up to {@code nanos}, until this send is done. */
    void beforeWaitFor(Send send, long nanos) {
        if (turn.get() == Thread.currentThread()) {
            // The caller is a stage of an earlier send, and would wait for itself.
            replaceCompleter();
            return;
        }
        completeKnown(false);
        if (!send.isDone() && !PlatformThreads.isCallerVirtual()) {
            receipts.await(send.receipt, Math.min(nanos / 8, NAP_NANOS));
            completeKnown(false);
        }
        wasHelped = send.isDone();
        if (!send.isDone()) {
            LockSupport.unpark(completer);
        }
    }

    /** Completes the oldest sends for as long as their outcomes are known. False if another thread has the turn. */
    private boolean completeKnown(boolean runsStages) {
        Thread self = Thread.currentThread();
        if (!turn.compareAndSet(null, self)) {
            return false;
        }
        try {
            long deliveredThrough = 0;
            SendQueue.Chunk chunk = queue.firstChunk();
            for (int index = chunk.firstIndex(); ; index++) {
                Send send = chunk.get(index);
                if (send == null) {
                    chunk = queue.firstChunk();
                    index = chunk.firstIndex();
                    send = chunk.get(index);
                }
                if (send == null || !runsStages && send.getNumberOfDependents() > 0) {
                    return true;
                }
                if (send.receipt > deliveredThrough) {
                    deliveredThrough = receipts.await(send.receipt, 0);
                }
                if (send instanceof Send.Refused refused) {
                    refused.fail();
                } else if (send.receipt <= deliveredThrough) {
                    send.complete(send.position);
                } else if (!fail(send, deliveredThrough)) {
                    return true;
                }
                if (turn.get() != self) {
                    return true;
                }
                chunk.removeThrough(index);
                deliveredThrough = Math.max(deliveredThrough, 0);
            }
        } finally {
            turn.compareAndSet(self, null);
        }
    }

    /** False if the send is still on its way. */
    private boolean fail(Send send, long status) {
        if (status != Status.TIMED_OUT.code()) {
            send.completeExceptionally(receipts.failure(send.receipt, status));
        } else if (nanosUntilGivenUp(send) <= 0) {
            send.completeExceptionally(new ConnectorException(Status.DATA_LOST.code(),
                    "the JVM is exiting, and the message may not have been delivered within closeTimeoutMillis"));
        } else {
            return false;
        }
        return true;
    }

    /** Once the JVM is exiting, nothing will close the sink, and a shutdown hook may be waiting for the send. */
    private long nanosUntilGivenUp(Send send) {
        if (!DrainAtExit.hasBegun()) {
            return Long.MAX_VALUE;
        }
        LastCall call = lastCall;
        if (call == null || call.receipt < send.receipt) {
            call = new LastCall(Math.max(send.receipt, queue.lastReceipt()), System.nanoTime() + closeTimeoutNanos);
            lastCall = call;
        }
        return call.deadline - System.nanoTime();
    }

    private void complete() {
        while (completer == Thread.currentThread()) {
            // A stage may have left the flag set, with which no park would last.
            Thread.interrupted();
            boolean isLastLook = isSinkClosed;
            Send first = queue.first();
            if (first == null && isLastLook) {
                finish();
                return;
            } else if (wasHelped) {
                wasHelped = false;
                LockSupport.parkNanos(NAP_NANOS);
            } else if (first == null) {
                sleepUntilSend();
            } else {
                receipts.await(first.receipt, Math.max(0, Math.min(nanosUntilGivenUp(first), TICK_NANOS)));
                if (!completeKnown(true)) {
                    LockSupport.parkNanos(SHORT_NAP_NANOS);
                }
            }
        }
    }

    /** A sender pays for no fence, so it can miss the flag while this thread misses its send. Hence the second look. */
    private void sleepUntilSend() {
        isCompleterAsleep = true;
        if (queue.first() == null) {
            LockSupport.parkNanos(NAP_NANOS);
        }
        if (queue.first() == null && isCompleterAsleep && !isSinkClosed) {
            LockSupport.parkNanos(TICKS_UNTIL_STUCK * TICK_NANOS);
        }
        isCompleterAsleep = false;
    }

    private void finish() {
        if (isFinished.compareAndSet(false, true)) {
            receipts.close();
            LockSupport.unpark(guard);
        }
    }

    private void guard() {
        Send watched = null;
        int ticks = 0;
        while (!isFinished.get()) {
            Send first = queue.first();
            boolean isInStage = first != null && first == watched && first.isDone() && turn.get() != null;
            watched = first;
            ticks = isInStage ? ticks + 1 : 0;
            if (ticks == TICKS_UNTIL_STUCK || hasCompleterDied()) {
                ticks = 0;
                try {
                    replaceCompleter();
                } catch (OutOfMemoryError noThread) {
                    // The completer counts as dead, so the next tick tries again.
                }
            }
            Thread.interrupted();
            LockSupport.parkNanos(TICK_NANOS);
        }
    }

    /** Of an error, such as a full heap, or at birth, if the JVM could start no more threads. */
    private synchronized boolean hasCompleterDied() {
        return !completer.isAlive() && !isFinished.get();
    }

    /** The thread that had the turn notices once its stage returns, and completes nothing more. */
    private synchronized void replaceCompleter() {
        Thread next = PlatformThreads.create("send", this::complete);
        completer = next;
        turn.set(null);
        next.start();
    }

    /** Comes after the library has closed the sink, and so knows every outcome. Waits for the stages. */
    void onSinkClosed() {
        isSinkClosed = true;
        LockSupport.unpark(completer);
        // A stage that closes the sink leaves the later sends until it has returned.
        if (turn.get() != Thread.currentThread()) {
            awaitBriefly(isFinished::get);
        }
    }

    /** Comes after the exit's drain. Waits for the stages of the sends that were open. */
    void awaitAtExit() {
        awaitBriefly(() -> queue.first() == null);
    }

    private static void awaitBriefly(BooleanSupplier isOver) {
        boolean wasInterrupted = false;
        for (long start = System.nanoTime(), waited = 0; waited < STAGES_NANOS && !isOver.getAsBoolean(); ) {
            wasInterrupted |= Thread.interrupted();
            Handle.pause(waited, STAGES_NANOS);
            waited = System.nanoTime() - start;
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
