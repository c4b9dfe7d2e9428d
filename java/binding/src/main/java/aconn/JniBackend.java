package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;

/**
 * For JDK 17 to 21: calls through JNI, and reaches memory through {@code sun.misc.Unsafe}, which needs no JVM option.
 * Naming that class is a compiler warning that cannot be suppressed, hence the method handles.
 */
final class JniBackend implements Backend {
    private static final MethodHandle GET_BYTE = unsafe("getByte", long.class);
    private static final MethodHandle GET_INT = unsafe("getInt", long.class);
    private static final MethodHandle GET_LONG = unsafe("getLong", long.class);
    private static final MethodHandle PUT_LONG = unsafe("putLong", long.class, long.class);
    private static final MethodHandle COPY =
            unsafe("copyMemory", Object.class, long.class, Object.class, long.class, long.class);
    private static final long ARRAY_BASE = arrayBase();

    private static MethodHandle unsafe(String name, Class<?>... parameters) {
        try {
            Class<?> unsafe = Class.forName("sun.misc.Unsafe");
            Field instance = unsafe.getDeclaredField("theUnsafe");
            instance.setAccessible(true);
            return MethodHandles.publicLookup()
                    .unreflect(unsafe.getMethod(name, parameters))
                    .bindTo(instance.get(null));
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("before JDK 22, aeron-connector needs the module jdk.unsupported", e);
        }
    }

    private static long arrayBase() {
        try {
            return (int) unsafe("arrayBaseOffset", Class.class).invokeExact(byte[].class);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    @Override
    public String name() {
        return "JNI";
    }

    @Override
    public MethodHandle function(String name, MethodType type, boolean neverWaits) {
        try {
            return MethodHandles.lookup().findStatic(Jni.class, name, Native.longs(type.parameterCount()));
        } catch (ReflectiveOperationException e) {
            throw new LinkageError(name, e);
        }
    }

    @Override
    public InPlace newInPlace() {
        return null;
    }

    @Override
    public long addressOf(ByteBuffer direct) {
        return Jni.addressOf(direct);
    }

    @Override
    public byte getByte(long address) {
        try {
            return (byte) GET_BYTE.invokeExact(address);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    @Override
    public int getInt(long address) {
        try {
            return (int) GET_INT.invokeExact(address);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    @Override
    public long getLong(long address) {
        try {
            return (long) GET_LONG.invokeExact(address);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    @Override
    public void putLong(long address, long value) {
        try {
            PUT_LONG.invokeExact(address, value);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    @Override
    public void read(long address, byte[] target, int offset, int length) {
        copy(null, address, target, ARRAY_BASE + offset, length);
    }

    @Override
    public void write(long address, byte[] source, int offset, int length) {
        copy(source, ARRAY_BASE + offset, null, address, length);
    }

    private static void copy(Object source, long from, Object target, long to, long length) {
        try {
            COPY.invokeExact(source, from, target, to, length);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }
}
