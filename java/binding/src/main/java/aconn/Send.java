package aconn;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;

/** The future of one {@link Sink#send}. A thread that waits for it first looks for the outcome itself. */
sealed class Send extends CompletableFuture<Long> {
    /** A message that the sink did not accept. Its future waits only for those before it. */
    static final class Refused extends Send {
        private final ConnectorException cause;

        /** The counts that it is in. Null once the program has given it a stage or asked for its outcome. */
        private final AtomicReference<Refusals.Tallies> ignoredIn;

        Refused(Sends sends, ConnectorException cause, Refusals.Tallies ignoredIn) {
            super(sends, 0, 0);
            this.cause = cause;
            this.ignoredIn = new AtomicReference<>(ignoredIn);
        }

        @Override
        void noteHeard() {
            Refusals.Tallies tallies = ignoredIn.getAndSet(null);
            if (tallies != null) {
                tallies.removeOne();
            }
        }

        void fail() {
            // allOf and anyOf show only as dependents.
            if (getNumberOfDependents() > 0) {
                noteHeard();
            }
            completeExceptionally(cause);
        }

        /** Every method that adds a stage calls this. */
        @Override
        public <U> CompletableFuture<U> newIncompleteFuture() {
            noteHeard();
            return super.newIncompleteFuture();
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

    /** The program has been given the failure, or a stage of its own will be. */
    void noteHeard() {}

    @Override
    public boolean isCompletedExceptionally() {
        boolean hasFailed = super.isCompletedExceptionally();
        if (hasFailed) {
            noteHeard();
        }
        return hasFailed;
    }

    @Override
    public Long getNow(Long valueIfAbsent) {
        return isDone() ? join() : valueIfAbsent;
    }

    @Override
    public Long join() {
        if (!isDone()) {
            sends.beforeWaitFor(this, Long.MAX_VALUE);
        }
        try {
            return super.join();
        } catch (CompletionException failure) {
            noteHeard();
            throw failure;
        }
    }

    @Override
    public Long get() throws InterruptedException, ExecutionException {
        if (!isDone()) {
            sends.beforeWaitFor(this, Long.MAX_VALUE);
        }
        try {
            return super.get();
        } catch (ExecutionException failure) {
            noteHeard();
            throw failure;
        }
    }

    @Override
    public Long get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
        if (!isDone() && timeout > 0) {
            sends.beforeWaitFor(this, unit.toNanos(timeout));
        }
        try {
            return super.get(timeout, unit);
        } catch (ExecutionException failure) {
            noteHeard();
            throw failure;
        }
    }
}
