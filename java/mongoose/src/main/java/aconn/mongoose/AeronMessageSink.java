package aconn.mongoose;

import aconn.ConnectorException;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.SinkMetrics;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.output.AbstractMessageSink;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.function.ToLongFunction;

/**
 * A Mongoose sink to an Aeron stream, for text, byte arrays and ByteBuffers. Several processor threads may use it. It
 * never throws, which would stop the processor: a message that it cannot send is logged and counted as dropped.
 */
public final class AeronMessageSink extends AbstractMessageSink<Object> implements Lifecycle, SinkProperties {
    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(() -> "sink to " + getChannel() + " stream " + getStreamId());
    private final Connection<Sink> connection = new Connection<>(this::openSink, this::keepTotals, problems);
    private final AtomicLong dropped = new AtomicLong();

    // The totals of sinks that have been closed. The connection's monitor guards them.
    private long publishedBefore;
    private long retriedBefore;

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
        connection.open(isReconnect());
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
        Sink sink = connection.handle();
        if (sink == null) {
            drop("it is not started");
            return;
        }
        try {
            switch (value) {
                case byte[] bytes -> sink.offer(bytes);
                case CharSequence text -> sink.offer(text.toString());
                case ByteBuffer buffer -> sink.offer(buffer);
                case MappingFailure failure -> drop("its valueMapper threw " + failure.cause());
                case null -> drop("it is null");
                default -> drop("it needs a valueMapper to text or bytes: " + value.getClass().getName());
            }
        } catch (ConnectorException e) {
            problems.remember(e);
            dropped.incrementAndGet();
        } catch (RuntimeException e) {
            drop(e);
        }
    }

    private void drop(Object cause) {
        problems.report("dropped a message", cause);
        dropped.incrementAndGet();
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
        return Sink.open(properties.applyTo(new SinkConfig()));
    }

    private void keepTotals(Sink sink) {
        SinkMetrics totals = sink.metrics();
        publishedBefore += totals.publishedCount();
        retriedBefore += totals.notConnectedRetryCount();
    }
}
