package io.aeron.archive;

import java.io.FileDescriptor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import org.agrona.concurrent.AtomicBuffer;

/**
 * A datagram socket with a secret name, as the library's {@code SocketName} makes them. One thread sleeps on it, and
 * wakes others through it. {@code launch.rs} hands it down.
 */
final class AconnSocket {
    private static final short AF_UNIX = 1;
    private static final byte[] ADDRESS_PREFIX = "\0aconn-wake-".getBytes(StandardCharsets.US_ASCII);
    /** Any more are left for the next time. */
    private static final int MOST_DISCARDED = 64;

    final int number;
    final long name;

    private final FileDescriptor descriptor;
    private final ByteBuffer password = ByteBuffer.allocateDirect(Long.BYTES);
    private final ByteBuffer address = ByteBuffer.allocateDirect(Short.BYTES + ADDRESS_PREFIX.length + Long.BYTES)
            .order(ByteOrder.LITTLE_ENDIAN)
            .putShort(AF_UNIX)
            .put(ADDRESS_PREFIX);
    private final ByteBuffer scratch = ByteBuffer.allocateDirect(128);

    /** The variable holds the descriptor's number and the name, with a space between. */
    AconnSocket(String variable) {
        String[] words = System.getenv(variable).split(" ");
        number = Integer.parseInt(words[0]);
        name = Long.parseLong(words[1]);
        descriptor = AconnFields.descriptor(number);
    }

    /** False if the sleeper was not reached. It may be dead, or in another network namespace. */
    boolean wake(long sleeper) {
        password.putLong(0, sleeper);
        address.putLong(address.capacity() - Long.BYTES, sipHash(sleeper));
        return AconnKernel.send(descriptor, password, address);
    }

    /** Takes the names out of {@code count} slots and wakes each, so a dead sleeper costs one system call. */
    int wakeAll(AtomicBuffer buffer, int firstSlot, int count) {
        int woken = 0;
        for (int slot = firstSlot; slot < firstSlot + count * Long.BYTES; slot += Long.BYTES) {
            long sleeper = buffer.getLongVolatile(slot) == 0 ? 0 : buffer.getAndSetLong(slot, 0);
            woken += sleeper != 0 && wake(sleeper) ? 1 : 0;
        }
        return woken;
    }

    boolean isIn(AtomicBuffer buffer, int firstSlot, int count) {
        for (int slot = firstSlot; slot < firstSlot + count * Long.BYTES; slot += Long.BYTES) {
            if (buffer.getLongVolatile(slot) == name) {
                return true;
            }
        }
        return false;
    }

    /** Leaves this socket's name in one of {@code count} slots, unless it is there. False if all are taken. */
    boolean enter(AtomicBuffer buffer, int firstSlot, int count) {
        boolean isIn = isIn(buffer, firstSlot, count);
        for (int slot = firstSlot; !isIn && slot < firstSlot + count * Long.BYTES; slot += Long.BYTES) {
            isIn = buffer.compareAndSetLong(slot, 0, name);
        }
        return isIn;
    }

    void empty() {
        int count = 0;
        while (count < MOST_DISCARDED && AconnKernel.discard(descriptor, scratch)) {
            count++;
        }
    }

    /** SipHash-2-4 of no bytes, with the key ({@code key}, 0). */
    private static long sipHash(long key) {
        long v0 = key ^ 0x736f6d6570736575L;
        long v1 = 0x646f72616e646f6dL;
        long v2 = key ^ 0x6c7967656e657261L;
        long v3 = 0x7465646279746573L;
        for (int round = 0; round < 6; round++) {
            v2 ^= round == 2 ? 0xff : 0;
            v0 += v1;
            v1 = Long.rotateLeft(v1, 13) ^ v0;
            v0 = Long.rotateLeft(v0, 32);
            v2 += v3;
            v3 = Long.rotateLeft(v3, 16) ^ v2;
            v0 += v3;
            v3 = Long.rotateLeft(v3, 21) ^ v0;
            v2 += v1;
            v1 = Long.rotateLeft(v1, 17) ^ v2;
            v2 = Long.rotateLeft(v2, 32);
        }
        return v0 ^ v1 ^ v2 ^ v3;
    }
}
