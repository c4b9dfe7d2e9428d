package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Collections;

/** The C functions. All are given one shape, four longs to a long; the JIT compiler drops the unused arguments. */
final class Native {
    private static final int ARITY = 4;

    static final Common SOURCE = new Common("aconn_source");
    static final MethodHandle START_COMPLETE = function("aconn_source_start_complete", "(J)I", false);
    static final MethodHandle POLL = function("aconn_source_poll", "(JJI)I", true);
    static final MethodHandle WAIT = function("aconn_source_wait", "(JJ)I", false);
    static final MethodHandle FD = function("aconn_source_fd", "(J)I", false);
    static final MethodHandle CHECKPOINT = function("aconn_source_checkpoint", "(JIJJ)I", false);

    static final Common SINK = new Common("aconn_sink");
    static final MethodHandle AWAIT_CONNECTED = function("aconn_sink_await_connected", "(JJ)I", false);
    static final MethodHandle OFFER = function("aconn_sink_offer", "(JJJ)J", false);
    static final MethodHandle OFFER_VALUE = function("aconn_sink_offer_value", "(JJJJ)J", false);
    static final MethodHandle RESUME_VALUE = function("aconn_sink_resume_value", "(JJ)I", false);
    static final MethodHandle TRY_OFFER = function("aconn_sink_try_offer", "(JJJ)J", true);
    static final MethodHandle OFFER_BATCH = function("aconn_sink_offer_batch", "(JJI)I", true);
    static final MethodHandle FLUSH = function("aconn_sink_flush", "(JJ)I", false);
    static final MethodHandle RECEIPT = function("aconn_sink_receipt", "(J)J", true);
    static final MethodHandle AWAIT_RECEIPT = function("aconn_sink_await_receipt", "(JJJ)I", false);
    static final MethodHandle SET_CALLER = function("aconn_sink_set_caller", "(JJ)I", true);

    /** The functions that sources and sinks both have. */
    record Common(MethodHandle create, MethodHandle metrics, MethodHandle lastError, MethodHandle close) {
        Common(String prefix) {
            this(
                    function(prefix + "_create", "(JJJJ)I", false),
                    function(prefix + "_metrics", "(JJJ)I", false),
                    function(prefix + "_last_error", "(JJJ)I", false),
                    function(prefix + "_close", "(J)I", false));
        }
    }

    private Native() {}

    private static MethodHandle function(String name, String descriptor, boolean neverWaits) {
        MethodType type = MethodType.fromMethodDescriptorString(descriptor, null);
        int count = type.parameterCount();
        MethodHandle function = Backend.CURRENT.function(name, type, neverWaits);
        MethodHandle widened = MethodHandles.explicitCastArguments(function, longs(count));
        return MethodHandles.dropArguments(widened, count, longs(ARITY - count).parameterList());
    }

    /** The one function with five arguments. The sink goes to {@code out}, and the source after it. */
    static long connectCluster(long config, long out, long error, long capacity) {
        MethodType type = MethodType.fromMethodDescriptorString("(JJJJJ)I", null);
        MethodHandle connect = Backend.CURRENT.function("aconn_cluster_connect", type, false);
        try {
            return (long) connect.invoke(config, out, out + Long.BYTES, error, capacity);
        } catch (Throwable e) {
            throw unchecked(e);
        }
    }

    static MethodType longs(int count) {
        return MethodType.methodType(long.class, Collections.nCopies(count, long.class));
    }

    static long call(MethodHandle function, long first, long second, long third, long fourth) {
        try {
            return (long) function.invokeExact(first, second, third, fourth);
        } catch (Throwable e) {
            throw unchecked(e);
        }
    }

    /** Throws what a method handle threw, as it is, without having to declare it. */
    @SuppressWarnings("unchecked")
    static <T extends Throwable> RuntimeException unchecked(Throwable thrown) throws T {
        throw (T) thrown;
    }
}
