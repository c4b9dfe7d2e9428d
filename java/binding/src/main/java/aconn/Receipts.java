package aconn;

import java.util.concurrent.locks.StampedLock;

/** What became of a sink's messages. Any thread may ask, even while the sink closes, and after it has. */
final class Receipts {
    /** Its monitor guards it. */
    private final Block text = new Block(8192);

    /** Held for reading during each call, and for writing from {@link #close} on. */
    private final StampedLock lock = new StampedLock();

    private final long pointer;

    /** For the thread whose turn it is at the sink. */
    Receipts(Sink sink) {
        sink.unlessFailed(Native.call(Native.RECEIPTS_OPEN, sink.pointer, text.address, 0, 0));
        pointer = text.getLong(0);
    }

    /** Returns a status, or the receipt up to which all from this one on are delivered. Once closed, TIMED_OUT. */
    long await(long receipt, long nanos) {
        long stamp = lock.tryReadLock();
        if (stamp == 0) {
            return Status.TIMED_OUT.code();
        }
        try {
            return Native.call(Native.RECEIPTS_AWAIT, pointer, receipt, nanos, 0);
        } finally {
            lock.unlockRead(stamp);
        }
    }

    /** For a receipt for which {@link #await} gave this status. */
    ConnectorException failure(long receipt, long status) {
        long stamp = lock.tryReadLock();
        if (stamp == 0) {
            return new ConnectorException(status, "the sink is closed");
        }
        try {
            synchronized (text) {
                Native.call(Native.RECEIPTS_CAUSE, pointer, receipt, text.address, text.size);
                return new ConnectorException(status, text.text());
            }
        } finally {
            lock.unlockRead(stamp);
        }
    }

    /** Only one thread may call this, once. */
    void close() {
        lock.writeLock();
        Native.call(Native.RECEIPTS_CLOSE, pointer, 0, 0, 0);
    }
}
