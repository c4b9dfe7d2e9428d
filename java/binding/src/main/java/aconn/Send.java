package aconn;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The future of one {@link Sink#send}. A thread that waits for it first looks for the outcome itself. */
final class Send extends CompletableFuture<Long> {
    /** 0 if the sink refused the message. */
    final long receipt;

    final long position;

    /** Null if the sink accepted the message. */
    final ConnectorException refusal;

    private final Sends sends;

    Send(Sends sends, long receipt, long position, ConnectorException refusal) {
        this.sends = sends;
        this.receipt = receipt;
        this.position = position;
        this.refusal = refusal;
    }

    @Override
    public Long join() {
        if (!isDone()) {
            sends.beforeWaitFor(this, Long.MAX_VALUE);
        }
        return super.join();
    }

    @Override
    public Long get() throws InterruptedException, ExecutionException {
        if (!isDone()) {
            sends.beforeWaitFor(this, Long.MAX_VALUE);
        }
        return super.get();
    }

    @Override
    public Long get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
        if (!isDone() && timeout > 0) {
            sends.beforeWaitFor(this, unit.toNanos(timeout));
        }
        return super.get(timeout, unit);
    }
}
