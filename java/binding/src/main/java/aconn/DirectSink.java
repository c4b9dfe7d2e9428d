package aconn;

import java.lang.ref.Reference;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * A sink's calls for Agrona's buffers, which are what SBE's encoders take. Make one for a sink and keep it. Any thread
 * may use it, and only the futures are garbage. Only programs that use this or {@link DirectHandler} need Agrona.
 *
 * <p>{@code write} builds a message in the stream's own memory, with no copy. The other calls copy one from a buffer,
 * which goes straight to the stream if it is off the heap.
 */
public final class DirectSink {
    /** Builds one message. */
    @FunctionalInterface
    public interface Writer {
        /**
         * Fills the buffer, which is as long as the message. The buffer is emptied when this returns. If this throws,
         * nothing is published. It cannot call the sink, and holds up readers and other writers, so it should be quick.
         */
        void write(MutableDirectBuffer message);
    }

    private final Sink sink;

    /** The sink's gate guards these. */
    private final UnsafeBuffer lent = new UnsafeBuffer(0, 0);

    private final Block claimed = new Block(Long.BYTES);

    /** The sink's own calls go on working, and it is still the sink that is closed. */
    public DirectSink(Sink sink) {
        this.sink = Objects.requireNonNull(sink, "sink");
    }

    /**
     * Publishes a message of {@code length} bytes, which the writer builds in place. If there is no room yet, the
     * writer builds it aside, and it then waits as for {@link Sink#offer(byte[])}. The writer is called at most once.
     *
     * @throws ConnectorException with {@link Status#TOO_LARGE} unless the message fits one frame, which is the MTU less
     *     32 bytes; or with {@link Status#INVALID_STATE} if the sink has a {@code producerId}, and so needs a value
     */
    public long write(int length, Writer writer) {
        return write(length, writer, true);
    }

    /** As {@link #write}, without waiting. With a negative {@link Status} code nothing was published. */
    public long tryWrite(int length, Writer writer) {
        return write(length, writer, false);
    }

    private long write(int length, Writer writer, boolean mayWait) {
        Objects.requireNonNull(writer, "writer");
        if (length < 0) {
            throw new IllegalArgumentException("the length is negative: " + length);
        }
        Gate.Lease lease = sink.gate.enter();
        try {
            long status = sink.unlessFailed(Native.call(Native.CLAIM, sink.pointer, length, claimed.address, 0));
            if (status < 0) {
                return mayWait ? writeAside(length, writer) : status;
            }
            try {
                lend(claimed.getLong(0), length, writer);
            } catch (Throwable e) {
                Native.call(Native.ABORT, sink.pointer, 0, 0, 0);
                throw e;
            }
            long position = Native.call(Native.COMMIT, sink.pointer, 0, 0, 0);
            if (position < 0 && mayWait) {
                throw sink.failure(position);
            }
            return sink.unlessFailed(position);
        } finally {
            sink.gate.leave(lease);
        }
    }

    private long writeAside(int length, Writer writer) {
        long address = sink.stagingFor(length).address;
        // What the writer leaves untouched must not be part of an earlier message.
        lent.wrap(address, length);
        lent.setMemory(0, length, (byte) 0);
        lend(address, length, writer);
        return sink.publish(address, length, true);
    }

    private void lend(long address, int length, Writer writer) {
        lent.wrap(address, length);
        try {
            writer.write(lent);
        } finally {
            lent.wrap(address, 0);
        }
    }

    /** As {@link Sink#offer(byte[], int, int)}. */
    public long offer(DirectBuffer message, int offset, int length) {
        return offer(message, offset, length, true);
    }

    /** As {@link Sink#tryOffer(byte[], int, int)}. */
    public long tryOffer(DirectBuffer message, int offset, int length) {
        return offer(message, offset, length, false);
    }

    private long offer(DirectBuffer message, int offset, int length, boolean mayWait) {
        Gate.Lease lease = sink.gate.enter();
        try {
            return sink.publish(addressOf(message, offset, length), length, mayWait);
        } finally {
            leave(lease, message);
        }
    }

    /** As {@link Sink#offerValue(byte[], int, int, long)}. */
    public long offerValue(DirectBuffer message, int offset, int length, long value) {
        Gate.Lease lease = sink.gate.enter();
        try {
            return sink.publishValue(addressOf(message, offset, length), length, value);
        } finally {
            leave(lease, message);
        }
    }

    /** As {@link Sink#send(byte[], int, int)}. */
    public CompletableFuture<Long> send(DirectBuffer message, int offset, int length) {
        Gate.Lease lease = sink.gate.enter();
        try {
            return sink.track(addressOf(message, offset, length), length, false, 0);
        } finally {
            leave(lease, message);
        }
    }

    /** As {@link Sink#sendValue(byte[], int, int, long)}. */
    public CompletableFuture<Long> sendValue(DirectBuffer message, int offset, int length, long value) {
        Gate.Lease lease = sink.gate.enter();
        try {
            return sink.track(addressOf(message, offset, length), length, true, value);
        } finally {
            leave(lease, message);
        }
    }

    /** Where the library can read these bytes. The bounds are checked even if Agrona's own checks are off. */
    private long addressOf(DirectBuffer message, int offset, int length) {
        Objects.checkFromIndexSize(offset, length, message.capacity());
        byte[] array = message.byteArray();
        if (array == null) {
            return message.addressOffset() + offset;
        }
        int start = Objects.checkFromIndexSize(message.wrapAdjustment() + offset, length, array.length);
        return sink.stage(array, start, length);
    }

    /** The collector frees a direct {@code ByteBuffer}'s memory once nothing refers to it. */
    private void leave(Gate.Lease lease, DirectBuffer message) {
        Reference.reachabilityFence(message);
        sink.gate.leave(lease);
    }
}
