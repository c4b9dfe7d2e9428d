package aconn.mongoose;

import aconn.Cluster;
import aconn.ConnectorException;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.SinkMetrics;
import aconn.Status;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.output.AbstractMessageSink;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.function.ToLongFunction;

/**
 * A Mongoose sink to an Aeron stream, for text, byte arrays, ByteBuffers and {@link AeronMessage}s. Several processor
 * threads may use it. It never throws, which would stop the processor: a message that it cannot send is logged and
 * counted as dropped.
 */
public final class AeronMessageSink extends AbstractMessageSink<Object> implements Lifecycle, SinkProperties {
    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(this::label);
    private final Connection<Sink> connection = new Connection<>(this::openSink, this::keepTotals, problems);
    private final AtomicLong dropped = new AtomicLong();

    // The totals of sinks that have been closed. The connection's monitor guards them.
    private long publishedBefore;
    private long retriedBefore;
    private long repeatedBefore;

    /** Its monitor guards {@link #missing}, and keeps messages with values in order. */
    private final Object sequence = new Object();

    /** With a producerId, the value of a dropped message. A higher one would make it a repeat for good. */
    private OptionalLong missing = OptionalLong.empty();

    public AeronMessageSink() {}

    @Override
    public PropertyValues properties() {
        return properties;
    }

    /** Messages accepted by Aeron. */
    public long getPublishedCount() {
        synchronized (connection) {
            return publishedBefore + current(SinkMetrics::publishedCount);
        }
    }

    /** Messages not sent, for any reason. */
    public long getDroppedCount() {
        return dropped.get();
    }

    /** Attempts that found no subscriber. */
    public long getNotConnectedRetryCount() {
        synchronized (connection) {
            return retriedBefore + current(SinkMetrics::notConnectedRetryCount);
        }
    }

    /** Messages not published, since an earlier sink of this producerId had recorded them. */
    public long getRepeatCount() {
        synchronized (connection) {
            return repeatedBefore + current(SinkMetrics::repeatCount);
        }
    }

    /** As {@link Sink#resumeValue}. Empty too while the sink is not started. */
    public OptionalLong resumeValue() {
        return ask(Sink::resumeValue, OptionalLong.empty());
    }

    /**
     * As {@link Sink#flush}. False too if that fails, if the sink is not started, or if it has a producerId and a
     * dropped message has not been sent again.
     */
    public boolean flush(Duration timeout) {
        synchronized (sequence) {
            if (missing.isPresent()) {
                return false;
            }
        }
        return ask(sink -> sink.flush(timeout), false);
    }

    private <T> T ask(Function<Sink, T> question, T otherwise) {
        Sink sink = connection.handle();
        try {
            return sink == null ? otherwise : question.apply(sink);
        } catch (RuntimeException e) {
            problems.remember(e);
            return otherwise;
        }
    }

    /** Why the sink last dropped a message or failed to start, or an empty string. */
    public String getLastError() {
        return problems.last();
    }

    private long current(ToLongFunction<SinkMetrics> metric) {
        Sink sink = connection.handle();
        return sink == null ? 0 : metric.applyAsLong(sink.metrics());
    }

    @Override
    public void start() {
        connection.open(properties.flag("reconnect", true));
    }

    private record MappingFailure(RuntimeException cause) {}

    /** The mapper runs before {@link #sendToSink}, so its exceptions are carried there as values. */
    @Override
    public void setValueMapper(Function<? super Object, ?> mapper) {
        super.setValueMapper(value -> {
            try {
                return mapper.apply(value);
            } catch (RuntimeException e) {
                return new MappingFailure(e);
            }
        });
    }

    @Override
    protected void sendToSink(Object value) {
        if (value instanceof AeronMessage message && getProducerId() != null) {
            sendInSequence(message);
        } else {
            send(value);
        }
    }

    private void sendInSequence(AeronMessage message) {
        synchronized (sequence) {
            if (missing.isPresent() && message.value() > missing.getAsLong()) {
                drop("the one with value " + missing.getAsLong() + " was dropped, and must be sent again first");
                return;
            }
            Fate fate = send(message);
            if (fate == Fate.DROPPED) {
                missing = OptionalLong.of(message.value());
            } else if (missing.isPresent() && message.value() == missing.getAsLong()) {
                missing = OptionalLong.empty();
            }
        }
    }

    private enum Fate {
        SENT,
        DROPPED,
        /** Dropped, but a message with that value or a higher one has been sent, so it leaves no hole. */
        OUT_OF_ORDER
    }

    private Fate send(Object value) {
        Sink sink = connection.handle();
        if (sink == null) {
            return drop("it is not started");
        }
        try {
            switch (value) {
                case byte[] bytes -> sink.offer(bytes);
                case CharSequence text -> sink.offer(text.toString());
                case ByteBuffer buffer -> sink.offer(buffer);
                case AeronMessage(byte[] bytes, long number) -> sink.offerValue(bytes, number);
                case AeronMessage(CharSequence text, long number) -> sink.offerValue(text.toString(), number);
                case AeronMessage(ByteBuffer buffer, long number) -> sink.offerValue(buffer, number);
                case null, default -> {
                    return drop(whyUnfit(value));
                }
            }
            return Fate.SENT;
        } catch (ConnectorException e) {
            return dropRefused(e);
        } catch (RuntimeException e) {
            return drop(e);
        }
    }

    private static String whyUnfit(Object value) {
        return switch (value) {
            case null -> "it is null";
            case MappingFailure failure -> "its valueMapper threw " + failure.cause();
            case AeronMessage message -> whyUnfit(message.payload());
            default -> "it needs a valueMapper to text or bytes: " + value.getClass().getName();
        };
    }

    /** The library logs what it drops, but not its caller's mistakes. */
    private Fate dropRefused(ConnectorException refusal) {
        if (refusal.status() == Status.INVALID_ARGUMENT) {
            drop(refusal.getMessage());
            return Fate.OUT_OF_ORDER;
        }
        if (refusal.status() == Status.INVALID_STATE && getProducerId() != null) {
            return drop("with producerId, each message must be an AeronMessage");
        }
        problems.remember(refusal);
        dropped.incrementAndGet();
        return Fate.DROPPED;
    }

    private Fate drop(Object cause) {
        problems.report("dropped a message", cause);
        dropped.incrementAndGet();
        return Fate.DROPPED;
    }

    /** Drains for up to {@code closeTimeoutMillis}, and closes. */
    @Override
    public void stop() {
        connection.close();
    }

    @Override
    public void tearDown() {
        stop();
    }

    private Sink openSink() {
        if (getCluster() == null) {
            return Sink.open(properties.applyTo(new SinkConfig()));
        }
        Sink sink = SharedCluster.take(properties, Cluster::ingress);
        // The feed may have kept the session open since this sink last stopped.
        synchronized (connection) {
            addTotals(sink.metrics(), -1);
        }
        return sink;
    }

    private void keepTotals(Sink sink) {
        addTotals(sink.metrics(), 1);
    }

    private void addTotals(SinkMetrics totals, int sign) {
        publishedBefore += sign * totals.publishedCount();
        retriedBefore += sign * totals.notConnectedRetryCount();
        repeatedBefore += sign * totals.repeatCount();
    }

    private String label() {
        return getCluster() == null ? "sink to " + getChannel() + " stream " + getStreamId() : "sink to a cluster";
    }
}
