package aconn;

import aconn.Abi.EventLayout;
import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Objects;

/**
 * A view of one message or notice, which reads the payload where Aeron put it. A source reuses one view for all its
 * events, so copy what you keep: outside the handler, every accessor throws {@link IllegalStateException}.
 *
 * <p>Numbers in a payload are read in the machine's byte order, which is little-endian, as in Aeron.
 */
public final class Event {
    private static final Backend MEMORY = Backend.CURRENT;
    private static final int CHUNK_BYTES = 4096;

    private final byte[] chunk = new byte[CHUNK_BYTES];
    private final Source source;
    private Thread reader;

    /** The address of the aconn_event_t, or 0 outside a poll. */
    private long record;

    private long data;
    private int length;

    /** The {@link DirectHandler}'s view of the payload. It has no type here, since Agrona may be absent. */
    Object directBuffer;

    Event(Source source) {
        this.source = source;
    }

    void lend() {
        // Storing a reference costs a garbage collector's barrier.
        if (reader != Thread.currentThread()) {
            reader = Thread.currentThread();
        }
    }

    void moveTo(long address) {
        record = address;
        data = MEMORY.getLong(address + EventLayout.DATA);
        length = MEMORY.getInt(address + EventLayout.LENGTH);
    }

    void expire() {
        record = 0;
    }

    boolean isLentToThisThread() {
        return record != 0 && reader == Thread.currentThread();
    }

    private long record() {
        long address = record;
        if (address == 0 || reader != Thread.currentThread()) {
            throw new IllegalStateException("an event is valid only inside its handler: copy what you keep");
        }
        return address;
    }

    private long payload(int offset, int size) {
        if (offset < 0 || size < 0 || offset > length() - size) {
            throw new IndexOutOfBoundsException(size + " bytes at offset " + offset + " of " + length());
        }
        return data + offset;
    }

    long payloadAddress() {
        record();
        return data;
    }

    private boolean has(int flag) {
        return (MEMORY.getInt(record() + EventLayout.FLAGS) & flag) != 0;
    }

    /** Whether this is a message, as opposed to a notice. */
    public boolean isMessage() {
        return MEMORY.getInt(record() + EventLayout.KIND) == 0;
    }

    /** What happened. */
    public EventKind kind() {
        return EventKind.of(MEMORY.getInt(record() + EventLayout.KIND));
    }

    /** The stream position just past this message. In the Archive modes, a notice carries the last checkpoint's. */
    public long position() {
        return MEMORY.getLong(record() + EventLayout.POSITION);
    }

    /** The recording that holds this message, or -1 if there is none, as with {@code MANY} or {@code archives}. */
    public long recordingId() {
        return MEMORY.getLong(record() + EventLayout.RECORDING_ID);
    }

    /** Where to resume so as to get what follows this event, or null if it belongs to no recording. */
    public Checkpoint checkpoint() {
        return recordingId() < 0 ? null : new Checkpoint(recordingId(), position());
    }

    /**
     * A token for {@link SourceConfig#checkpoint}, which resumes just after this event, with one publisher or many.
     *
     * @throws ConnectorException with {@link Status#INVALID_STATE} in LIVE mode
     */
    public String checkpointToken() {
        return source.tokenAfter(record());
    }

    /** A message's reserved value. For a notice, see its {@link EventKind}. */
    public long value() {
        return MEMORY.getLong(record() + EventLayout.VALUE);
    }

    /** The publisher's session. Order holds within a session only. */
    public int sessionId() {
        return MEMORY.getInt(record() + EventLayout.SESSION_ID);
    }

    /** The stream within the channel. */
    public int streamId() {
        return MEMORY.getInt(record() + EventLayout.STREAM_ID);
    }

    /** Whether the message came from the Archive. */
    public boolean isReplayed() {
        return has(Abi.FLAG_REPLAYED);
    }

    /** Whether {@code binaryMode} is off and the payload is not UTF-8. {@link #bytes} gives it unaltered. */
    public boolean isInvalidUtf8() {
        return has(Abi.FLAG_INVALID_UTF8);
    }

    /** On SESSION_LEFT: the end of the stream was not reached, so messages may be missing. */
    public boolean isUnclean() {
        return has(Abi.FLAG_UNCLEAN);
    }

    /** On DISCONNECTED: the driver dropped this client during the last batch, whose payloads may have changed. */
    public boolean isBatchSuspect() {
        return has(Abi.FLAG_BATCH_SUSPECT);
    }

    /** The payload's length in bytes; 0 for a notice. */
    public int length() {
        record();
        return length;
    }

    /** The payload's byte at an offset. */
    public byte getByte(int offset) {
        return MEMORY.getByte(payload(offset, Byte.BYTES));
    }

    /** The payload's four bytes at an offset, which need not be aligned. */
    public int getInt(int offset) {
        return MEMORY.getInt(payload(offset, Integer.BYTES));
    }

    /** The payload's eight bytes at an offset, which need not be aligned. */
    public long getLong(int offset) {
        return MEMORY.getLong(payload(offset, Long.BYTES));
    }

    /** The payload's eight bytes at an offset, as a double. */
    public double getDouble(int offset) {
        return Double.longBitsToDouble(getLong(offset));
    }

    /** Copies part of the payload. */
    public void getBytes(int offset, byte[] target, int targetOffset, int count) {
        Objects.checkFromIndexSize(targetOffset, count, target.length);
        MEMORY.read(payload(offset, count), target, targetOffset, count);
    }

    /** Appends the payload to the target. If it does not fit, throws and copies nothing. */
    public void copyTo(ByteBuffer target) {
        int total = length();
        if (total > target.remaining()) {
            throw new BufferOverflowException();
        }
        for (int done = 0; done < total; done += CHUNK_BYTES) {
            int count = Math.min(CHUNK_BYTES, total - done);
            getBytes(done, chunk, 0, count);
            target.put(chunk, 0, count);
        }
    }

    /** The payload in a new array. */
    public byte[] bytes() {
        byte[] copy = new byte[length()];
        MEMORY.read(data, copy, 0, copy.length);
        return copy;
    }

    /** The payload as UTF-8 text, with U+FFFD for anything that is not. */
    public String text() {
        int total = length();
        if (total > CHUNK_BYTES) {
            return new String(bytes(), StandardCharsets.UTF_8);
        }
        getBytes(0, chunk, 0, total);
        return new String(chunk, 0, total, StandardCharsets.UTF_8);
    }

    @Override
    public String toString() {
        if (!isLentToThisThread()) {
            return "Event[expired]";
        }
        return kind() + "[session=" + sessionId() + ", position=" + position() + ", length=" + length + "]";
    }
}
