package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Handle;
import aconn.Status;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** A handle that any thread may open and close, any number of times, and that throws nothing when it cannot. */
final class Connection<H extends Handle> {
    private static final long RETRY_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** What another process may put right by starting. */
    private static final Set<Status> WORTH_RETRYING =
            EnumSet.of(Status.DRIVER_LOST, Status.ARCHIVE_FAILED, Status.NO_RECORDING, Status.AMBIGUOUS_RECORDING,
                    Status.CLUSTER_FAILED);

    private final Supplier<H> opener;
    private final Consumer<H> beforeClose;
    private final Problems problems;
    private volatile H handle;

    /** Stands for one call of open, until the next close. */
    private volatile Object request;

    Connection(Supplier<H> opener, Consumer<H> beforeClose, Problems problems) {
        this.opener = opener;
        this.beforeClose = beforeClose;
        this.problems = problems;
    }

    /** Null unless open. Another thread may close it at any time, after which its calls throw. */
    H handle() {
        return handle;
    }

    /** Tries once on this thread and then, if {@code mayRetry}, on another until it succeeds or is closed. */
    void open(boolean mayRetry) {
        Object mine = new Object();
        synchronized (this) {
            if (request != null) {
                return;
            }
            request = mine;
        }
        if (!settle(mine, mayRetry)) {
            Thread.ofPlatform().daemon().name("aconn-connect").start(() -> {
                do {
                    LockSupport.parkNanos(RETRY_NANOS);
                } while (request == mine && !settle(mine, true));
            });
        }
    }

    /** False if it should be tried again. */
    private boolean settle(Object mine, boolean mayRetry) {
        try {
            H opened = opener.get();
            synchronized (this) {
                if (request == mine) {
                    handle = opened;
                    return true;
                }
            }
            SharedCluster.close(opened);
            return true;
        } catch (RuntimeException | LinkageError e) {
            boolean retries = mayRetry && e instanceof ConnectorException failure
                    && (failure.isRetryable() || WORTH_RETRYING.contains(failure.status()));
            problems.report(retries ? "cannot start yet, and keeps trying" : "cannot start", e);
            return !retries;
        }
    }

    void close() {
        H closing;
        synchronized (this) {
            closing = handle;
            handle = null;
            request = null;
            if (closing == null) {
                return;
            }
            beforeClose.accept(closing);
        }
        try {
            SharedCluster.close(closing);
        } catch (RuntimeException e) {
            problems.report("did not close cleanly", e);
        }
    }
}
