package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.ref.Reference;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;

/**
 * What sources and sinks share. Any thread may call a handle: calls take turns, and are fastest when one thread makes
 * them all. Metrics never wait for a turn. After {@link #close}, every call throws {@link IllegalStateException}.
 */
public abstract sealed class Handle implements AutoCloseable permits Source, Sink {
    private static final int SCRATCH_BYTES = 8192;

    /** A long wait is made of these, so that a close or an interrupt can end it. */
    private static final long WAIT_SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

    /** A wait in Java pauses for an eighth of the time that it has taken so far, within these bounds. */
    private static final long MIN_PAUSE_NANOS = 10_000;

    private static final long MAX_PAUSE_NANOS = 1_000_000;

    final Gate gate = new Gate();
    final long pointer;
    private final Native.Common functions;

    /** Its monitor guards it and {@link #freed}. */
    private final Block scratch = new Block(SCRATCH_BYTES);

    private boolean freed;

    Handle(Native.Common functions, long pointer) {
        this.functions = functions;
        this.pointer = pointer;
    }

    static long create(Native.Common functions, LogReader.Subject subject, String json) {
        return create(subject, json, (config, out, error, capacity) ->
                Native.call(functions.create(), config, out, error, capacity))[0];
    }

    /** A C function that makes handles. At {@code out} there is room for two pointers. */
    interface Creator {
        long call(long config, long out, long error, long capacity);
    }

    /** If it succeeds, it has retained the {@link LogReader} for one handle, whose close releases that. */
    static long[] create(LogReader.Subject subject, String json, Creator creator) {
        if (json.indexOf('\0') >= 0) {
            throw new ConnectorException(Status.INVALID_CONFIG.code(), "the configuration holds a NUL character");
        }
        if (json.contains("launchEmbeddedArchive")) {
            AeronJar.handToLibrary();
        }
        Block config = Block.of(json);
        Block out = new Block(2 * Long.BYTES);
        Block error = new Block(SCRATCH_BYTES);
        LogReader.retain();
        LogReader.claim(subject, config);
        long status = creator.call(config.address, out.address, error.address, error.size);
        Reference.reachabilityFence(config);
        if (status < 0) {
            LogReader.release();
            throw new ConnectorException(status, error.text());
        }
        Reference.reachabilityFence(error);
        return new long[] {out.getLong(0), out.getLong(Long.BYTES)};
    }

    /** The cause of the last failure, or an empty string. */
    public final String lastError() {
        synchronized (scratch) {
            callOutOfTurn(functions.lastError(), scratch.address, scratch.size);
            return scratch.text();
        }
    }

    final long[] readMetrics(int count) {
        synchronized (scratch) {
            callOutOfTurn(functions.metrics(), scratch.address, count * Long.BYTES);
            return IntStream.range(0, count).mapToLong(index -> scratch.getLong(index * Long.BYTES)).toArray();
        }
    }

    /** Calls a function that may run beside any other but close. It must not wait, since a close waits for it. */
    final long callOutOfTurn(MethodHandle function, long first, long second) {
        synchronized (scratch) {
            if (freed) {
                gate.refuseIfClosed();
            }
            return Native.call(function, pointer, first, second, 0);
        }
    }

    final ConnectorException failure(long status) {
        return new ConnectorException(status, lastError());
    }

    /** Passes success and the statuses that mean "try again". Throws the others. */
    final long unlessFailed(long result) {
        if (result <= Status.FIRST_FAILURE) {
            throw failure(result);
        }
        return result;
    }

    /** Calls a function that waits. False if the time ran out, or the thread is interrupted. */
    final boolean waitFor(MethodHandle function, Duration timeout) {
        return waitFor(function, timeout, () -> false);
    }

    /** Once {@code isEnough}, the function is called one last time, for a failure that it may have to report. */
    final boolean waitFor(MethodHandle function, Duration timeout, BooleanSupplier isEnough) {
        long limit = nanosOf(timeout);
        long start = System.nanoTime();
        long left = limit;
        boolean isLast = false;
        // A virtual thread only asks the library, and pauses in Java, since a native wait would keep its carrier.
        boolean isVirtual = PlatformThreads.isCallerVirtual();
        while (true) {
            Gate.Lease lease = gate.enter();
            try {
                long slice = isLast || isVirtual ? 0 : Math.min(left, WAIT_SLICE_NANOS);
                if (isReady() || unlessFailed(Native.call(function, pointer, slice, 0, 0)) >= 0 || isLast) {
                    return true;
                }
            } finally {
                gate.leave(lease);
            }
            left = limit - (System.nanoTime() - start);
            isLast = isEnough.getAsBoolean();
            if (!isLast && (left <= 0 || Thread.currentThread().isInterrupted())) {
                return false;
            }
            if (!isVirtual) {
                gate.giveWay();
            } else if (!isLast) {
                pause(limit - left, limit);
            }
        }
    }

    /** Between two looks of a wait that has taken {@code waited} of its {@code limit} nanoseconds. */
    static void pause(long waited, long limit) {
        long pause = Math.max(MIN_PAUSE_NANOS, Math.min(waited / 8, MAX_PAUSE_NANOS));
        LockSupport.parkNanos(Math.min(pause, limit - waited));
    }

    static long nanosOf(Duration timeout) {
        if (timeout.isNegative()) {
            throw new IllegalArgumentException("the timeout is negative: " + timeout);
        }
        return TimeUnit.NANOSECONDS.convert(timeout);
    }

    /** Whether a wait is over without asking the library. */
    boolean isReady() {
        return false;
    }

    void afterClose(boolean wasClean) {}

    /** Throws a loss that only the binding knows of. */
    void reportAtClose() {}

    /**
     * Ends any wait, lets any other call finish, and frees the handle. A sink first drains, for up to
     * {@code closeTimeoutMillis}, and completes its sends.
     *
     * @throws ConnectorException with {@link Status#DATA_LOST} if a sink left messages behind; it is freed all the same
     * @throws IllegalStateException if it is already closed
     */
    @Override
    public final void close() {
        gate.close();
        synchronized (scratch) {
            freed = true;
        }
        long status = PlatformThreads.call(() -> {
            long result = Native.call(functions.close(), pointer, 0, 0, 0);
            LogReader.release();
            return result;
        });
        afterClose(status >= 0);
        if (status < 0) {
            throw new ConnectorException(status, "closed, but accepted messages may not have been delivered");
        }
        reportAtClose();
    }
}
