package aconn.mongoose;

import aconn.Cluster;
import aconn.ConnectorException;
import aconn.Event;
import aconn.EventHandler;
import aconn.EventKind;
import aconn.Source;
import aconn.SourceConfig;
import aconn.SourceMetrics;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.service.Service;
import com.telamin.mongoose.MongooseServer;
import com.telamin.mongoose.dispatch.EventFlowManager;
import com.telamin.mongoose.service.EventSubscriptionKey;
import com.telamin.mongoose.service.extension.AbstractAgentHostedEventSourceService;
import com.telamin.mongoose.service.servercontrol.MongooseServerController;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;

/**
 * A Mongoose feed from an Aeron stream, live, from the Archive, from a Cluster or from a sequencer. It publishes
 * Strings, or with {@code binaryMode} byte arrays, and never more than the processors' queues have room for.
 */
public final class AeronArchiveEventSource extends AbstractAgentHostedEventSourceService<Object>
        implements SourceProperties {
    private static final int IDLE_YIELDS = 1000;
    private static final long IDLE_PAUSE_NANOS = 100_000;
    private static final long QUIET_MARK_NANOS = 1_000_000_000;

    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(() -> "feed " + label());
    private final Connection<Source> connection = new Connection<>(new SourceOwner(), problems);
    private final EventHandler publisher = this::publish;

    private boolean wrapEvents;
    private String checkpointFile;
    private long checkpointMillis = 100;
    private boolean hasNoAgent;
    private volatile boolean isStartComplete;
    private volatile Thread ownThread;
    private volatile SourceMetrics lastMetrics;

    // Both are null without checkpointFile.
    private volatile Progress progress;
    private volatile TokenFile tokenFile;

    /** Follows what had been queued at the last stop. The queues outlast that, so the next start goes on from here. */
    private volatile String queuedToken;

    // The polling thread's.
    private Source delivering;
    private boolean isBinary;
    private boolean isOfLog;
    private String markedToken;
    private long markedAtNanos = System.nanoTime();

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

    public String getCheckpointFile() {
        return checkpointFile;
    }

    /** Keeps a token for what is handled and its output delivered, to resume from. Set it before the server boots. */
    public void setCheckpointFile(String value) {
        checkpointFile = value;
    }

    public long getCheckpointMillis() {
        return checkpointMillis;
    }

    /** The pause between writes of {@code checkpointFile}. */
    public void setCheckpointMillis(long value) {
        checkpointMillis = value;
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

    @Override
    public void setEventFlowManager(EventFlowManager manager, String serviceName) {
        super.setEventFlowManager(manager, serviceName);
        if (checkpointFile != null && progress == null) {
            progress = new Progress(problems);
            manager.registerEventMapperFactory(progress::newInvoker, progress);
            setDataMapper(getDataMapper());
        }
        if (progress != null) {
            subscriptionKey = new EventSubscriptionKey<>(subscriptionKey.eventSourceKey(), progress);
        }
    }

    @Override
    public void setDataMapper(Function<Object, ?> mapper) {
        super.setDataMapper(progress == null ? mapper : progress.watch(mapper));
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
        if (checkpointFile != null && !startTokenFile()) {
            return;
        }
        connection.open(properties.flag("reconnect", true));
        if (hasNoAgent) {
            startOwnThread();
        }
    }

    private synchronized boolean startTokenFile() {
        try {
            if (isLive()) {
                throw new IllegalArgumentException("checkpointFile needs mode ARCHIVE or CATCH_UP, not LIVE");
            } else if (progress == null) {
                throw new IllegalStateException("checkpointFile must be set before the server boots");
            } else if (tokenFile == null) {
                Path path = Path.of(checkpointFile);
                tokenFile = new TokenFile(path, checkpointMillis, progress.outputs::confirmedToken, problems);
            }
            tokenFile.start();
            return true;
        } catch (RuntimeException e) {
            problems.report("cannot start", e);
            return false;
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
            // No event may be queued between the token that a stop takes and its close.
            synchronized (connection) {
                return source == connection.handle() ? pollIntoQueues(source) : 0;
            }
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

    private int pollIntoQueues(Source source) {
        int room = QueueRoom.of(output);
        if (progress == null) {
            return source.poll(publisher, room);
        }
        int count = source.poll(publisher, progress.outputs.isBackedUp() ? 0 : Math.max(room - 1, 0));
        if (count > 0) {
            mark(source.checkpointToken());
        } else if (isOfLog && room > 0) {
            markQuietEntries(source);
        }
        return count;
    }

    private void mark(String token) {
        markedToken = token;
        progress.mark(token, output);
    }

    /** A log's token also moves over other streams' messages. If it did not, a quiet stream would hold a purge up. */
    private void markQuietEntries(Source source) {
        long now = System.nanoTime();
        if (now - markedAtNanos < QUIET_MARK_NANOS || progress.outputs.isBackedUp()) {
            return;
        }
        markedAtNanos = now;
        String token = source.checkpointToken();
        if (!token.equals(markedToken)) {
            mark(token);
        }
    }

    /** Until the processors have subscribed, messages wait in Aeron, or with cacheEventLog in the library. */
    private int prepare(Source source) {
        if (isStartComplete) {
            source.startComplete();
            isBinary = properties.flag("binaryMode", false);
            isOfLog = readsLog();
            delivering = source;
            return 1;
        }
        return properties.flag("cacheEventLog", false) ? source.poll(publisher) : 0;
    }

    private void publish(Event event) {
        try {
            queue(event);
        } catch (RuntimeException | Error e) {
            // The next poll goes on with the following event.
            if (progress != null) {
                progress.hold("an event could not be published: " + e);
            }
            throw e;
        }
    }

    private void queue(Event event) {
        Object payload = event.isMessage() ? payloadOf(event) : null;
        if (wrapEvents) {
            output.publish(new AeronEvent(event.kind(), payload, event.checkpoint(), event.sessionId(), event.value()));
        } else if (payload != null) {
            output.publish(payload);
        } else if (progress != null && event.kind() == EventKind.MESSAGE_SKIPPED) {
            progress.hold("it skipped a message of " + event.value() + " bytes: raise maxMessageBytes, or the memory");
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
        if (tokenFile != null) {
            progress.outputs.awaitAtStop();
            tokenFile.stop();
        }
    }

    @Override
    public void onClose() {
        stop();
    }

    @Override
    public void tearDown() {
        stop();
    }

    private final class SourceOwner implements Connection.Owner<Source> {
        @Override
        public Source open() {
            return openSource();
        }

        @Override
        public void beforeClose(Source source) {
            keepPlace(source);
        }
    }

    private Source openSource() {
        if (getCluster() != null) {
            return SharedCluster.take(properties, Cluster::egress);
        }
        SourceConfig config = properties.applyTo(new SourceConfig().name(label()));
        String token = queuedToken == null && tokenFile != null ? tokenFile.read() : queuedToken;
        Source source = Source.open(token == null ? config : config.startFrom(null).checkpoint(token));
        if (token == null && tokenFile != null) {
            // Otherwise a restart before the first event is finished could pick a later recording.
            try {
                tokenFile.write(source.checkpointToken());
            } catch (RuntimeException e) {
                source.close();
                throw e;
            }
        }
        return source;
    }

    private void keepPlace(Source source) {
        lastMetrics = source.metrics();
        try {
            queuedToken = isLive() ? null : source.checkpointToken();
        } catch (RuntimeException e) {
            problems.report("may repeat events when it starts again", e);
        }
    }

    private boolean readsLog() {
        return getSequencer() != null || getClusterLog() != null;
    }

    @Override
    public String getMode() {
        return properties.get("mode", readsLog() ? "CATCH_UP" : "LIVE");
    }

    private boolean isLive() {
        return getMode().equalsIgnoreCase("LIVE");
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
