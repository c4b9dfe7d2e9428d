package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Sink;
import aconn.SinkMetrics;
import aconn.Status;
import aconn.mongoose.Offers.Fate;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.output.AbstractMessageSink;
import com.telamin.fluxtion.runtime.service.Service;
import com.telamin.mongoose.service.servercontrol.MongooseServerController;
import java.time.Duration;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A Mongoose sink to an Aeron stream, for text, byte arrays, ByteBuffers and {@link AeronMessage}s. Several processor
 * threads may use it. It never throws, which would stop the processor: a message that it cannot send is logged and
 * counted as dropped.
 *
 * <p>Once a handler has called it with an event of a feed that has {@code checkpointFile} or {@code stateStore}, it
 * keeps each message until that is delivered, and the feed's token waits for that.
 */
public final class AeronMessageSink extends AbstractMessageSink<Object> implements Lifecycle, SinkProperties {
    /** Added to the outbox's numbers to make receipts, which are then above any that a handle has given. */
    private static final long OUTBOX_RECEIPTS = 1L << 62;
    /** The library's default with {@code sequencer}, which outlasts an election. */
    private static final long SEQUENCERS_OFFER_TIMEOUT_NANOS = 10_000_000_000L;

    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(this::label);
    private final ThreadLocal<Caller> callers = ThreadLocal.withInitial(Caller::new);
    private final Offers offers =
            new Offers(() -> getProducerId() != null, status -> callers.get().whyDropped = status, problems);
    private final Lives lives = new Lives(this, offers, problems);
    private final Outbox outbox = new Outbox(lives, offers, problems);
    private final Courier courier = new Courier(outbox, problems);
    private volatile boolean bestEffort;
    private volatile MongooseServerController server;

    /** Spares a run of arrays from one thread the look at {@link #callers}. Any thread may see any earlier value. */
    private Caller lastCaller = new Caller();

    /** Never goes back: a message that went round the outbox could overtake those in it. */
    private volatile boolean usesOutbox;

    public AeronMessageSink() {}

    @Override
    public PropertyValues properties() {
        return properties;
    }

    @Override
    public long getOfferTimeoutNanos() {
        return getSequencer() == null
                ? SinkProperties.super.getOfferTimeoutNanos()
                : properties.get("offerTimeoutNanos", SEQUENCERS_OFFER_TIMEOUT_NANOS);
    }

    public boolean isBestEffort() {
        return bestEffort;
    }

    /** Lets feeds that store a token ignore what becomes of this sink's messages. Set it before the boot. */
    public void setBestEffort(boolean value) {
        bestEffort = value;
    }

    /** The totals over every start of this sink. Its dropped count is that of {@link #getDroppedCount}. */
    public SinkMetrics metrics() {
        return new SinkMetrics(getPublishedCount(), getDroppedCount(), getNotConnectedRetryCount(),
                lives.total(SinkMetrics::publishedBytes), lives.total(SinkMetrics::backPressureCount),
                lives.total(SinkMetrics::unconfirmedBytes), lives.total(SinkMetrics::reconnectCount), getRepeatCount());
    }

    /** Messages accepted by Aeron. */
    public long getPublishedCount() {
        return lives.total(SinkMetrics::publishedCount);
    }

    /** Messages not sent, for any reason. */
    public long getDroppedCount() {
        return offers.droppedCount();
    }

    /** Messages kept to be sent when the sink can take them. Feeds that store a token wait for those. */
    public long getWaitingCount() {
        return outbox.unsentCount();
    }

    /** Attempts that found no subscriber. */
    public long getNotConnectedRetryCount() {
        return lives.total(SinkMetrics::notConnectedRetryCount);
    }

    /** Messages not published, since an earlier sink of this producerId had recorded them. */
    public long getRepeatCount() {
        return lives.total(SinkMetrics::repeatCount);
    }

    /** As {@link Sink#resumeValue}. Empty too while the sink is not started. */
    public OptionalLong resumeValue() {
        Life life = lives.life();
        return life == null ? OptionalLong.empty() : ask(life.sink::resumeValue, status -> OptionalLong.empty());
    }

    /** OK once the sink has a subscriber, or TIMED_OUT. Any other status says that it is not started, or has failed. */
    public Status connectionStatus(Duration timeout) {
        Life life = lives.life();
        if (life == null) {
            return Status.INVALID_STATE;
        }
        return ask(() -> life.sink.awaitConnected(timeout) ? Status.OK : Status.TIMED_OUT, failure -> failure);
    }

    /**
     * As {@code accept}, with a result: OK if the message was accepted or kept, or else why it was dropped. That is
     * INVALID_STATE while the sink is not started. Unless the sink keeps messages, no flush reports that drop again.
     */
    public Status offer(Object message) {
        Caller caller = callers.get();
        caller.isToldOfDrops = true;
        try {
            accept(message);
        } finally {
            caller.isToldOfDrops = false;
        }
        boolean isDropped = caller.receipt > OUTBOX_RECEIPTS
                ? outbox.wasDropped(caller.receipt - OUTBOX_RECEIPTS)
                : caller.receipt == Caller.DROPPED;
        // The outbox's thread may have dropped it meanwhile, and then this thread has no cause.
        Status cause = caller.whyDropped == null ? Status.DATA_LOST : caller.whyDropped;
        caller.whyDropped = null;
        return isDropped ? cause : Status.OK;
    }

    /** Whether {@link #flushStatus} is OK. A loss is reported only once, so a loop until true would miss it. */
    public boolean flush(Duration timeout) {
        return flushStatus(timeout) == Status.OK;
    }

    /**
     * As {@link Sink#flush}, but it never throws. Only TIMED_OUT, which an interrupt gives too, is worth another call.
     * DATA_LOST says once that a message of the calling thread's was dropped or lost since its last flush, or with a
     * producerId until a dropped value is sent again. INVALID_STATE says that the sink is not started.
     */
    public Status flushStatus(Duration timeout) {
        Caller caller = callers.get();
        Life life = lives.life();
        if (life == null) {
            return Status.INVALID_STATE;
        }
        caller.answerForEndedLife(life);
        // With a hole there is nothing to wait for, but the handle may have a worse status, such as FENCED.
        Duration patience = offers.hasHole() ? Duration.ZERO : timeout;
        Status status = ask(() -> awaitAll(life, caller, patience) ? Status.OK : whyUnsettled(), failure -> failure);
        boolean hasLoss = caller.takeLoss() || offers.hasHole();
        return hasLoss && (status == Status.OK || status == Status.TIMED_OUT) ? Status.DATA_LOST : status;
    }

    private boolean awaitAll(Life life, Caller caller, Duration timeout) {
        long start = System.nanoTime();
        // The handle would report losses that the outbox has made good. With a Cluster it makes none good, and only
        // the handle's flush tells of a change of leader after a receipt has succeeded.
        if (!usesOutbox || caller.isUnflushed || !lives.maySendAgain()) {
            if (!life.flush(timeout)) {
                return false;
            }
            caller.isUnflushed = false;
        }
        return !usesOutbox || outbox.awaitSettled(outbox.lastNumber(), timeout.minusNanos(System.nanoTime() - start));
    }

    /** Names the last message that the calling thread gave this sink: 0 if there is none, or -1 if it was dropped. */
    public long receipt() {
        Caller caller = callers.get();
        if (caller.receipt != 0 || caller.life == null) {
            return caller.receipt;
        }
        return caller.life.base + caller.life.ownReceipt();
    }

    /** Whether {@link #receiptStatus} is OK. */
    public boolean awaitReceipt(long receipt, Duration timeout) {
        return receiptStatus(receipt, timeout) == Status.OK;
    }

    /**
     * As {@link Sink#awaitReceipt}, from any thread, but it never throws. A message that was dropped gives DATA_LOST.
     * After a stop, it is OK only if the sink had delivered everything.
     */
    public Status receiptStatus(long receipt, Duration timeout) {
        if (receipt <= 0) {
            return receipt == 0 ? Status.OK : Status.DATA_LOST;
        }
        if (receipt > OUTBOX_RECEIPTS) {
            long number = receipt - OUTBOX_RECEIPTS;
            if (number > outbox.lastNumber()) {
                return Status.INVALID_ARGUMENT;
            } else if (!outbox.awaitSettled(number, timeout)) {
                return whyUnsettled();
            }
            return outbox.wasDropped(number) ? Status.DATA_LOST : Status.OK;
        }
        return ask(() -> switch (lives.await(receipt, timeout)) {
            case CONFIRMED -> Status.OK;
            case PENDING -> Status.TIMED_OUT;
            case LOST -> Status.DATA_LOST;
        }, failure -> failure);
    }

    /** The outbox's waits end at once when it is stuck, so TIMED_OUT would have a caller spin for ever. */
    private Status whyUnsettled() {
        return lives.isStarted() ? outbox.finalStatus().orElse(Status.TIMED_OUT) : Status.INVALID_STATE;
    }

    private <T> T ask(Supplier<T> question, Function<Status, T> otherwise) {
        try {
            return question.get();
        } catch (RuntimeException e) {
            problems.remember(e);
            // Any other exception says that the handle has been closed meanwhile.
            return otherwise.apply(e instanceof ConnectorException failure ? failure.status() : Status.INVALID_STATE);
        }
    }

    /** Why the sink last dropped or kept back a message, or failed to start; or an empty string. */
    public String getLastError() {
        return problems.last();
    }

    /** For Mongoose. */
    @ServiceRegistered
    public void serverRegistered(MongooseServerController controller, String controllerName) {
        server = controller;
    }

    /** The name of a store that cannot load, as when another server holds its file; or null. */
    private String storeThatCannotLoad() {
        for (Service<?> service : server == null ? List.<Service<?>>of() : server.registeredServices().values()) {
            if (service.instance() instanceof StateStore store && !store.loadOnce()) {
                return service.serviceName();
            }
        }
        return null;
    }

    @Override
    public void start() {
        String store = getProducerId() == null ? null : storeThatCannotLoad();
        if (store != null) {
            problems.report("cannot start", "state store " + store + " cannot start, and if that is because another"
                    + " server is using it, this sink would fence that server's");
            return;
        }
        lives.start();
        updateCourier();
    }

    private void updateCourier() {
        synchronized (courier) {
            if (usesOutbox && lives.isStarted()) {
                courier.start();
            } else {
                courier.stop();
            }
        }
    }

    /** The mapper runs before {@link #sendToSink}, so its exceptions are carried there as values. */
    @Override
    public void setValueMapper(Function<? super Object, ?> mapper) {
        super.setValueMapper(value -> {
            try {
                return mapper.apply(value);
            } catch (RuntimeException e) {
                return new Offers.MappingFailure(e);
            }
        });
    }

    @Override
    protected void sendToSink(Object message) {
        Outputs feed = Progress.outputsOfThisThread();
        Life life = lives.life();
        Caller caller = lastCaller;
        if (usesOutbox || feed != null && !bestEffort) {
            keep(message, feed);
        } else if (message instanceof byte[] bytes && caller.isSendingTo(life)) {
            // A short cut for a run of arrays. From any deeper, the JIT compiler would not inline the whole offer.
            try {
                life.sink.offer(bytes);
            } catch (RuntimeException e) {
                offers.dropAfter(e);
                noteDropped(message, caller);
            }
        } else {
            send(message, life);
        }
    }

    private void keep(Object message, Outputs feed) {
        if (!usesOutbox) {
            usesOutbox = true;
            updateCourier();
        }
        Caller caller = callers.get();
        caller.receipt = OUTBOX_RECEIPTS + outbox.keep(message, caller, feed == null ? null : feed.accountIn(outbox));
    }

    private void send(Object message, Life life) {
        Caller caller = callers.get();
        if (offers.offer(life == null ? null : life.sink, message) == Fate.SENT) {
            caller.noteSent(life);
            lives.letGo(life, message);
        } else {
            noteDropped(message, caller);
        }
        lastCaller = caller;
    }

    private void noteDropped(Object message, Caller caller) {
        caller.receipt = Caller.DROPPED;
        // A producer's flush goes by its values instead, since a dropped one can be sent again.
        if (!offers.isInSequence(message) && !caller.isToldOfDrops) {
            caller.hasLoss = true;
        }
    }

    /** Drains for up to {@code closeTimeoutMillis}, and closes. What it keeps is sent if it is started again. */
    @Override
    public void stop() {
        if (usesOutbox) {
            outbox.awaitAtStop(outbox.lastNumber());
        }
        boolean wasStarted = lives.isStarted();
        lives.stop();
        updateCourier();
        if (wasStarted && usesOutbox && !outbox.awaitSettled(outbox.lastNumber(), Duration.ZERO)) {
            problems.report("has stopped with messages undelivered", "the tokens of their feeds stay before them");
        }
    }

    @Override
    public void tearDown() {
        stop();
    }

    private String label() {
        return getCluster() == null ? "sink to " + getChannel() + " stream " + getStreamId() : "sink to a cluster";
    }
}
