package aconn;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** Zeroed native memory that the garbage collector frees. Whoever uses its address must keep it reachable. */
final class Block {
    private static final int CACHE_LINE = 64;
    private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.nativeOrder());

    final long address;
    final int size;
    private final ByteBuffer buffer;

    Block(int size) {
        this.size = size;
        buffer = ByteBuffer.allocateDirect(Math.addExact(size, 2 * CACHE_LINE))
                .alignedSlice(CACHE_LINE)
                .order(ByteOrder.nativeOrder());
        address = Backend.CURRENT.addressOf(buffer);
    }

    /** Text as a C string. */
    static Block of(String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        Block block = new Block(bytes.length + 1);
        block.put(0, bytes, 0, bytes.length);
        return block;
    }

    /** The caller has checked both ranges. */
    void put(int at, byte[] source, int offset, int length) {
        long target = address + at;
        if (length >= 16 && length <= 32) {
            // Four words, which may overlap, cost less than a call to the JVM's copying routine.
            Backend.CURRENT.putLong(target, (long) WORDS.get(source, offset));
            Backend.CURRENT.putLong(target + 8, (long) WORDS.get(source, offset + 8));
            Backend.CURRENT.putLong(target + length - 16, (long) WORDS.get(source, offset + length - 16));
            Backend.CURRENT.putLong(target + length - 8, (long) WORDS.get(source, offset + length - 8));
        } else {
            Backend.CURRENT.write(target, source, offset, length);
        }
        Reference.reachabilityFence(this);
    }

    /** Copies from the source's position, and leaves that as it is. */
    void put(int at, ByteBuffer source, int length) {
        buffer.put(at, source, source.position(), length);
    }

    void putLong(int at, long value) {
        buffer.putLong(at, value);
    }

    long getLong(int at) {
        return buffer.getLong(at);
    }

    /** The ASCII text at the start. */
    String ascii(int length) {
        byte[] text = new byte[length];
        buffer.get(0, text);
        return new String(text, StandardCharsets.US_ASCII);
    }

    /** The C string at the start. */
    String text() {
        int length = 0;
        while (buffer.get(length) != 0) {
            length++;
        }
        return StandardCharsets.UTF_8.decode(buffer.slice(0, length)).toString();
    }
}
