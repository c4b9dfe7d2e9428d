package aconn.mongoose;

import aconn.Cluster;
import aconn.ConnectorException;
import aconn.Event;
import aconn.EventHandler;
import aconn.EventKind;
import aconn.Source;
import aconn.SourceConfig;
import aconn.SourceMetrics;
import com.telamin.fluxtion.runtime.DataFlow;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.service.Service;
import com.telamin.mongoose.MongooseServer;
import com.telamin.mongoose.dispatch.EventFlowManager;
import com.telamin.mongoose.dispatch.ProcessorContext;
import com.telamin.mongoose.service.EventSubscriptionKey;
import com.telamin.mongoose.service.extension.AbstractAgentHostedEventSourceService;
import com.telamin.mongoose.service.servercontrol.MongooseServerController;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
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

    private final PropertyValues properties = new PropertyValues();
    private final Problems problems = new Problems(() -> "feed " + label());
    private final Connection<Source> connection = new Connection<>(new SourceOwner(), problems);
    private final EventHandler publisher = this::publish;
    private final StateRules.Feed forStores = new ForStores();
    private final Set<DataFlow> subscribers = Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    private boolean wrapEvents;
    private boolean eventTokens;
    private String checkpointFile;
    private long checkpointMillis = 100;
    private String stateStore;
    private boolean hasNoAgent;
    private volatile boolean isMapperWatched;
    private volatile MongooseServerController server;
    private volatile boolean isStartComplete;
    private volatile Thread ownThread;
    private volatile SourceMetrics lastMetrics;
    private volatile String startingToken;

    // Both are null unless the feed stores a token.
    private volatile Progress progress;
    private volatile Checkpoints checkpoints;

    /** Null without stateStore. */
    private volatile StateStore store;

    /** Follows what had been queued at the last stop. The queues outlast that, so the next start goes on from here. */
    private volatile String queuedToken;

    // The polling thread's.
    private String whyMustStop;
    private Source delivering;
    private boolean isBinary;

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

    public boolean isEventTokens() {
        return eventTokens;
    }

    /** Gives each {@link AeronEvent} its token, for a processor that stores that itself and sets {@code checkpoint}. */
    public void setEventTokens(boolean value) {
        eventTokens = value;
    }

    /** With {@code eventTokens}, the token that comes before the first event. Null until the feed has started. */
    public String startingToken() {
        return startingToken;
    }

    public String getStateStore() {
        return stateStore;
    }

    /** Names the {@link StateStore} that keeps this feed's token with a processor's state. Set it before the boot. */
    public void setStateStore(String value) {
        stateStore = value;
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
        if (storesToken() && progress == null && Internals.whyRefused(true) == null) {
            progress = new Progress(obstacle -> problems.report("stores no more checkpoints", obstacle));
            manager.registerEventMapperFactory(progress::newInvoker, progress);
        }
        if ((progress != null || eventTokens) && !isMapperWatched) {
            isMapperWatched = true;
            setDataMapper(getDataMapper());
        }
        if (progress != null) {
            subscriptionKey = new EventSubscriptionKey<>(subscriptionKey.eventSourceKey(), progress);
        }
    }

    @Override
    public void setDataMapper(Function<Object, ?> mapper) {
        super.setDataMapper(isMapperWatched ? watch(mapper) : mapper);
    }

    /** Mongoose logs an exception from a feed's valueMapper, and goes on without the event. */
    private Function<Object, ?> watch(Function<Object, ?> mapper) {
        return event -> {
            try {
                return mapper.apply(event);
            } catch (Throwable e) {
                noteMissed("its valueMapper threw " + e);
                throw e;
            }
        };
    }

    /**
     * An event has reached no processor. Going on would leave it out of a state and the output made from that, or let
     * a processor's own token pass it, or have a producer take its output for a repeat after the restart.
     */
    private void noteMissed(String cause) {
        if (progress != null) {
            progress.hold(cause);
        }
        if (stateStore != null || eventTokens || progress != null && hasProducerSink()) {
            whyMustStop = cause;
        }
    }

    private boolean hasProducerSink() {
        return services().values().stream().anyMatch(service -> service.instance() instanceof AeronMessageSink sink
                && sink.getProducerId() != null && !sink.isBestEffort());
    }

    /** Mongoose calls this on the thread of each processor that subscribes. */
    @Override
    public void subscribe(EventSubscriptionKey<Object> key) {
        // With a key of the processor's own it gets no markers, and so cannot keep a state.
        if (stateStore == null || key.equals(subscriptionKey)) {
            subscribers.add(ProcessorContext.currentProcessor());
        }
        meetStores();
    }

    private void meetStores() {
        for (Service<?> service : services().values()) {
            if (service.instance() instanceof StateStore any) {
                any.meet(forStores);
            }
        }
    }

    private Map<String, Service<?>> services() {
        return server == null ? Map.of() : server.registeredServices();
    }

    /** A feed with no agent hears nothing of the server's stop, so it registers a service that does. */
    @ServiceRegistered
    public void serverRegistered(MongooseServerController controller, String controllerName) {
        server = controller;
        String stopper = label() + "-stopper";
        if (hasNoAgent && controller instanceof MongooseServer host && !services().containsKey(stopper)) {
            host.registerService(new Service<>(new Stopper(), stopper));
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
        meetStores();
        try {
            checkSettings();
            if (storesToken()) {
                startCheckpoints();
            }
        } catch (RuntimeException e) {
            problems.report("cannot start", e.getMessage());
            return;
        }
        connection.open(properties.flag("reconnect", true));
        if (hasNoAgent) {
            startOwnThread();
        }
    }

    private boolean storesToken() {
        return checkpointFile != null || stateStore != null;
    }

    private void checkSettings() {
        String refusal = Internals.whyRefused(storesToken());
        String needsToken = stateStore != null ? "stateStore" : checkpointFile != null ? "checkpointFile" : "eventTokens";
        if (refusal != null) {
            throw new IllegalStateException(refusal);
        } else if (isLive() && (storesToken() || eventTokens)) {
            throw new IllegalArgumentException(needsToken + " needs mode ARCHIVE or CATCH_UP, not LIVE");
        } else if (storesToken() && progress == null) {
            throw new IllegalStateException(needsToken + " must be set before the server boots");
        } else if (eventTokens && !wrapEvents) {
            throw new IllegalArgumentException("eventTokens needs wrapEvents");
        } else if (eventTokens && storesToken()) {
            throw new IllegalArgumentException("eventTokens cannot go with " + needsToken
                    + ", since the feed would start from that, and not from the token that the processor stored");
        }
    }

    private synchronized void startCheckpoints() {
        if (stateStore != null && store == null) {
            Service<?> service = services().get(stateStore);
            if (service == null || !(service.instance() instanceof StateStore found)) {
                throw new IllegalArgumentException("stateStore names no service that is a StateStore: " + stateStore);
            }
            store = found;
        }
        Snapshots snapshots = store == null ? null : store.snapshots();
        if (checkpoints == null) {
            Snapshots.Member member = snapshots == null ? null : snapshots.join(label(), progress);
            checkpoints = new Checkpoints(progress, readsLog(), member, checkpointFile, checkpointMillis, problems);
        }
        if (checkpoints.isStateMissing()) {
            String cause = "feed " + label() + " has a token in " + checkpointFile + ", but no state is stored with it."
                    + " Restore the state, or delete that file to begin again from the feed's keys";
            store.refuseIf(cause);
            throw new IllegalStateException(cause);
        }
        checkpoints.start();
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
        if (whyMustStop != null) {
            problems.report("has stopped", whyMustStop + ". Put that right, and restart the server");
            connection.close();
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
        return checkpoints == null ? source.poll(publisher, room) : checkpoints.poll(source, publisher, output, room);
    }

    /** Until the processors have subscribed, messages wait in Aeron, or with cacheEventLog in the library. */
    private int prepare(Source source) {
        if (isStartComplete && (store == null || store.isReady())) {
            source.startComplete();
            isBinary = properties.flag("binaryMode", false);
            delivering = source;
            return 1;
        }
        return properties.flag("cacheEventLog", false) ? source.poll(publisher) : 0;
    }

    private void publish(Event event) {
        if (whyMustStop != null) {
            return;
        }
        try {
            queue(event);
        } catch (RuntimeException | Error e) {
            // The next poll goes on with the following event.
            noteMissed("an event could not be published: " + e);
            throw e;
        }
    }

    private void queue(Event event) {
        Object payload = event.isMessage() ? payloadOf(event) : null;
        if (wrapEvents) {
            output.publish(new AeronEvent(event.kind(), payload, event.checkpoint(), event.sessionId(), event.value(),
                    event.position(), event.streamId(), event.isReplayed(), event.isInvalidUtf8(), event.isUnclean(),
                    event.isBatchSuspect(), eventTokens ? event.checkpointToken() : null));
        } else if (payload != null) {
            output.publish(payload);
        } else if (progress != null && event.kind() == EventKind.MESSAGE_SKIPPED) {
            noteMissed("it skipped a message of " + event.value() + " bytes: raise maxMessageBytes, or the memory");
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
        if (checkpoints != null) {
            checkpoints.stop();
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

    private final class ForStores implements StateRules.Feed {
        @Override
        public String name() {
            return label();
        }

        @Override
        public String stateStore() {
            return stateStore;
        }

        @Override
        public boolean isLive() {
            return AeronArchiveEventSource.this.isLive();
        }

        @Override
        public String whyUnrepeatable() {
            if (readsLog()) {
                return null;
            } else if (getPublishers().equalsIgnoreCase("MANY") && !getOrder().equalsIgnoreCase("VALUE")) {
                return "with publishers: MANY, messages can interleave differently";
            } else if (getMode().equalsIgnoreCase("CATCH_UP") && !getDeliver().equalsIgnoreCase("RECORDED")) {
                return "without deliver: RECORDED, the feed can deliver a message that the next run lacks";
            }
            return null;
        }

        @Override
        public boolean isReadBy(DataFlow processor) {
            return subscribers.contains(processor);
        }

        @Override
        public void refuse(String cause) {
            stop();
            problems.report("cannot start", cause);
        }

        @Override
        public void stopBeforeStore() {
            if (hasNoAgent) {
                stop();
            }
        }
    }

    private Source openSource() {
        if (getCluster() != null) {
            return SharedCluster.take(properties, Cluster::egress);
        }
        SourceConfig config = properties.applyTo(new SourceConfig().name(label()));
        String token = queuedToken == null && checkpoints != null ? checkpoints.storedToken() : queuedToken;
        Source source = Source.open(token == null ? config : config.startFrom(null).checkpoint(token));
        try {
            if (token == null && checkpoints != null) {
                checkpoints.storeStartingPoint(source);
            } else if (eventTokens && startingToken == null) {
                startingToken = source.checkpointToken();
            }
        } catch (RuntimeException e) {
            source.close();
            throw e;
        }
        return source;
    }

    private void keepPlace(Source source) {
        lastMetrics = source.metrics();
        try {
            queuedToken = isLive() ? null : source.checkpointToken();
        } catch (RuntimeException e) {
            problems.report("may repeat events when it starts again", e);
            if (store != null) {
                store.refuseIf("feed " + label() + " has lost its place, so restart the server: " + e);
            }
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
