package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Collections;

/** The C functions. All are given one shape, four longs to a long; the JIT compiler drops the unused arguments. */
final class Native {
    private static final int ARITY = 4;

    static final Common SOURCE = new Common("source");
    static final MethodHandle START_COMPLETE = function("source_start_complete", "(J)I", false);
    static final MethodHandle POLL = function("source_poll", "(JJI)I", true);
    static final MethodHandle WAIT = function("source_wait", "(JJ)I", false);
    static final MethodHandle FD = function("source_fd", "(J)I", false);
    static final MethodHandle CHECKPOINT = function("source_checkpoint", "(JIJJ)I", false);

    static final Common SINK = new Common("sink");
    static final MethodHandle AWAIT_CONNECTED = function("sink_await_connected", "(JJ)I", false);
    static final MethodHandle CONTINUE_OFFER = function("sink_continue_offer", "(JJJ)J", false);
    static final MethodHandle OFFER_VALUE_QUICKLY = function("sink_offer_value_quickly", "(JJJJ)J", true);
    static final MethodHandle RESUME_VALUE = function("sink_resume_value", "(JJ)I", false);
    static final MethodHandle TRY_OFFER = function("sink_try_offer", "(JJJ)J", true);
    static final MethodHandle SEND_QUICKLY = function("sink_send_quickly", "(JJJJ)J", true);
    static final MethodHandle CLAIM = function("sink_claim", "(JJJ)I", true);
    static final MethodHandle COMMIT = function("sink_commit", "(J)J", true);
    static final MethodHandle ABORT = function("sink_abort", "(J)I", true);
    static final MethodHandle OFFER_BATCH = function("sink_offer_batch", "(JJI)I", true);
    static final MethodHandle FLUSH = function("sink_flush", "(JJ)I", false);
    static final MethodHandle RECEIPT = function("sink_receipt", "(J)J", true);
    static final MethodHandle RECEIPT_IN_TURN = function("sink_receipt_in_turn", "(J)J", true);
    static final MethodHandle AWAIT_RECEIPT = function("sink_await_receipt", "(JJJ)I", false);
    static final MethodHandle SET_CALLER = function("sink_set_caller", "(JJ)I", true);

    static final MethodHandle RECEIPTS_OPEN = function("sink_open_receipts", "(JJ)I", false);
    static final MethodHandle RECEIPTS_AWAIT = function("receipts_await_quietly", "(JJJ)J", false);
    static final MethodHandle RECEIPTS_CAUSE = function("receipts_cause", "(JJJJ)I", false);
    static final MethodHandle RECEIPTS_CLOSE = function("receipts_close", "(J)I", false);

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
        MethodHandle function = Backend.CURRENT.function(Library.NAME + "_" + name, type, neverWaits);
        MethodHandle widened = MethodHandles.explicitCastArguments(function, longs(count));
        return MethodHandles.dropArguments(widened, count, longs(ARITY - count).parameterList());
    }

    /** The one function with five arguments. The sink goes to {@code out}, and the source after it. */
    static long connectCluster(long config, long out, long error, long capacity) {
        MethodType type = MethodType.fromMethodDescriptorString("(JJJJJ)I", null);
        MethodHandle connect = Backend.CURRENT.function(Library.NAME + "_cluster_connect", type, false);
        try {
            return (long) connect.invoke(config, out, out + Long.BYTES, error, capacity);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    static MethodType longs(int count) {
        return MethodType.methodType(long.class, Collections.nCopies(count, long.class));
    }

    static long call(MethodHandle function, long first, long second, long third, long fourth) {
        try {
            return (long) function.invokeExact(first, second, third, fourth);
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }
}
