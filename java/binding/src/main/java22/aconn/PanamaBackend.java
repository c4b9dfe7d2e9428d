package aconn;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** For JDK 22 and later: the foreign function and memory API. */
@SuppressWarnings("restricted")
final class PanamaBackend implements Backend {
    /** One constant segment, where a segment for each payload would be garbage. */
    private static final MemorySegment MEMORY = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

    // One call shallower than the segment's own accessors, which come close to the JIT compiler's inlining depth.
    private static final VarHandle BYTE = JAVA_BYTE.varHandle();
    private static final VarHandle INT = JAVA_INT_UNALIGNED.varHandle();
    private static final VarHandle LONG = JAVA_LONG_UNALIGNED.varHandle();

    @Override
    public String name() {
        return "Panama";
    }

    @Override
    public MethodHandle function(String name, MethodType type, boolean neverWaits) {
        MemorySegment symbol = symbol(name);
        MemoryLayout[] parameters =
                type.parameterList().stream().map(PanamaBackend::layout).toArray(MemoryLayout[]::new);
        FunctionDescriptor descriptor = FunctionDescriptor.of(layout(type.returnType()), parameters);
        // A critical call skips the change of thread state, and its memory fence.
        return neverWaits
                ? Linker.nativeLinker().downcallHandle(symbol, descriptor, Linker.Option.critical(false))
                : Linker.nativeLinker().downcallHandle(symbol, descriptor);
    }

    static MemorySegment symbol(String name) {
        Block text = Block.of(name);
        long address = Jni.addressOfFunction(text.address);
        Reference.reachabilityFence(text);
        if (address == 0) {
            throw new UnsatisfiedLinkError(name);
        }
        return MemorySegment.ofAddress(address);
    }

    private static MemoryLayout layout(Class<?> type) {
        return type == int.class ? JAVA_INT : JAVA_LONG;
    }

    @Override
    public InPlace newInPlace() {
        return new PanamaInPlace();
    }

    @Override
    public long addressOf(ByteBuffer direct) {
        return MemorySegment.ofBuffer(direct).address();
    }

    @Override
    public byte getByte(long address) {
        return (byte) BYTE.get(MEMORY, address);
    }

    @Override
    public int getInt(long address) {
        return (int) INT.get(MEMORY, address);
    }

    @Override
    public long getLong(long address) {
        return (long) LONG.get(MEMORY, address);
    }

    @Override
    public void putLong(long address, long value) {
        LONG.set(MEMORY, address, value);
    }

    @Override
    public void read(long address, byte[] target, int offset, int length) {
        MemorySegment.copy(MEMORY, JAVA_BYTE, address, target, offset, length);
    }

    @Override
    public void write(long address, byte[] source, int offset, int length) {
        MemorySegment.copy(source, offset, MEMORY, JAVA_BYTE, address, length);
    }
}
