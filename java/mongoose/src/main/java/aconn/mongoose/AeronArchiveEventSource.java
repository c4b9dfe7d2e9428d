package aconn.mongoose;

import aconn.Checkpoint;
import aconn.ConnectorException;
import aconn.Event;
import aconn.EventHandler;
import aconn.Source;
import aconn.SourceConfig;
import aconn.SourceMetrics;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.service.Service;
import com.telamin.mongoose.MongooseServer;
import com.telamin.mongoose.service.extension.AbstractAgentHostedEventSourceService;
import com.telamin.mongoose.service.servercontrol.MongooseServerController;
import java.util.concurrent.locks.LockSupport;

/**
 * A Mongoose feed from an Aeron stream, live or from the Archive. It publishes Strings, or with {@code binaryMode}
 * byte arrays, and never more than the processors' queues have room for.
 */
public final class AeronArchiveEventSource extends AbstractAgentHostedEventSourceService<Object>
        implements SourceProperties {
    private static final int IDLE_YIELDS = 1000;
    private static final long IDLE_PAUSE_NANOS = 100_000;

    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(() -> "feed " + label());
    private final Connection<Source> connection = new Connection<>(this::openSource, this::keepMetrics, problems);
    private final EventHandler publisher = this::publish;

    private boolean wrapEvents;
    private boolean hasNoAgent;
    private volatile boolean isStartComplete;
    private volatile Thread ownThread;
    private volatile SourceMetrics lastMetrics;

    // The polling thread's. Closing a source waits for its poll, so whoever opens the next sees the checkpoint.
    private Source delivering;
    private boolean isBinary;
    private long recordingId = -1;
    private long position;

    public AeronArchiveEventSource() {
        this("aeron");
    }

    public AeronArchiveEventSource(String name) {
        super(name);
    }

    @Override
    public PropertyValues properties() {
        return properties;
    }

    public boolean isWrapEvents() {
        return wrapEvents;
    }

    /** Publishes an {@link AeronEvent} for each message and notice, instead of bare payloads. */
    public void setWrapEvents(boolean value) {
        wrapEvents = value;
    }

    /** Why the feed last failed to start or stopped, or an empty string. */
    public String getLastError() {
        return problems.last();
    }

    /** The totals since the feed last started, or null if it never has. */
    public SourceMetrics metrics() {
        synchronized (connection) {
            Source source = connection.handle();
            return source == null ? lastMetrics : source.metrics();
        }
    }

    @Override
    public void init() {
        super.init();
        // Mongoose connects a feed with an agent after init, and one without before.
        hasNoAgent = output != null;
    }

    /** A feed with no agent hears nothing of the server's stop, so it registers a service that does. */
    @ServiceRegistered
    public void serverRegistered(MongooseServerController controller, String controllerName) {
        String stopper = label() + "-stopper";
        if (hasNoAgent && controller instanceof MongooseServer server
                && !server.registeredServices().containsKey(stopper)) {
            server.registerService(new Service<>(new Stopper(), stopper));
        }
    }

    /** Passes on the server's stop. */
    public final class Stopper implements Lifecycle {
        private Stopper() {}

        @Override
        public void stop() {
            AeronArchiveEventSource.this.stop();
        }
    }

    @Override
    public void start() {
        connection.open(isReconnect());
        if (hasNoAgent) {
            startOwnThread();
        }
    }

    @Override
    public void startComplete() {
        isStartComplete = true;
    }

    @Override
    public int doWork() {
        Source source = connection.handle();
        if (source == null) {
            return 0;
        }
        try {
            if (source != delivering) {
                return prepare(source);
            }
            return source.poll(publisher, QueueRoom.of(output));
        } catch (ConnectorException e) {
            problems.report("has stopped", e);
            connection.close();
        } catch (RuntimeException | LinkageError e) {
            // Unless another thread has just closed it.
            if (source == connection.handle()) {
                problems.report("could not publish", e);
            }
        }
        return 0;
    }

    /** Until the processors have subscribed, messages wait in Aeron, or with cacheEventLog in the library. */
    private int prepare(Source source) {
        if (isStartComplete) {
            source.startComplete();
            isBinary = isBinaryMode();
            delivering = source;
            return 1;
        }
        return isCacheEventLog() ? source.poll(publisher) : 0;
    }

    private void publish(Event event) {
        if (event.recordingId() >= 0) {
            recordingId = event.recordingId();
            position = event.position();
        }
        Object payload = event.isMessage() ? payloadOf(event) : null;
        if (wrapEvents) {
            output.publish(new AeronEvent(event.kind(), payload, event.checkpoint(), event.sessionId(), event.value()));
        } else if (payload != null) {
            output.publish(payload);
        }
    }

    /** Decoding would damage text that is not UTF-8, so that stays bytes. The library logs and counts it. */
    private Object payloadOf(Event event) {
        return isBinary || event.isInvalidUtf8() ? event.bytes() : event.text();
    }

    @Override
    public void stop() {
        ownThread = null;
        connection.close();
    }

    @Override
    public void onClose() {
        stop();
    }

    @Override
    public void tearDown() {
        stop();
    }

    private Source openSource() {
        SourceConfig config = properties.applyTo(new SourceConfig().name(label()));
        return Source.open(recordingId < 0 ? config : config.startFrom(new Checkpoint(recordingId, position)));
    }

    private void keepMetrics(Source source) {
        lastMetrics = source.metrics();
    }

    private String label() {
        return serviceName == null ? name : serviceName;
    }

    private synchronized void startOwnThread() {
        if (ownThread == null) {
            Thread thread =
                    Thread.ofPlatform().daemon().name("aconn-feed-" + label()).unstarted(this::pollUntilStopped);
            ownThread = thread;
            thread.start();
        }
    }

    private void pollUntilStopped() {
        // The queues take one producer, so after a restart this waits for the thread before it.
        synchronized (publisher) {
            int idle = 0;
            while (ownThread == Thread.currentThread()) {
                if (doWork() > 0) {
                    idle = 0;
                } else if (idle < IDLE_YIELDS) {
                    idle++;
                    Thread.yield();
                } else {
                    LockSupport.parkNanos(IDLE_PAUSE_NANOS);
                }
            }
        }
    }
}
