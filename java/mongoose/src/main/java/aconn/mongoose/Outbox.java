package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Status;
import aconn.mongoose.Offers.Fate;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.NavigableSet;
import java.util.Optional;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * The messages of a sink that a feed's stored token depends on, each kept until its receipt succeeds. One
 * that the sink cannot take yet waits here, and those that it loses are sent again, so that feed's handlers neither
 * wait for a reader nor see an event twice. Messages are numbered from 1. The monitor guards all that is not volatile.
 */
final class Outbox {
    /** Feeds with a checkpoint stop reading long before this. Others, or one handler with much to say, can reach it. */
    private static final long MAX_UNSENT_BYTES = 64 << 20;

    /** Roughly what a kept message takes besides its payload. */
    private static final int OVERHEAD_BYTES = 96;

    private static final int MAX_DROPS_REMEMBERED = 4096;

    /** How many messages are seen to before a handler's thread gets the monitor back. */
    private static final int STRIDE = 256;

    private static final long PAUSE_NANOS = 100_000;
    private static final Duration WAIT_AT_STOP = Duration.ofSeconds(1);

    /** What the outbox needs of its sink. */
    interface Outlet {
        /** Null unless the sink is open. */
        Life life();

        /** Whether it is open, or trying to be. */
        boolean isStarted();

        Duration offerTimeout();

        /** Whether a message that may have arrived may be sent again. */
        boolean maySendAgain();

        /** This life has accepted the message, and nothing keeps it any longer. */
        void letGo(Life life, Object message);

        /** Begins to close this life and open another, without waiting, unless {@code reconnect} is off. */
        void replace(Life life);
    }

    private static final class Kept {
        final Object message;
        final Caller caller;

        /** Null unless it came from a feed with a checkpoint. */
        final Outputs.Account account;

        long number;
        long receipt;

        Kept(Object message, Caller caller, Outputs.Account account) {
            this.message = message;
            this.caller = caller;
            this.account = account;
        }

        long size() {
            Object payload = message instanceof AeronMessage valued ? valued.payload() : message;
            return OVERHEAD_BYTES + (payload instanceof byte[] bytes ? bytes.length : 0);
        }
    }

    private final Outlet outlet;
    private final Offers offers;
    private final Problems problems;

    /** Accepted by {@link #life}. They all come before the unsent. */
    private final ArrayDeque<Kept> unconfirmed = new ArrayDeque<>();

    private final ArrayDeque<Kept> unsent = new ArrayDeque<>();
    private final NavigableSet<Long> dropped = new TreeSet<>();
    private long forgottenUpTo;
    private Life life;
    private volatile long lastNumber;
    private volatile long unsentBytes;

    /** Every message up to this number has been confirmed or dropped. */
    private volatile long settled;

    /** Why {@link #life} will never send anything more, or null. */
    private volatile ConnectorException failure;

    Outbox(Outlet outlet, Offers offers, Problems problems) {
        this.outlet = outlet;
        this.offers = offers;
        this.problems = problems;
    }

    long lastNumber() {
        return lastNumber;
    }

    long settled() {
        return settled;
    }

    boolean hasUnsent() {
        return unsentBytes > 0;
    }

    synchronized int unsentCount() {
        return unsent.size();
    }

    String whyUnsent() {
        ConnectorException cause = failure;
        if (outlet.life() == null) {
            return "it is not started";
        }
        return cause == null ? offers.whyDeclined().name() : cause.getMessage();
    }

    /** Sends the message if it can, and returns its number. One with an account waits only while the outbox is full. */
    long keep(Object message, Caller caller, Outputs.Account account) {
        Kept kept = new Kept(Offers.copyOf(message), caller, account);
        boolean hasRoom = hasRoom() || advanceUntil(this::hasRoom, outlet.offerTimeout());
        admit(kept, hasRoom);
        // Nothing else slows down the sender of such a message, and a restart would not bring back those that piled up.
        if (account == null && hasRoom && hasUnsent()) {
            advanceUntil(() -> outlet.life() == null || hasSentThrough(kept.number), outlet.offerTimeout());
        }
        return kept.number;
    }

    private synchronized void admit(Kept kept, boolean hasRoom) {
        kept.number = lastNumber + 1;
        lastNumber = kept.number;
        if (kept.account != null) {
            kept.account.noteKept(kept.number);
        }
        if (!hasRoom) {
            offers.refuse(kept.message, "too many are waiting to be sent: " + whyUnsent());
            noteDropped(kept);
        } else if (!unsent.isEmpty() || !send(kept)) {
            unsent.add(kept);
            unsentBytes += kept.size();
        }
    }

    private synchronized boolean hasSentThrough(long number) {
        return unsent.isEmpty() || unsent.peek().number > number;
    }

    private boolean hasRoom() {
        return unsentBytes < MAX_UNSENT_BYTES;
    }

    /** Waits until every message up to this number is confirmed or dropped. False if that has not happened. */
    boolean awaitSettled(long number, Duration timeout) {
        return advanceUntil(() -> settled >= number, timeout);
    }

    /** As {@link #awaitSettled}, briefly. Mongoose interrupts an agent to stop it, which must not cut this short. */
    void awaitAtStop(long number) {
        boolean wasInterrupted = Thread.interrupted();
        awaitSettled(number, WAIT_AT_STOP);
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }

    /** True too if the message is so old that the outbox does not know. */
    synchronized boolean wasDropped(long number) {
        return number <= forgottenUpTo || dropped.contains(number);
    }

    /** How the sink has failed for good, if it has. */
    synchronized Optional<Status> finalStatus() {
        return failure != null && isStuck() ? Optional.of(failure.status()) : Optional.empty();
    }

    private boolean advanceUntil(BooleanSupplier condition, Duration timeout) {
        long limit = TimeUnit.NANOSECONDS.convert(timeout);
        long start = System.nanoTime();
        while (true) {
            boolean hasMore = advance();
            if (condition.getAsBoolean()) {
                return true;
            }
            boolean isLate = System.nanoTime() - start >= limit || Thread.currentThread().isInterrupted();
            if (isLate || !hasMore && isStuck()) {
                return false;
            }
            if (!hasMore) {
                LockSupport.parkNanos(PAUSE_NANOS);
            }
        }
    }

    /** Whether nothing more is sent unless the sink is started again. */
    private synchronized boolean isStuck() {
        return !outlet.isStarted() || failure != null && life == outlet.life() && !life.isBeingReplaced();
    }

    /** Checks some receipts, and then sends some of what waits. True if there may be more to do at once. */
    synchronized boolean advance() {
        // A loss must be found before anything later is sent.
        boolean hasMore = checkReceipts() || sendUnsent();
        Kept oldest = unconfirmed.isEmpty() ? unsent.peek() : unconfirmed.peek();
        settled = oldest == null ? lastNumber : oldest.number - 1;
        return hasMore;
    }

    private boolean checkReceipts() {
        for (int count = 0; count < STRIDE; count++) {
            Kept kept = unconfirmed.peek();
            Life.Verdict verdict = kept == null ? Life.Verdict.PENDING : verdictOn(kept);
            if (verdict == Life.Verdict.PENDING) {
                return false;
            } else if (verdict == Life.Verdict.CONFIRMED) {
                outlet.letGo(life, unconfirmed.remove().message);
            } else if (outlet.maySendAgain()) {
                sendAllAgain();
            } else {
                problems.report("may have lost a message", "it may also have been applied, so it is not sent again");
                noteDropped(unconfirmed.remove());
            }
        }
        return true;
    }

    private Life.Verdict verdictOn(Kept kept) {
        try {
            return life.await(kept.receipt, Duration.ZERO);
        } catch (ConnectorException e) {
            fail(e);
            return Life.Verdict.LOST;
        }
    }

    /** Those after the lost one go again too, so that the reader ends up with them in order. */
    private void sendAllAgain() {
        problems.report("will send messages again", unconfirmed.size() + " may not have been delivered");
        while (!unconfirmed.isEmpty()) {
            Kept kept = unconfirmed.removeLast();
            unsent.addFirst(kept);
            unsentBytes += kept.size();
        }
    }

    private void adoptNewLife() {
        Life current = outlet.life();
        if (current != null && current != life && unconfirmed.isEmpty()) {
            failure = null;
            life = current;
        }
    }

    private boolean sendUnsent() {
        for (int count = 0; count < STRIDE; count++) {
            if (unsent.isEmpty() || !send(unsent.peek())) {
                return false;
            }
            unsentBytes -= unsent.remove().size();
        }
        return true;
    }

    /** False if the message must be tried again. */
    private boolean send(Kept kept) {
        adoptNewLife();
        if (life == null || life != outlet.life() || failure != null) {
            return false;
        }
        try {
            Fate fate = offers.tryOffer(life.sink, kept.message);
            if (fate == Fate.SENT) {
                kept.receipt = life.ownReceipt();
                unconfirmed.add(kept);
            } else if (fate != Fate.DECLINED) {
                noteDropped(kept);
            }
            return fate != Fate.DECLINED;
        } catch (ConnectorException e) {
            fail(e);
            return false;
        } catch (IllegalStateException closedMeanwhile) {
            return false;
        }
    }

    private void fail(ConnectorException cause) {
        if (cause.status() == Status.SEQUENCE_LOST) {
            outlet.replace(life);
        }
        failure = cause;
    }

    private void noteDropped(Kept kept) {
        kept.caller.hasLoss = true;
        if (kept.account != null) {
            kept.account.noteDropped(kept.number, problems.last());
        }
        dropped.add(kept.number);
        if (dropped.size() > MAX_DROPS_REMEMBERED) {
            forgottenUpTo = dropped.removeFirst();
        }
    }
}
