package aconn.bench;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** Eight bytes of an array at a time. */
final class Words {
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.nativeOrder());

    private Words() {}

    static long get(byte[] array, int offset) {
        return (long) LONGS.get(array, offset);
    }

    static void put(byte[] array, int offset, long value) {
        LONGS.set(array, offset, value);
    }
}
