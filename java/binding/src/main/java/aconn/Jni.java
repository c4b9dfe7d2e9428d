package aconn;

import java.nio.ByteBuffer;

/** The methods that the library gives this class. Those named {@code aconn_*} are the C functions. */
final class Jni {
    private Jni() {}

    static native long addressOf(ByteBuffer direct);

    /** Of a C function, whose name is a C string. 0 if there is none. */
    static native long addressOfFunction(long name);

    /** Runs a full memory barrier on every thread of the process. False if the kernel refuses. */
    static native boolean membarrier();

    /** Writes the four numbers of {@link SinkTraits} at {@code out}. */
    static native void sinkTraits(long config, boolean isCluster, long out);

    /** Gives the library a copy of Aeron's jar, for an embedded Archive. False if there is no memory for it. */
    static native boolean carryAeronJar(long address, int length);

    /** Waits for a line: its level as one byte, then its text. Null once this reader has been dismissed. */
    static native byte[] nextLogLine(long reader);

    /** Sends this reader the lines of the handle that is about to be made from {@code config}, a C string. */
    static native void claimLogLines(long reader, long config, int subject);

    static native void dismissLogReader(long reader);

    static native long aconn_source_create(long config, long out, long error, long capacity);

    static native long aconn_source_start_complete(long source);

    static native long aconn_source_poll(long source, long events, long capacity);

    static native long aconn_source_wait(long source, long nanos);

    static native long aconn_source_fd(long source);

    static native long aconn_source_checkpoint(long source, long done, long text, long capacity);

    static native long aconn_source_metrics(long source, long out, long size);

    static native long aconn_source_last_error(long source, long text, long capacity);

    static native long aconn_source_close(long source);

    static native long aconn_sink_create(long config, long out, long error, long capacity);

    static native long aconn_sink_await_connected(long sink, long nanos);

    static native long aconn_sink_continue_offer(long sink, long offer, long nanos);

    static native long aconn_sink_offer_value_quickly(long sink, long data, long length, long value);

    static native long aconn_sink_resume_value(long sink, long value);

    static native long aconn_sink_try_offer(long sink, long data, long length);

    static native long aconn_sink_send_quickly(long sink, long data, long length, long receipt);

    static native long aconn_sink_claim(long sink, long length, long out);

    static native long aconn_sink_commit(long sink);

    static native long aconn_sink_abort(long sink);

    static native long aconn_sink_offer_batch(long sink, long messages, long count);

    static native long aconn_sink_flush(long sink, long nanos);

    static native long aconn_sink_receipt(long sink);

    static native long aconn_sink_receipt_in_turn(long sink);

    static native long aconn_sink_await_receipt(long sink, long receipt, long nanos);

    static native long aconn_sink_set_caller(long sink, long id);

    static native long aconn_sink_metrics(long sink, long out, long size);

    static native long aconn_sink_last_error(long sink, long text, long capacity);

    static native long aconn_sink_close(long sink);

    static native long aconn_sink_open_receipts(long sink, long out);

    static native long aconn_receipts_await_quietly(long receipts, long receipt, long nanos);

    static native long aconn_receipts_cause(long receipts, long receipt, long text, long capacity);

    static native long aconn_receipts_close(long receipts);

    static native long aconn_cluster_connect(long config, long ingress, long egress, long error, long capacity);
}
