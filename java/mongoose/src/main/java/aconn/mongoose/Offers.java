package aconn.mongoose;

import static java.nio.charset.StandardCharsets.UTF_8;

import aconn.Batch;
import aconn.ConnectorException;
import aconn.Sink;
import aconn.Status;
import java.nio.ByteBuffer;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** Offers what handlers give a sink, counts what is dropped, and keeps a producer from leaving a hole. */
final class Offers {
    enum Fate {
        SENT,
        /** The sink has no room or no subscriber just now. Only from an offer that does not wait. */
        DECLINED,
        DROPPED,
        /** Dropped, but a message with that value or a higher one has been sent, so it leaves no hole. */
        OUT_OF_ORDER
    }

    /** Stands for a message on which the valueMapper threw. */
    record MappingFailure(RuntimeException cause) {}

    /** As {@link #missing}: the dropped message's value is not known, so no later message is safe to send. */
    private static final long UNKNOWN_VALUE = Long.MIN_VALUE;

    private final BooleanSupplier isProducer;

    /** Told why, on the thread that drops a message. */
    private final Consumer<Status> onDrop;

    private final Problems problems;
    private final AtomicLong dropped = new AtomicLong();

    /** Its monitor guards {@link #missing}, and keeps messages with values in order. */
    private final Object sequence = new Object();

    /** With a producerId, the value of a dropped message. A higher one would make it a repeat for good. */
    private volatile OptionalLong missing = OptionalLong.empty();

    /** The outbox's. A batch is the one way to offer a value without waiting. */
    private Batch single;

    private volatile long lastDeclined;

    Offers(BooleanSupplier isProducer, Consumer<Status> onDrop, Problems problems) {
        this.onDrop = onDrop;
        this.isProducer = isProducer;
        this.problems = problems;
    }

    long droppedCount() {
        return dropped.get();
    }

    Status whyDeclined() {
        return Status.of(lastDeclined);
    }

    boolean hasHole() {
        return missing.isPresent();
    }

    boolean isInSequence(Object message) {
        return message instanceof AeronMessage && isProducer.getAsBoolean();
    }

    /** Waits for up to {@code offerTimeoutNanos}, and then drops. The sink is null if it is not started. */
    Fate offer(Sink sink, Object message) {
        if (isInSequence(message)) {
            return inSequence((AeronMessage) message, () -> offerPatiently(sink, message));
        }
        return offerPatiently(sink, message);
    }

    /**
     * Drops only a message that can never be sent. It throws if the sink is closed, or has failed for good.
     *
     * @param message from {@link #copyOf}
     */
    Fate tryOffer(Sink sink, Object message) {
        if (isInSequence(message)) {
            return inSequence((AeronMessage) message, () -> offerAtOnce(sink, message));
        }
        return noteUnknownHole(offerAtOnce(sink, message));
    }

    /** Drops a message for want of room, without offering it. */
    void refuse(Object message, String cause) {
        if (isInSequence(message)) {
            inSequence((AeronMessage) message, () -> drop(Status.BACK_PRESSURED, cause));
        } else {
            noteUnknownHole(drop(Status.BACK_PRESSURED, cause));
        }
    }

    /** A message that its sender cannot change, with its payload as an array. One that is unfit stays as it is. */
    static Object copyOf(Object message) {
        return switch (message) {
            case byte[] bytes -> bytes.clone();
            case CharSequence text -> text.toString().getBytes(UTF_8);
            case ByteBuffer buffer -> {
                byte[] bytes = new byte[buffer.remaining()];
                buffer.get(buffer.position(), bytes);
                yield bytes;
            }
            case AeronMessage(Object payload, long value) -> new AeronMessage(copyOf(payload), value);
            case null, default -> message;
        };
    }

    private Fate inSequence(AeronMessage message, Supplier<Fate> attempt) {
        synchronized (sequence) {
            if (missing.isPresent() && message.value() > missing.getAsLong()) {
                return drop(Status.SEQUENCE_LOST, missing.getAsLong() == UNKNOWN_VALUE
                        ? "one of unknown value was dropped, and only a restart of the server sends it again"
                        : "the one with value " + missing.getAsLong() + " was dropped, and must be sent again first");
            }
            Fate fate = attempt.get();
            if (fate == Fate.DROPPED) {
                missing = OptionalLong.of(message.value());
            } else if (fate != Fate.DECLINED && missing.isPresent() && message.value() == missing.getAsLong()) {
                missing = OptionalLong.empty();
            }
            return fate;
        }
    }

    /** Nothing above this value is sent until a message with it has been. */
    void noteMissing(long value) {
        synchronized (sequence) {
            missing = OptionalLong.of(Math.min(value, missing.orElse(value)));
        }
    }

    /** The feed will give the message again after a restart, when it must not be taken for a repeat. */
    private Fate noteUnknownHole(Fate fate) {
        if (fate == Fate.DROPPED && isProducer.getAsBoolean()) {
            noteMissing(UNKNOWN_VALUE);
        }
        return fate;
    }

    private Fate offerPatiently(Sink sink, Object message) {
        if (sink == null) {
            return drop(Status.INVALID_STATE, "it is not started");
        }
        try {
            switch (message) {
                case byte[] bytes -> sink.offer(bytes);
                case CharSequence text -> sink.offer(text.toString());
                case ByteBuffer buffer -> sink.offer(buffer);
                case AeronMessage(byte[] bytes, long value) -> sink.offerValue(bytes, value);
                case AeronMessage(CharSequence text, long value) -> sink.offerValue(text.toString(), value);
                case AeronMessage(ByteBuffer buffer, long value) -> sink.offerValue(buffer, value);
                case null, default -> {
                    return drop(Status.INVALID_ARGUMENT, whyUnfit(message));
                }
            }
            return Fate.SENT;
        } catch (RuntimeException e) {
            return dropAfter(e);
        }
    }

    /** For a message whose offer threw. */
    Fate dropAfter(RuntimeException failure) {
        return failure instanceof ConnectorException refusal ? dropRefused(refusal) : drop(Status.INVALID_STATE, failure);
    }

    private Fate offerAtOnce(Sink sink, Object message) {
        try {
            return switch (message) {
                case byte[] bytes -> fateOf(sink.tryOffer(bytes));
                case AeronMessage(byte[] bytes, long value) -> fateOf(sink.tryOffer(batchOf(bytes, value)));
                case null, default -> drop(Status.INVALID_ARGUMENT, whyUnfit(message));
            };
        } catch (ConnectorException e) {
            if (e.isFinal()) {
                throw e;
            }
            return dropRefused(e);
        }
    }

    private Fate fateOf(long result) {
        if (result >= 0) {
            return Fate.SENT;
        }
        lastDeclined = result;
        return Fate.DECLINED;
    }

    private Batch batchOf(byte[] payload, long value) {
        if (single != null) {
            single.clear();
        }
        if (single == null || !single.hasRoomFor(payload.length)) {
            single = new Batch(1, payload.length + Math.min(payload.length, 1 << 20));
        }
        return single.add(payload, value);
    }

    private static String whyUnfit(Object message) {
        return switch (message) {
            case null -> "it is null";
            case MappingFailure failure -> "its valueMapper threw " + failure.cause();
            case AeronMessage valued -> whyUnfit(valued.payload());
            default -> "it needs a valueMapper to text or bytes: " + message.getClass().getName();
        };
    }

    /** The library logs what it drops, but not its caller's mistakes. */
    private Fate dropRefused(ConnectorException refusal) {
        if (refusal.status() == Status.INVALID_ARGUMENT) {
            drop(refusal.status(), refusal.getMessage());
            return Fate.OUT_OF_ORDER;
        }
        if (refusal.status() == Status.INVALID_STATE && isProducer.getAsBoolean()) {
            return drop(refusal.status(), "with producerId, each message must be an AeronMessage");
        }
        problems.remember(refusal);
        return count(refusal.status());
    }

    private Fate drop(Status status, Object cause) {
        problems.report("dropped a message", cause);
        return count(status);
    }

    private Fate count(Status status) {
        onDrop.accept(status);
        dropped.incrementAndGet();
        return Fate.DROPPED;
    }
}
