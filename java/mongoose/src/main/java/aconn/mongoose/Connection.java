package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Handle;
import aconn.Status;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** A handle that any thread may open and close, any number of times, and that throws nothing when it cannot. */
final class Connection<H extends Handle> {
    private static final long RETRY_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** What another process may put right by starting. */
    private static final Set<Status> WORTH_RETRYING =
            EnumSet.of(Status.DRIVER_LOST, Status.ARCHIVE_FAILED, Status.NO_RECORDING, Status.AMBIGUOUS_RECORDING,
                    Status.CLUSTER_FAILED);

    /** The feed or sink. */
    interface Owner<H> {
        H open();

        /** The handle is about to be used. The connection's monitor is held. */
        default void afterOpen(H handle) {}

        /** The connection's monitor is held. */
        void beforeClose(H handle);

        default void afterClose(H handle, boolean wasClean) {}
    }

    private final Owner<H> owner;
    private final Problems problems;
    private volatile H handle;

    /** Stands for one call of open, until the next close. */
    private volatile Object request;

    Connection(Owner<H> owner, Problems problems) {
        this.owner = owner;
        this.problems = problems;
    }

    /** Null unless open. Another thread may close it at any time, after which its calls throw. */
    H handle() {
        return handle;
    }

    /** Whether it is open, or has been asked to be. */
    boolean isRequested() {
        return request != null;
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
            inBackground(() -> keepTrying(mine));
        }
    }

    /** On another thread, closes this handle if it is still the one in use, and opens a new one. */
    void replace(H failed) {
        inBackground(() -> {
            Object mine;
            synchronized (this) {
                if (handle != failed) {
                    return;
                }
                mine = request;
                handle = null;
                owner.beforeClose(failed);
            }
            release(failed);
            keepTrying(mine);
        });
    }

    private static void inBackground(Runnable task) {
        Thread.ofPlatform().daemon().name("aconn-connect").start(task);
    }

    private void keepTrying(Object mine) {
        do {
            LockSupport.parkNanos(RETRY_NANOS);
        } while (request == mine && !settle(mine, true));
    }

    /** False if it should be tried again. */
    private boolean settle(Object mine, boolean mayRetry) {
        try {
            H opened = owner.open();
            synchronized (this) {
                if (request == mine) {
                    owner.afterOpen(opened);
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
            owner.beforeClose(closing);
        }
        release(closing);
    }

    private void release(H closing) {
        try {
            SharedCluster.close(closing);
            owner.afterClose(closing, true);
        } catch (RuntimeException e) {
            problems.report("did not close cleanly", e);
            owner.afterClose(closing, false);
        }
    }
}
