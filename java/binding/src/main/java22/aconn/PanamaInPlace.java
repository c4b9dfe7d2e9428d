package aconn;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.ByteBuffer;

/** A segment for each message would be garbage, so this accepts only an array or buffer that keeps being reused. */
@SuppressWarnings("restricted")
final class PanamaInPlace implements InPlace {
    private static final int USES_BEFORE_A_SEGMENT = 256;

    /** Storing a reference costs a garbage collector's barrier, which a new array for each message should not pay. */
    private static final int MISSES_BEFORE_A_CHANGE = 16;

    private static final MethodHandle TRY_OFFER = Linker.nativeLinker()
            .downcallHandle(
                    PanamaBackend.symbol(Library.NAME + "_sink_try_offer"),
                    FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, ADDRESS, JAVA_LONG),
                    Linker.Option.critical(true));

    private Object candidate;
    private int misses;
    private int uses;
    private MemorySegment segment;

    @Override
    public boolean accepts(Object payload) {
        if (payload != candidate) {
            if (++misses < MISSES_BEFORE_A_CHANGE) {
                return false;
            }
            candidate = payload;
            misses = 0;
            uses = 0;
            segment = null;
        }
        if (segment == null && ++uses == USES_BEFORE_A_SEGMENT) {
            segment = payload instanceof ByteBuffer buffer
                    ? MemorySegment.ofBuffer(buffer.duplicate().clear())
                    : MemorySegment.ofArray((byte[]) payload);
        }
        return segment != null;
    }

    @Override
    public long tryOffer(long sink, int length) {
        try {
            return (long) TRY_OFFER.invokeExact(sink, segment, (long) length);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }
}
