package aconn;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;

/**
 * Writes one Aeron stream. Payloads are copied, so the caller may reuse them at once.
 *
 * <p>{@code offer} waits for up to {@code offerTimeoutNanos}, and returns the position just past the message or throws
 * {@link ConnectorException}. {@code tryOffer} never waits: where {@code offer} would, it returns a negative
 * {@link Status} code. After an exception or a negative result nothing was published, so sending again is safe.
 * A close ends an offer that is waiting. An interrupt that comes meanwhile makes it give up, as if it had timed out.
 *
 * <p>A JVM that exits with a sink open first waits for it to drain, for up to {@code closeTimeoutMillis}.
 */
public final class Sink extends Handle {
    /** A shorter buffer is copied to native memory first. Passing it where it is can cost atomic instructions. */
    private static final int IN_PLACE_BUFFER_BYTES = 256;

    final SinkTraits traits;
    private final Callers callers = new Callers(pointer);
    private final InPlace inPlace = Backend.CURRENT.newInPlace();
    private final SlowOffer slowOffer;
    private final Refusals refusals = new Refusals();
    private final Block quickReceipt = new Block(Long.BYTES);

    /** Only the thread whose turn it is replaces this, so its address holds for the rest of that turn. */
    private Block staging = new Block(4096);

    /** Null until the first send. */
    private volatile Sends sends;

    private Sink(String json) {
        this(create(Native.SINK, LogReader.Subject.SINK, json), SinkTraits.of(json, false));
    }

    Sink(long pointer, SinkTraits traits) {
        super(Native.SINK, pointer);
        this.traits = traits;
        slowOffer = new SlowOffer(this, traits.offerTimeoutNanos());
        gate.onChangeOfThread(callers::beginTurn);
        DrainAtExit.add(this);
    }

    /**
     * Returns once the publication exists and, with {@code record}, recording has begun. It never waits for a
     * subscriber.
     *
     * @throws ConnectorException with the cause
     */
    public static Sink open(SinkConfig config) {
        return open(config.toJson());
    }

    /** As {@link #open(SinkConfig)}, from the JSON object that the C API takes. */
    public static Sink open(String json) {
        return PlatformThreads.call(() -> PrivateArchive.adopt(new Sink(json), json));
    }

    /** Waits for a subscriber. False if the time ran out, or the thread is interrupted. */
    public boolean awaitConnected(Duration timeout) {
        return waitFor(Native.AWAIT_CONNECTED, timeout);
    }

    /** Publishes text as UTF-8. */
    public long offer(String message) {
        return offer(message.getBytes(StandardCharsets.UTF_8));
    }

    /** Publishes an array. */
    public long offer(byte[] message) {
        return put(message, 0, message.length, true);
    }

    /** Publishes part of an array. */
    public long offer(byte[] message, int offset, int length) {
        return put(message, Objects.checkFromIndexSize(offset, length, message.length), length, true);
    }

    /** Publishes the bytes from a buffer's position to its limit, and changes neither. */
    public long offer(ByteBuffer message) {
        return put(message, true);
    }

    /**
     * As {@link #offer(String)}, with a value that subscribers get as {@link Event#value}. A sink with
     * {@code producerId} takes only such offers and batches. Their values must rise, and one that is not above
     * {@link #resumeValue} is accepted and not published.
     */
    public long offerValue(String message, long value) {
        return offerValue(message.getBytes(StandardCharsets.UTF_8), value);
    }

    /** As {@link #offerValue(String, long)}, for an array. */
    public long offerValue(byte[] message, long value) {
        return offerValue(message, 0, message.length, value);
    }

    /** As {@link #offerValue(String, long)}, for part of an array. */
    public long offerValue(byte[] message, int offset, int length, long value) {
        Objects.checkFromIndexSize(offset, length, message.length);
        Gate.Lease lease = gate.enter();
        try {
            return publishValue(stage(message, offset, length), length, value);
        } finally {
            gate.leave(lease);
        }
    }

    /** As {@link #offerValue(String, long)}, for the bytes from a buffer's position to its limit. */
    public long offerValue(ByteBuffer message, long value) {
        int length = message.remaining();
        Gate.Lease lease = gate.enter();
        try {
            return publishValue(stage(message, length), length, value);
        } finally {
            gate.leave(lease);
        }
    }

    /**
     * Offers text as {@link #offer(String)} does, waiting for room if it must, and gives the outcome. The future has
     * the position once the message has got as far as {@link #flush} requires. It fails with a
     * {@link ConnectorException} if the message was refused or lost. The next flush or close reports a loss too, and
     * also a refusal whose future has been ignored.
     *
     * <p>A sink's futures complete in the order of its sends, refused ones included. Their stages run one at a time, on
     * a thread of the sink's. If a stage joins a later send, or takes over a second, another thread goes on with the
     * rest. Cancelling a future does not take its message back.
     */
    public CompletableFuture<Long> send(String message) {
        return send(message.getBytes(StandardCharsets.UTF_8));
    }

    /** As {@link #send(String)}, for an array. */
    public CompletableFuture<Long> send(byte[] message) {
        return send(message, 0, message.length);
    }

    /** As {@link #send(String)}, for part of an array. */
    public CompletableFuture<Long> send(byte[] message, int offset, int length) {
        Objects.checkFromIndexSize(offset, length, message.length);
        Gate.Lease lease = gate.enter();
        try {
            return track(stage(message, offset, length), length, false, 0);
        } finally {
            gate.leave(lease);
        }
    }

    /** As {@link #send(String)}, for the bytes from a buffer's position to its limit. */
    public CompletableFuture<Long> send(ByteBuffer message) {
        int length = message.remaining();
        Gate.Lease lease = gate.enter();
        try {
            return track(stage(message, length), length, false, 0);
        } finally {
            gate.leave(lease);
        }
    }

    /**
     * As {@link #send(String)}, with a value as for {@link #offerValue(String, long)}. Once a producer's send has been
     * refused, so are those of higher values, until that value is sent again or an offer passes it.
     */
    public CompletableFuture<Long> sendValue(String message, long value) {
        return sendValue(message.getBytes(StandardCharsets.UTF_8), value);
    }

    /** As {@link #sendValue(String, long)}, for an array. */
    public CompletableFuture<Long> sendValue(byte[] message, long value) {
        return sendValue(message, 0, message.length, value);
    }

    /** As {@link #sendValue(String, long)}, for part of an array. */
    public CompletableFuture<Long> sendValue(byte[] message, int offset, int length, long value) {
        Objects.checkFromIndexSize(offset, length, message.length);
        Gate.Lease lease = gate.enter();
        try {
            return track(stage(message, offset, length), length, true, value);
        } finally {
            gate.leave(lease);
        }
    }

    /** As {@link #sendValue(String, long)}, for the bytes from a buffer's position to its limit. */
    public CompletableFuture<Long> sendValue(ByteBuffer message, long value) {
        int length = message.remaining();
        Gate.Lease lease = gate.enter();
        try {
            return track(stage(message, length), length, true, value);
        } finally {
            gate.leave(lease);
        }
    }

    /** The value of the last whole message recorded under this sink's {@code producerId}, as of {@code open}. */
    public OptionalLong resumeValue() {
        Gate.Lease lease = gate.enter();
        try {
            long found = unlessFailed(Native.call(Native.RESUME_VALUE, pointer, staging.address, 0, 0));
            return found == 1 ? OptionalLong.of(staging.getLong(0)) : OptionalLong.empty();
        } finally {
            gate.leave(lease);
        }
    }

    /** As {@link #offer(String)}, without waiting. */
    public long tryOffer(String message) {
        return tryOffer(message.getBytes(StandardCharsets.UTF_8));
    }

    /** As {@link #offer(byte[])}, without waiting. */
    public long tryOffer(byte[] message) {
        return put(message, 0, message.length, false);
    }

    /** As {@link #offer(byte[], int, int)}, without waiting. */
    public long tryOffer(byte[] message, int offset, int length) {
        return put(message, Objects.checkFromIndexSize(offset, length, message.length), length, false);
    }

    /** As {@link #offer(ByteBuffer)}, without waiting. */
    public long tryOffer(ByteBuffer message) {
        return put(message, false);
    }

    /**
     * Publishes the batch's leading messages that need no wait, in one native call, and removes them from it.
     *
     * @return how many; or, if none, a negative {@link Status} code that means "try again"
     * @throws ConnectorException with {@link Status#TOO_LARGE} when such a message comes first. That message is
     *     removed, and the rest can be offered again. With {@link Status#INVALID_STATE}, and nothing sent, if the sink
     *     has a {@code producerId} and a message has no value
     */
    public int tryOffer(Batch batch) {
        Gate.Lease lease = gate.enter();
        try {
            // The library would take a missing value for 0, and so the message for a repeat.
            if (traits.isProducer() && batch.hasMessageWithoutValue()) {
                throw new ConnectorException(Status.INVALID_STATE.code(),
                        "a sink with producerId needs a value with each message: give one to each Batch.add");
            }
            int result = (int) batch.offerTo(pointer);
            batch.remove(result == Status.TOO_LARGE.code() ? 1 : Math.max(result, 0));
            return (int) unlessFailed(result);
        } finally {
            gate.leave(lease);
        }
    }

    private long put(byte[] message, int offset, int length, boolean mayWait) {
        Gate.Lease lease = gate.enter();
        try {
            if (canSendInPlace(message, offset)) {
                long result = inPlace.tryOffer(pointer, length);
                return result < 0 && mayWait
                        ? retry(stage(message, offset, length), length, result)
                        : unlessFailed(result);
            }
            return publish(stage(message, offset, length), length, mayWait);
        } finally {
            gate.leave(lease);
        }
    }

    private long put(ByteBuffer message, boolean mayWait) {
        int length = message.remaining();
        Gate.Lease lease = gate.enter();
        try {
            if (length >= IN_PLACE_BUFFER_BYTES && canSendInPlace(message, message.position())) {
                long result = inPlace.tryOffer(pointer, length);
                return result < 0 && mayWait ? retry(stage(message, length), length, result) : unlessFailed(result);
            }
            return publish(stage(message, length), length, mayWait);
        } finally {
            gate.leave(lease);
        }
    }

    private boolean canSendInPlace(Object message, int offset) {
        return offset == 0 && inPlace != null && inPlace.accepts(message);
    }

    // From here to `retry`, the caller is inside the gate, and payloads are addresses in native memory.

    long stage(byte[] message, int offset, int length) {
        Block block = stagingFor(length);
        block.put(0, message, offset, length);
        return block.address;
    }

    private long stage(ByteBuffer message, int length) {
        Block block = stagingFor(length);
        block.put(0, message, length);
        return block.address;
    }

    Block stagingFor(int length) {
        if (length > staging.size) {
            staging = new Block(Math.max(length, 2 * staging.size));
        }
        return staging;
    }

    long publish(long payload, int length, boolean mayWait) {
        // The call that cannot wait is the cheaper one, so an offer tries it first.
        long result = Native.call(Native.TRY_OFFER, pointer, payload, length, 0);
        if (result < 0) {
            result = mayWait ? retry(payload, length, result) : unlessFailed(result);
        }
        return result;
    }

    long publishValue(long payload, int length, long value) {
        long result = Native.call(Native.OFFER_VALUE_QUICKLY, pointer, payload, length, value);
        return result < 0 ? slowOffer.publish(payload, length, true, value) : result;
    }

    CompletableFuture<Long> track(long payload, int length, boolean hasValue, long value) {
        long position = hasValue || sends == null
                ? Status.TIMED_OUT.code()
                : Native.call(Native.SEND_QUICKLY, pointer, payload, length, quickReceipt.address);
        return position < 0
                ? trackSlowly(payload, length, hasValue, value)
                : sends.add(new Send(sends, Backend.CURRENT.getLong(quickReceipt.address), position));
    }

    private CompletableFuture<Long> trackSlowly(long payload, int length, boolean hasValue, long value) {
        Sends open = sends;
        if (open == null) {
            open = new Sends(this);
            sends = open;
        }
        ConnectorException pastHole =
                hasValue && refusals.hasHole() ? refusals.refusalPastHole(value, receiptInTurn()) : null;
        if (pastHole != null) {
            return open.add(refusals.add(open, pastHole));
        }
        try {
            long position = hasValue ? publishValue(payload, length, value) : publish(payload, length, true);
            return open.add(new Send(open, receiptInTurn(), position));
        } catch (ConnectorException refusal) {
            if (hasValue && traits.isProducer()) {
                refusals.noteHole(value, receiptInTurn(), refusal);
            }
            return open.add(refusals.add(open, refusal));
        }
    }

    private long receiptInTurn() {
        return Native.call(Native.RECEIPT_IN_TURN, pointer, 0, 0, 0);
    }

    private long retry(long payload, int length, long refusal) {
        // A message that is too large has already been counted as dropped.
        if (refusal == Status.TOO_LARGE.code()) {
            throw failure(refusal);
        }
        return slowOffer.publish(payload, length, false, 0);
    }

    /**
     * Waits until all that was accepted before the call has been read by the current subscribers (IPC), sent once (UDP)
     * or, with {@code record}, recorded. False if the time ran out, or the thread is interrupted.
     *
     * <p>Each loss is reported to the next flush, and also to that of every thread whose own messages it took.
     *
     * @throws ConnectorException with {@link Status#DATA_LOST} if that can no longer happen; with {@code producerId},
     *     {@link Status#SEQUENCE_LOST} or {@link Status#FENCED}
     */
    public boolean flush(Duration timeout) {
        // Other threads offer during a long flush, and the library's would wait for their messages too, without end.
        long last = receipt();
        boolean isDrained = waitFor(Native.FLUSH, timeout, () -> callOutOfTurn(Native.AWAIT_RECEIPT, last, 0) >= 0);
        if (sends != null) {
            refusals.reportIgnored();
        }
        return isDrained;
    }

    /**
     * Names the last message that the sink accepted, from any thread, for {@link #awaitReceipt}. It is 0 before the
     * first, and rises, also across reconnects. It never waits for a turn.
     */
    public long receipt() {
        return unlessFailed(callOutOfTurn(Native.RECEIPT, 0, 0));
    }

    /** As {@link #receipt}, for the last message that was accepted from the calling thread, or 0 if none was. */
    public long ownReceipt() {
        Gate.Lease lease = gate.enter();
        try {
            return unlessFailed(callers.ownReceipt());
        } finally {
            gate.leave(lease);
        }
    }

    /**
     * As {@link #flush}, for one message alone. Any thread may ask, as often as it likes, and while others offer. It
     * leaves the next flush's result as it was.
     *
     * @throws ConnectorException as {@link #flush} does, or with {@link Status#EXPIRED} if its fate is forgotten
     * @throws IllegalStateException if the sink is closed meanwhile
     */
    public boolean awaitReceipt(long receipt, Duration timeout) {
        long limit = nanosOf(timeout);
        long start = System.nanoTime();
        // The pauses are Java's: a native wait would keep a virtual thread's carrier from those that offer.
        while (unlessFailed(callOutOfTurn(Native.AWAIT_RECEIPT, receipt, 0)) < 0) {
            long waited = System.nanoTime() - start;
            if (waited >= limit || Thread.currentThread().isInterrupted()) {
                return false;
            }
            pause(waited, limit);
        }
        return true;
    }

    @Override
    void afterClose(boolean wasClean) {
        if (sends != null) {
            sends.onSinkClosed();
        }
        DrainAtExit.remove(this, wasClean);
    }

    @Override
    void reportAtClose() {
        refusals.reportIgnored();
    }

    void awaitSendsAtExit() {
        if (sends != null) {
            sends.awaitAtExit();
            refusals.describeIgnored().ifPresent(DrainAtExit::warn);
        }
    }

    /** The totals so far. */
    public SinkMetrics metrics() {
        return SinkMetrics.of(readMetrics(SinkMetrics.FIELDS));
    }
}
