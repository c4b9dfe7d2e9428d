package aconn;

import aconn.Abi.BufferLayout;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Objects;

/**
 * Messages for {@link Sink#tryOffer(Batch)}, which removes those that it publishes. Their room comes back once the
 * batch is empty. It is meant to be reused, by one thread at a time.
 *
 * <p>{@code add} copies a message. It throws {@link IllegalStateException} unless the batch {@link #hasRoomFor} it. A
 * sink with {@code producerId} refuses a batch in which any message was added without a value.
 */
public final class Batch {
    private final int maxMessages;
    private final Block descriptors;
    private final Block payloads;
    private int first;
    private int end;
    private int used;

    /** Just past the last message that was added without a value. */
    private int unvaluedEnd;

    /** Makes room for a number of messages, whose lengths add up to at most {@code maxBytes}. */
    public Batch(int maxMessages, int maxBytes) {
        if (maxMessages < 1 || maxBytes < 0) {
            throw new IllegalArgumentException("no batch holds " + maxMessages + " messages in " + maxBytes + " bytes");
        }
        this.maxMessages = maxMessages;
        descriptors = new Block(Math.multiplyExact(maxMessages, BufferLayout.SIZE));
        payloads = new Block(maxBytes);
    }

    /** Adds text as UTF-8. */
    public Batch add(String message) {
        return add(message.getBytes(StandardCharsets.UTF_8));
    }

    /** As {@link #add(String)}, with a value that subscribers get as {@link Event#value}. */
    public Batch add(String message, long value) {
        return add(message.getBytes(StandardCharsets.UTF_8), value);
    }

    /** Adds an array. */
    public Batch add(byte[] message) {
        return add(message, 0).markLastUnvalued();
    }

    /** As {@link #add(byte[])}, with a value that subscribers get as {@link Event#value}. */
    public Batch add(byte[] message, long value) {
        payloads.put(append(message.length, value), message, 0, message.length);
        return this;
    }

    /** Adds part of an array. */
    public Batch add(byte[] message, int offset, int length) {
        return add(message, offset, length, 0).markLastUnvalued();
    }

    /** Adds part of an array, with a value that subscribers get as {@link Event#value}. */
    public Batch add(byte[] message, int offset, int length, long value) {
        Objects.checkFromIndexSize(offset, length, message.length);
        payloads.put(append(length, value), message, offset, length);
        return this;
    }

    /** Adds the bytes from a buffer's position to its limit, and changes neither. */
    public Batch add(ByteBuffer message) {
        return add(message, 0).markLastUnvalued();
    }

    /** As {@link #add(ByteBuffer)}, with a value that subscribers get as {@link Event#value}. */
    public Batch add(ByteBuffer message, long value) {
        int length = message.remaining();
        payloads.put(append(length, value), message, length);
        return this;
    }

    private Batch markLastUnvalued() {
        unvaluedEnd = end;
        return this;
    }

    boolean hasMessageWithoutValue() {
        return first < unvaluedEnd;
    }

    /** Describes one more message, and returns where its payload goes. */
    private int append(int length, long value) {
        int index = end;
        int at = used;
        if (!fits(index, at, length)) {
            throw new IllegalStateException("the batch has no room for " + length + " more bytes: it has used " + index
                    + " of " + maxMessages + " messages and " + at + " of " + payloads.size + " bytes");
        }
        long descriptor = descriptors.address + (long) index * BufferLayout.SIZE;
        Backend.CURRENT.putLong(descriptor + BufferLayout.DATA, payloads.address + at);
        Backend.CURRENT.putLong(descriptor + BufferLayout.LENGTH, length);
        Backend.CURRENT.putLong(descriptor + BufferLayout.VALUE, value);
        Reference.reachabilityFence(this);
        end = index + 1;
        used = at + length;
        return at;
    }

    private boolean fits(int index, int at, int length) {
        return index < maxMessages && length <= payloads.size - at;
    }

    /** Whether a message of this many bytes can be added. */
    public boolean hasRoomFor(int length) {
        return fits(end, used, length);
    }

    /** The messages not yet published. */
    public int size() {
        return end - first;
    }

    /** Whether every message has been published. */
    public boolean isEmpty() {
        return first == end;
    }

    /** Discards the messages not yet published. */
    public void clear() {
        first = 0;
        end = 0;
        used = 0;
        unvaluedEnd = 0;
    }

    long offerTo(long sink) {
        int from = first;
        long messages = descriptors.address + (long) from * BufferLayout.SIZE;
        long result = Native.call(Native.OFFER_BATCH, sink, messages, Math.max(end - from, 0), 0);
        Reference.reachabilityFence(this);
        return result;
    }

    void remove(int count) {
        first += count;
        if (first >= end) {
            clear();
        }
    }
}
