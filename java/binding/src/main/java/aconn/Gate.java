package aconn;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Lets one thread at a time into a handle, and none once it is closed.
 *
 * <p>An atomic instruction would cost more than sending a short message, so the thread that uses the handle holds a
 * lease, and passes with plain loads and stores. Another thread pays for both: it revokes the lease, and has the JVM
 * stop the holder for a moment, after which the holder either shows as inside or will see the revocation. A handle
 * that keeps changing threads goes over to an ordinary lock.
 */
final class Gate {
    private static final int MAX_LEASES = 4;
    private static final long PAUSE_NANOS = 50_000;
    private static final VarHandle INSIDE = flag("inside");
    private static final VarHandle REVOKED = flag("revoked");

    /** Stands for the lock. No thread holds it as a lease. */
    private static final Lease LOCKED = new Lease(null);

    private final ReentrantLock lock = new ReentrantLock();
    private Lease lease = LOCKED;
    private int leasesGiven;
    private volatile boolean closed;

    static final class Lease {
        private final Thread holder;
        boolean inside;
        boolean revoked;

        private Lease(Thread holder) {
            this.holder = holder;
        }
    }

    private static VarHandle flag(String name) {
        try {
            return MethodHandles.lookup().findVarHandle(Lease.class, name, boolean.class);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError(name, e);
        }
    }

    /** Waits for this thread's turn. The result goes to {@link #leave}. */
    Lease enter() {
        Lease current = lease;
        if (current.holder == Thread.currentThread() && !current.inside) {
            INSIDE.setOpaque(current, true);
            if (!(boolean) REVOKED.getOpaque(current)) {
                return current;
            }
            INSIDE.setRelease(current, false);
        }
        return enterWithoutLease();
    }

    void leave(Lease entered) {
        if (entered == LOCKED) {
            lock.unlock();
        } else {
            INSIDE.setRelease(entered, false);
        }
    }

    /** Refuses later calls, and waits for the one under way. Only one caller ever returns normally. */
    void close() {
        refuseReentry();
        synchronized (this) {
            refuseIfClosed();
            closed = true;
        }
        lock.lock();
        try {
            revoke();
        } finally {
            lock.unlock();
        }
    }

    void refuseIfClosed() {
        if (closed) {
            throw new IllegalStateException("the handle is closed");
        }
    }

    private void refuseReentry() {
        Lease current = lease;
        if (lock.isHeldByCurrentThread() || current.holder == Thread.currentThread() && current.inside) {
            throw new IllegalStateException("a handler cannot poll, await or close its own source");
        }
    }

    private Lease enterWithoutLease() {
        refuseReentry();
        refuseIfClosed();
        lock.lock();
        boolean keepsLock = false;
        try {
            refuseIfClosed();
            revoke();
            keepsLock = leasesGiven == MAX_LEASES;
            if (!keepsLock) {
                leasesGiven++;
                lease = new Lease(Thread.currentThread());
                lease.inside = true;
            }
            return lease;
        } finally {
            if (!keepsLock) {
                lock.unlock();
            }
        }
    }

    private void revoke() {
        Lease current = lease;
        if (current == LOCKED) {
            return;
        }
        REVOKED.setVolatile(current, true);
        if (current.holder != Thread.currentThread()) {
            // The JVM can walk a thread's stack only by bringing it to a safepoint, which is a full memory barrier.
            current.holder.getStackTrace();
        }
        while ((boolean) INSIDE.getVolatile(current)) {
            LockSupport.parkNanos(PAUSE_NANOS);
        }
        lease = LOCKED;
    }
}
