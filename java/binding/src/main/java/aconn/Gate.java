package aconn;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;

/**
 * Lets one thread at a time into a handle, and none once it is closed.
 *
 * <p>An atomic instruction would cost more than sending a short message, so the thread that uses the handle holds a
 * lease, and passes with plain loads and stores. Another thread pays for both: it revokes the lease, and has the
 * kernel run a memory barrier on every thread, after which the holder either shows as inside or will see the
 * revocation. A handle that keeps changing threads goes over to an ordinary lock, and so do all if there is no barrier.
 */
final class Gate {
    private static final int MAX_LEASES = 4;
    private static final long PAUSE_NANOS = 50_000;
    private static final long GIVE_WAY_NANOS = 1_000_000;
    private static final VarHandle INSIDE = flag("inside");
    private static final VarHandle REVOKED = flag("revoked");

    /** Stands for the lock. No thread holds it as a lease. */
    private static final Lease LOCKED = new Lease(null);

    private static final BooleanSupplier MEMBARRIER = Jni.membarrier() ? Jni::membarrier : null;

    private final ReentrantLock lock = new ReentrantLock();
    private final BooleanSupplier barrier;
    private Lease lease = LOCKED;
    private int leasesLeft;
    private boolean wasWaitInterrupted;
    private volatile boolean closed;
    private volatile Runnable onTurn = () -> {};

    /** The library must have been loaded. */
    Gate() {
        this(MEMBARRIER);
    }

    /** The barrier is null if there is none, and gives false if it is refused. */
    Gate(BooleanSupplier barrier) {
        this.barrier = barrier;
        leasesLeft = barrier == null ? 0 : MAX_LEASES;
    }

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

    /** The task runs inside the gate, at the start of each turn that may follow another thread's. */
    void onChangeOfThread(Runnable task) {
        onTurn = task;
    }

    /** Waits for this thread's turn. The result goes to {@link #leave}. */
    Lease enter() {
        Lease current = lease;
        if (current.holder == Thread.currentThread() && !current.inside) {
            // Opaque accesses stay in program order, which is all that the barrier needs of this side.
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

    /** For the thread that is inside: whether an interrupt came while it waited for this turn. */
    boolean wasWaitInterrupted() {
        return wasWaitInterrupted;
    }

    /** Between two turns of a long wait. The lock is unfair, so this thread would take it again at once. */
    void giveWay() {
        if (lock.hasQueuedThreads()) {
            LockSupport.parkNanos(GIVE_WAY_NANOS);
        } else {
            Thread.yield();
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
            throw new IllegalStateException(
                    "a handler cannot poll, await or close its own source, and a writer cannot call its own sink");
        }
    }

    private Lease enterWithoutLease() {
        refuseReentry();
        refuseIfClosed();
        boolean wasInterrupted = Thread.currentThread().isInterrupted();
        lock.lock();
        boolean keepsLock = false;
        try {
            refuseIfClosed();
            revoke();
            onTurn.run();
            wasWaitInterrupted = !wasInterrupted && Thread.currentThread().isInterrupted();
            // With a lease, this thread's next turn would not pass here, and would find the same answer.
            keepsLock = leasesLeft == 0 || wasWaitInterrupted;
            if (!keepsLock) {
                leasesLeft--;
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
        // All that a thread did is visible once it is seen to have ended.
        if (current.holder != Thread.currentThread() && current.holder.isAlive() && !barrier.getAsBoolean()) {
            leasesLeft = 0;
            throw new IllegalStateException("the kernel now refuses membarrier, so this handle cannot be taken from "
                    + current.holder + " until that thread has called it again or ended");
        }
        // An interrupted thread cannot park, and a virtual one would keep the carrier that the holder needs to leave.
        boolean wasInterrupted = false;
        while ((boolean) INSIDE.getVolatile(current)) {
            wasInterrupted |= Thread.interrupted();
            LockSupport.parkNanos(PAUSE_NANOS);
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
        lease = LOCKED;
    }
}
