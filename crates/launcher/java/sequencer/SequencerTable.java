package io.aeron.archive;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.agrona.DirectBuffer;
import org.agrona.ExpandableArrayBuffer;
import org.agrona.collections.Int2ObjectHashMap;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * The producers' table, and the rule by which each envelope of the log changes it. Every reader runs the same rule,
 * from {@code aconn_protocol::sequencer}, which describes it. The two are held together by the vectors beside that
 * module.
 */
final class SequencerTable {
    static final int HEAD_LENGTH = 8;
    static final int TABLE_PART = 32;

    /** The magic "ASEQ", and version 1. The kind is the next byte. */
    private static final long HEAD = 0x01_5145_5341L;

    private static final int CLAIM = 1;
    private static final int DATA = 2;
    private static final int RELEASE = 3;
    private static final int GREETING = 16;
    private static final int ANSWER = 17;

    // Offsets in envelopes and replies alike.
    private static final int KIND = 5;
    private static final int LIFE = 8;
    private static final int ID = 16;
    private static final int PREVIOUS = 24;
    private static final int BODY = 32;

    private static final int NAMES = BODY + 2;
    private static final int RECORD_HEADER_LENGTH = 16;

    // Offsets in replies.
    private static final int LAST = 32;
    private static final int OWNER = 40;
    private static final int IDENTITY = 48;
    private static final int MAX_ENVELOPE = 56;
    private static final int VERDICT = 60;
    private static final int ANSWERED_KIND = 61;
    private static final int REPLY_LENGTH = 64;

    private static final long NO_VALUE = Long.MIN_VALUE;
    private static final int MAX_NAMED = 16_384;
    private static final int MAX_UNNAMED = 4_096;
    private static final int MAX_SEATS = 8;

    /** In the order of their codes. */
    private enum Verdict {
        ACCEPTED,
        CONTESTED,
        FULL,
        UNKNOWN,
        FENCED,
        GAP
    }

    /** A name has one character for each byte. Only a producer with no name is found by its {@code life}. */
    private record Key(int streamId, String name, long life) {}

    private static final class Seat {
        final String replica;
        long owner;
        long stamp;

        Seat(String replica) {
            this.replica = replica;
        }
    }

    private static final class Producer {
        final int id;
        final Key key;
        final List<Seat> seats = new ArrayList<>(1);
        long last = NO_VALUE;

        Producer(int id, Key key) {
            this.id = id;
            this.key = key;
        }

        boolean isNamed() {
            return !key.name.isEmpty();
        }

        Seat seatOwnedBy(long life) {
            for (int index = 0; index < seats.size(); index++) {
                if (seats.get(index).owner == life) {
                    return seats.get(index);
                }
            }
            return null;
        }

        Seat seatOf(String replica) {
            return seats.stream().filter(seat -> seat.replica.equals(replica)).findFirst().orElse(null);
        }
    }

    /** What the last call of {@link #apply} or {@link #greet} has to send. */
    final UnsafeBuffer reply = new UnsafeBuffer(new byte[REPLY_LENGTH]);

    private final Int2ObjectHashMap<Producer> byId = new Int2ObjectHashMap<>();
    private final Map<Key, Producer> named = new HashMap<>();
    private final Map<Key, Producer> unnamed = new HashMap<>();
    private final int maxEnvelope;

    private long identity;
    private long clock;
    private int nextId = 1;

    SequencerTable(int maxEnvelope) {
        this.maxEnvelope = maxEnvelope;
    }

    static long head(int kind) {
        return HEAD | (long) kind << (KIND * Byte.SIZE);
    }

    void greet() {
        reply.setMemory(0, REPLY_LENGTH, (byte) 0);
        finishReply(GREETING);
    }

    /** False if the payload is malformed. It then changes nothing, and has no reply. */
    boolean apply(DirectBuffer buffer, int offset, int length) {
        long life = length < BODY ? 0 : buffer.getLong(offset + LIFE, LITTLE_ENDIAN);
        if (life == 0) {
            return false;
        }
        reply.putBytes(0, buffer, offset, BODY);
        reply.putLong(LAST, NO_VALUE, LITTLE_ENDIAN);
        reply.putLong(OWNER, 0);
        long head = buffer.getLong(offset, LITTLE_ENDIAN);
        Verdict verdict = null;
        if (head == head(DATA)) {
            verdict = applyData(life, buffer, offset, length);
        } else if (head == head(CLAIM)) {
            verdict = applyClaim(life, buffer, offset, length);
        } else if (head == head(RELEASE) && length == BODY) {
            verdict = release(life, byId.get(buffer.getInt(offset + ID, LITTLE_ENDIAN)));
        }
        if (verdict == null) {
            return false;
        }
        reply.putByte(VERDICT, (byte) verdict.ordinal());
        reply.putByte(ANSWERED_KIND, buffer.getByte(offset + KIND));
        finishReply(ANSWER);
        return true;
    }

    private void finishReply(int kind) {
        reply.putLong(0, head(kind), LITTLE_ENDIAN);
        reply.putLong(IDENTITY, identity, LITTLE_ENDIAN);
        reply.putInt(MAX_ENVELOPE, maxEnvelope, LITTLE_ENDIAN);
    }

    /** Null if it is malformed. */
    private Verdict applyData(long life, DirectBuffer buffer, int offset, int length) {
        long previous = buffer.getLong(offset + PREVIOUS, LITTLE_ENDIAN);
        long highest = previous;
        for (int at = BODY; at < length; ) {
            if (length - at < RECORD_HEADER_LENGTH) {
                return null;
            }
            long value = buffer.getLong(offset + at, LITTLE_ENDIAN);
            // Read as one number, a negative length or anything in the word after it is out of range.
            long payloadLength = buffer.getLong(offset + at + Long.BYTES, LITTLE_ENDIAN);
            at += RECORD_HEADER_LENGTH;
            if (value <= highest || payloadLength < 0 || payloadLength > ((length - at) & -Long.BYTES)) {
                return null;
            }
            at += ((int) payloadLength + Long.BYTES - 1) & -Long.BYTES;
            highest = value;
        }
        Producer producer = byId.get(buffer.getInt(offset + ID, LITTLE_ENDIAN));
        Seat seat = producer == null ? null : producer.seatOwnedBy(life);
        if (seat == null && (producer == null || !producer.isNamed())) {
            return Verdict.UNKNOWN;
        }
        Verdict verdict = seat == null ? Verdict.FENCED : previous > producer.last ? Verdict.GAP : Verdict.ACCEPTED;
        if (verdict == Verdict.ACCEPTED) {
            seat.stamp = ++clock;
            producer.last = Math.max(producer.last, highest);
        }
        reply.putLong(LAST, producer.last, LITTLE_ENDIAN);
        return verdict;
    }

    /** Null if it is malformed. */
    private Verdict applyClaim(long life, DirectBuffer buffer, int offset, int length) {
        if (length < NAMES) {
            return null;
        }
        int nameLength = Byte.toUnsignedInt(buffer.getByte(offset + BODY));
        int replicaLength = Byte.toUnsignedInt(buffer.getByte(offset + BODY + 1));
        if (length != NAMES + nameLength + replicaLength || (nameLength == 0 && replicaLength > 0)) {
            return null;
        }
        ByteBuffer names = ByteBuffer.allocate(nameLength + replicaLength);
        buffer.getBytes(offset + NAMES, names.array());
        int streamId = buffer.getInt(offset + ID, LITTLE_ENDIAN);
        Key key = new Key(streamId, text(names, nameLength), nameLength == 0 ? life : 0);
        String replica = text(names, replicaLength);
        Verdict verdict = claim(key, replica, life, buffer.getLong(offset + PREVIOUS, LITTLE_ENDIAN));

        Producer producer = indexOf(key).get(key);
        reply.putInt(ID, producer == null ? 0 : producer.id, LITTLE_ENDIAN);
        reply.putLong(LAST, producer == null ? NO_VALUE : producer.last, LITTLE_ENDIAN);
        reply.putLong(OWNER, ownerOf(producer, replica), LITTLE_ENDIAN);
        return verdict;
    }

    private Verdict claim(Key key, String replica, long life, long expectedOwner) {
        Producer producer = indexOf(key).get(key);
        long owner = ownerOf(producer, replica);
        if (key.name.isEmpty()) {
            if (producer == null && unnamed.size() >= MAX_UNNAMED) {
                Comparator<Producer> byStamp = Comparator.comparingLong(it -> it.seats.get(0).stamp);
                remove(unnamed.values().stream().min(byStamp).orElseThrow());
            }
        } else if (owner != life && owner != expectedOwner) {
            return Verdict.CONTESTED;
        } else if (producer == null && named.size() >= MAX_NAMED) {
            return Verdict.FULL;
        }
        producer = producer == null ? add(new Producer(newId(), key)) : producer;
        Seat seat = producer.seatOf(replica);
        if (seat == null) {
            if (producer.seats.size() >= MAX_SEATS) {
                producer.seats.remove(Collections.min(producer.seats, Comparator.comparingLong(it -> it.stamp)));
            }
            seat = new Seat(replica);
            producer.seats.add(seat);
        }
        seat.owner = life;
        seat.stamp = ++clock;
        identity = identity == 0 ? life : identity;
        return Verdict.ACCEPTED;
    }

    private static long ownerOf(Producer producer, String replica) {
        Seat seat = producer == null ? null : producer.seatOf(replica);
        return seat == null ? 0 : seat.owner;
    }

    private Verdict release(long life, Producer producer) {
        if (producer == null || producer.isNamed() || producer.key.life != life) {
            return Verdict.UNKNOWN;
        }
        remove(producer);
        return Verdict.ACCEPTED;
    }

    private int newId() {
        int id;
        do {
            id = nextId;
            nextId = id == Integer.MAX_VALUE ? 1 : id + 1;
        } while (byId.containsKey(id));
        return id;
    }

    private Map<Key, Producer> indexOf(Key key) {
        return key.name.isEmpty() ? unnamed : named;
    }

    private Producer add(Producer producer) {
        byId.put(producer.id, producer);
        indexOf(producer.key).put(producer.key, producer);
        return producer;
    }

    private void remove(Producer producer) {
        byId.remove(producer.id);
        indexOf(producer.key).remove(producer.key);
    }

    private static String text(ByteBuffer bytes, int length) {
        byte[] text = new byte[length];
        bytes.get(text);
        return new String(text, StandardCharsets.ISO_8859_1);
    }

    byte[] snapshot() {
        Writer out = new Writer().number(identity, 8).number(clock, 8).number(nextId, 4).number(byId.size(), 4);
        for (Producer producer : byId.values().stream().sorted(Comparator.comparingInt(it -> it.id)).toList()) {
            out.number(producer.id, 4).number(producer.key.streamId, 4).number(producer.last, 8);
            out.number(producer.key.name.length(), 1).number(producer.seats.size(), 1).text(producer.key.name);
            for (Seat seat : producer.seats) {
                out.number(seat.owner, 8).number(seat.stamp, 8).number(seat.replica.length(), 1).text(seat.replica);
            }
        }
        return Arrays.copyOf(out.bytes.byteArray(), out.length);
    }

    private static final class Writer {
        final ExpandableArrayBuffer bytes = new ExpandableArrayBuffer();
        int length;

        /** Writes the lowest {@code width} bytes. */
        Writer number(long value, int width) {
            bytes.putLong(length, value, LITTLE_ENDIAN);
            length += width;
            return this;
        }

        void text(String text) {
            bytes.putBytes(length, text.getBytes(StandardCharsets.ISO_8859_1));
            length += text.length();
        }
    }

    /** Call it on an empty table. It throws if the bytes end too soon or too late. */
    void restore(byte[] snapshot) {
        ByteBuffer in = ByteBuffer.wrap(snapshot).order(LITTLE_ENDIAN);
        identity = in.getLong();
        clock = in.getLong();
        nextId = in.getInt();
        for (int count = in.getInt(); count > 0; count--) {
            int id = in.getInt();
            int streamId = in.getInt();
            long last = in.getLong();
            int nameLength = Byte.toUnsignedInt(in.get());
            int seatCount = Byte.toUnsignedInt(in.get());
            String name = text(in, nameLength);
            List<Seat> seats = new ArrayList<>();
            while (seats.size() < seatCount) {
                long owner = in.getLong();
                long stamp = in.getLong();
                Seat seat = new Seat(text(in, Byte.toUnsignedInt(in.get())));
                seat.owner = owner;
                seat.stamp = stamp;
                seats.add(seat);
            }
            Producer producer = add(new Producer(id, new Key(streamId, name, name.isEmpty() ? seats.get(0).owner : 0)));
            producer.last = last;
            producer.seats.addAll(seats);
        }
        if (in.hasRemaining()) {
            throw new IllegalArgumentException("the table is followed by " + in.remaining() + " more bytes");
        }
    }
}
