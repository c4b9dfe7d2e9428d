package aconn;

import java.util.Map;
import java.util.WeakHashMap;

/**
 * Tells apart the threads that share a sink, so that a flush and a receipt can answer for a thread's own messages. The
 * library cannot do that alone: virtual threads share OS threads, and move between them. The sink's gate guards this.
 */
final class Callers {
    private static final class Caller {
        final long id;

        /** Of its last accepted message, as of its last turn. */
        long receipt;

        Caller(long id) {
            this.id = id;
        }
    }

    private final long sink;
    private final Map<Thread, Caller> known = new WeakHashMap<>();
    private long lastId;
    private Thread thread;
    private Caller current;

    /** The sink's receipt when it was last looked at. Any rise since then is the current caller's. */
    private long lastReceipt;

    Callers(long sink) {
        this.sink = sink;
    }

    void beginTurn() {
        if (thread == Thread.currentThread()) {
            return;
        }
        creditCurrent();
        Caller next = known.get(Thread.currentThread());
        if (next == null) {
            next = new Caller(++lastId);
            known.put(Thread.currentThread(), next);
        }
        Native.call(Native.SET_CALLER, sink, next.id, 0, 0);
        current = next;
        thread = Thread.currentThread();
    }

    long ownReceipt() {
        creditCurrent();
        return current.receipt;
    }

    private void creditCurrent() {
        long receipt = Native.call(Native.RECEIPT, sink, 0, 0, 0);
        if (current != null && receipt != lastReceipt) {
            current.receipt = receipt;
        }
        lastReceipt = receipt;
    }
}
