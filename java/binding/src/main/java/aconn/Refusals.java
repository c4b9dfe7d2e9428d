package aconn;

import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The sends that a sink did not accept. An offer throws its refusal, but a send's is in a future, which its sender may
 * read late or never. So a flush or the close reports those that are ignored, and a producer does not go on past one.
 */
final class Refusals {
    /** Counts the refusals since the last flush whose futures are still ignored. */
    private static final class Tally {
        final AtomicLong count = new AtomicLong();
        ConnectorException last;

        Tally add(ConnectorException refusal) {
            count.incrementAndGet();
            last = refusal;
            return this;
        }

        Optional<String> describe() {
            long ignored = count.get();
            return ignored == 0
                    ? Optional.empty()
                    : Optional.of("sends were refused, and nothing has looked at the futures of " + ignored
                            + " of them. The last refusal was " + last.getMessage());
        }

        void report() {
            describe().ifPresent(cause -> {
                throw new ConnectorException(Status.DATA_LOST.code(), cause);
            });
        }
    }

    /** The two counts that one refusal is in. */
    record Tallies(Tally ofSink, Tally ofSender) {
        void removeOne() {
            ofSink.count.decrementAndGet();
            ofSender.count.decrementAndGet();
        }
    }

    /** A producer's {@code value} was refused while the sink's receipt was {@code receipt}. */
    private record Hole(long value, long receipt, ConnectorException refusalOfLater) {}

    private final Map<Thread, Tally> ofSenders = new WeakHashMap<>();
    private Tally ofSink = new Tally();

    /** The sink's gate guards this, and the monitor the rest. */
    private Hole hole;

    /** Counts a refusal of the calling thread's send. */
    synchronized Send.Refused add(Sends sends, ConnectorException refusal) {
        // Refusals pile up behind a send that is stuck, and a stack trace for each would soon fill the heap.
        boolean isRepeat = ofSink.last != null && ofSink.last.getMessage().equals(refusal.getMessage());
        ConnectorException cause = isRepeat ? ofSink.last : refusal;
        Tally ofSender = ofSenders.computeIfAbsent(Thread.currentThread(), sender -> new Tally());
        return new Send.Refused(sends, cause, new Tallies(ofSink.add(cause), ofSender.add(cause)));
    }

    /** Throws for the ignored refusals that no flush has reported, and for this thread's that it has not heard of. */
    synchronized void reportIgnored() {
        Tally own = ofSenders.remove(Thread.currentThread());
        Tally all = ofSink;
        if (all.last != null) {
            ofSink = new Tally();
            all.report();
        }
        if (own != null) {
            own.report();
        }
    }

    /** As {@link #reportIgnored}, but it leaves the next flush as it was. */
    synchronized Optional<String> describeIgnored() {
        return ofSink.describe();
    }

    /** A later value would hide the hole for good, since a producer takes no value that is below its last. */
    void noteHole(long value, long receipt, ConnectorException refusal) {
        if (refusal.isRetryable() || refusal.status() == Status.TOO_LARGE) {
            hole = new Hole(value, receipt, new ConnectorException(refusal.status().code(), "the send of value " + value
                    + " was refused, so no later one is sent: send again from that value, or pass it with offerValue"));
        }
    }

    boolean hasHole() {
        return hole != null;
    }

    /** Why this value cannot be sent, or null. Any message that the sink has accepted since has closed the hole. */
    ConnectorException refusalPastHole(long value, long receipt) {
        if (receipt != hole.receipt) {
            hole = null;
        }
        return hole != null && value > hole.value ? hole.refusalOfLater : null;
    }
}
