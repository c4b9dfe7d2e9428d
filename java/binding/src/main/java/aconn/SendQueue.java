package aconn;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.atomic.AtomicReference;

/**
 * The sends that have not been completed, oldest first. One thread at a time adds, and any may look. If two remove at
 * once, a send can come up a second time, but none is passed over.
 *
 * <p>It is a list of short arrays, and not one ring, since storing into an old array costs a collector's barrier.
 */
final class SendQueue {
    private static final int CHUNK_LENGTH = 256;
    private static final VarHandle SLOT = MethodHandles.arrayElementVarHandle(Send[].class);
    private static final VarHandle REMOVED = findRemoved();

    static final class Chunk {
        private final Send[] sends = new Send[CHUNK_LENGTH];

        /** Itself, once it has left the queue. A dead chunk in the old generation would keep all later ones alive. */
        private volatile Chunk next;

        private int added;
        int removed;

        /** The index of its oldest send that is still in the queue. */
        int firstIndex() {
            return (int) REMOVED.getAcquire(this);
        }

        /** Null if there is none, yet or ever. */
        Send get(int index) {
            return index < CHUNK_LENGTH ? (Send) SLOT.getAcquire(sends, index) : null;
        }

        void removeThrough(int index) {
            REMOVED.setRelease(this, index + 1);
        }
    }

    private Chunk tail = new Chunk();
    private final AtomicReference<Chunk> head = new AtomicReference<>(tail);

    private static VarHandle findRemoved() {
        try {
            return MethodHandles.lookup().findVarHandle(Chunk.class, "removed", int.class);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("removed", e);
        }
    }

    void add(Send send) {
        Chunk chunk = tail;
        if (chunk.added == CHUNK_LENGTH) {
            tail = new Chunk();
            chunk.next = tail;
            chunk = tail;
        }
        SLOT.setRelease(chunk.sends, chunk.added++, send);
    }

    /** The chunk that has the oldest send, if there is one. */
    Chunk firstChunk() {
        while (true) {
            Chunk chunk = head.get();
            Chunk next = chunk.next;
            if (chunk.firstIndex() < CHUNK_LENGTH || next == null) {
                return chunk;
            }
            if (next != chunk && head.compareAndSet(chunk, next)) {
                chunk.next = chunk;
            }
        }
    }

    /** The highest receipt in the queue, or 0. It looks at every send. */
    long lastReceipt() {
        long last = 0;
        for (Chunk chunk = head.get(); chunk != null; ) {
            for (int index = 0; chunk.get(index) != null; index++) {
                last = Math.max(last, chunk.get(index).receipt);
            }
            Chunk next = chunk.next;
            chunk = next == chunk ? head.get() : next;
        }
        return last;
    }

    /** Null if the queue is empty. */
    Send first() {
        while (true) {
            Chunk chunk = firstChunk();
            int index = chunk.firstIndex();
            if (index < CHUNK_LENGTH || chunk.next == null) {
                return chunk.get(index);
            }
        }
    }
}
