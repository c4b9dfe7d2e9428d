package aconn;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The future of one {@link Sink#send}. A thread that waits for it first looks for the outcome itself. */
sealed class Send extends CompletableFuture<Long> {
    /** A message that the sink did not accept. Its future waits only for those before it. */
    static final class Refused extends Send {
        final ConnectorException cause;

        Refused(Sends sends, ConnectorException cause) {
            super(sends, 0, 0);
            this.cause = cause;
        }
    }

    /** 0 if the sink refused the message. */
    final long receipt;

    final long position;
    private final Sends sends;

    Send(Sends sends, long receipt, long position) {
        this.sends = sends;
        this.receipt = receipt;
        this.position = position;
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
