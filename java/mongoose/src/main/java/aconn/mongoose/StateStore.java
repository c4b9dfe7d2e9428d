package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.service.Service;
import com.telamin.mongoose.dispatch.ProcessorContext;
import com.telamin.mongoose.service.servercontrol.MongooseServerController;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.atomic.AtomicReference;

/**
 * A Mongoose service that stores one processor's state together with the tokens of its feeds, and starts them from
 * both. The feeds name it as their {@code stateStore}, and the processor calls {@link #keep}. Use {@link StateFile}, or
 * extend this class to use a database. It never throws into Mongoose: if it cannot work, its feeds stay stopped.
 */
public abstract class StateStore implements Lifecycle {
    private final Problems problems = new Problems(() -> "state store " + this.name);

    /** Every Aeron feed of the server that has started, not only this store's. */
    private final Set<StateRules.Feed> feeds = new CopyOnWriteArraySet<>();

    private long checkpointMillis = 100;
    private List<String> retiredFeeds = List.of();
    private boolean repeatableOutput;

    private volatile MongooseServerController server;
    private volatile String name;
    private volatile Snapshots snapshots;
    private final AtomicReference<String> refusal = new AtomicReference<>();
    private volatile boolean isChecked;

    /** From the load until the processor has it. Null if nothing was stored. */
    private byte[] loadedState;

    protected StateStore() {}

    /** The last snapshot that was stored, or null if there has been none. It is called once, while the server boots. */
    protected abstract Snapshot load() throws Exception;

    /**
     * Replaces the stored snapshot in one step, and returns once that would outlast a crash. It is called on a thread
     * of the store's own. If it throws, it is called again with the same snapshot.
     */
    protected abstract void store(Snapshot snapshot) throws Exception;

    /** Called when the service stops. If that is started again, {@link #store} follows with no other {@link #load}. */
    protected void release() throws Exception {}

    public final long getCheckpointMillis() {
        return checkpointMillis;
    }

    /** The pause between storing one snapshot and taking the next. */
    public final void setCheckpointMillis(long value) {
        checkpointMillis = value;
    }

    public final List<String> getRetiredFeeds() {
        return retiredFeeds;
    }

    /** Feeds that the processor no longer reads, whose stored tokens are to be dropped. */
    public final void setRetiredFeeds(List<String> value) {
        retiredFeeds = value == null ? List.of() : List.copyOf(value);
    }

    public final boolean isRepeatableOutput() {
        return repeatableOutput;
    }

    /** Vouches that what the processor gives to any sink with a producerId is the same in every run. */
    public final void setRepeatableOutput(boolean value) {
        repeatableOutput = value;
    }

    /** Why the store refused to start, or last failed to store; or an empty string. */
    public final String getLastError() {
        return problems.last();
    }

    /**
     * Restores the processor's state, if any is stored, and keeps it from now on. Call it once, from the processor's
     * {@code @ServiceRegistered} method or its {@code start}.
     */
    public final void keep(Stateful state) {
        refuseIf(whyNotKept(state));
    }

    private synchronized String whyNotKept(Stateful state) {
        DataFlow processor = ProcessorContext.currentProcessor();
        if (snapshots == null) {
            return "keep was called before Mongoose had started the store: list it under services";
        } else if (processor == null) {
            return "keep must be called from a processor's @ServiceRegistered method, or its start";
        } else if (snapshots.processor() != null) {
            return "keep was called twice: each processor with state needs a store and feeds of its own";
        }
        try {
            if (loadedState != null) {
                state.restoreState(loadedState);
            }
        } catch (Throwable e) {
            return "restoreState failed: " + e;
        }
        loadedState = null;
        snapshots.keep(processor, state);
        return null;
    }

    /** For Mongoose. */
    @ServiceRegistered
    public final void serverRegistered(MongooseServerController controller, String controllerName) {
        server = controller;
    }

    @Override
    public final void start() {
        if (loadOnce()) {
            snapshots.start();
        }
    }

    /** False if that has failed. Mongoose starts services in no set order, so a sink may be the first to ask. */
    final boolean loadOnce() {
        if (snapshots == null && refusal.get() == null) {
            refuseIf(whyNotLoaded());
        }
        return snapshots != null;
    }

    private synchronized String whyNotLoaded() {
        name = services().stream()
                .filter(service -> service.instance() == this)
                .map(Service::serviceName)
                .findAny()
                .orElse(null);
        if (name == null) {
            return "it must be listed under services, in a server that bootServer starts";
        } else if (checkpointMillis < 1) {
            return "checkpointMillis must be at least 1, not " + checkpointMillis;
        }
        Map<String, String> tokens = new HashMap<>();
        try {
            Snapshot loaded = load();
            if (loaded != null) {
                loadedState = loaded.state();
                tokens.putAll(loaded.tokens());
            }
        } catch (Throwable e) {
            return "it cannot load its snapshot: " + e;
        }
        retiredFeeds.forEach(tokens::remove);
        snapshots = new Snapshots(new OwnStorage(), Map.copyOf(tokens), checkpointMillis, problems);
        return null;
    }

    private List<Service<?>> services() {
        return server == null ? List.of() : List.copyOf(server.registeredServices().values());
    }

    /** By now Mongoose has started every feed, and every processor has subscribed. */
    @Override
    public final void startComplete() {
        check();
        isChecked = true;
    }

    private void check() {
        if (refusal.get() == null) {
            refuseIf(whyUnsafe());
        }
    }

    private String whyUnsafe() {
        String cause = StateRules.whyFeedsDiffer(name, snapshots.processor(), feeds, snapshots.storedTokens().keySet());
        if (cause != null) {
            return cause;
        }
        List<StateRules.Feed> own = StateRules.feedsOf(name, feeds);
        for (StateRules.Feed feed : own) {
            if (retiredFeeds.contains(feed.name())) {
                return "feed " + feed.name() + " is in use, so take it out of retiredFeeds";
            }
        }
        for (Service<?> service : services()) {
            if (!repeatableOutput && service.instance() instanceof AeronMessageSink sink && sink.getProducerId() != null) {
                return StateRules.whyOutputMayDiffer(own, service.serviceName());
            }
        }
        return null;
    }

    @Override
    public final void stop() {
        if (snapshots != null) {
            boolean hasProcessorEnded = snapshots.hasProcessorEnded();
            if (hasProcessorEnded) {
                StateRules.feedsOf(name, feeds).forEach(StateRules.Feed::stopBeforeStore);
            }
            snapshots.stop(hasProcessorEnded);
            return;
        }
        try {
            release();
        } catch (Exception e) {
            problems.report("did not close cleanly", e);
        }
    }

    @Override
    public final void tearDown() {
        stop();
    }

    /** A feed has started, or has a new subscriber. */
    final void meet(StateRules.Feed feed) {
        feeds.add(feed);
        if (isChecked) {
            check();
        }
    }

    /** Whether its feeds may deliver. */
    final boolean isReady() {
        return isChecked && refusal.get() == null;
    }

    /** Throws if the store has refused to work. */
    final Snapshots snapshots() {
        String cause = refusal.get();
        if (cause != null || snapshots == null) {
            throw new IllegalStateException(forFeeds(cause == null ? "it has not started" : cause));
        }
        return snapshots;
    }

    /** With a cause, stores nothing more and stops the store's feeds, until the server restarts. */
    final void refuseIf(String cause) {
        if (cause == null || !refusal.compareAndSet(null, cause)) {
            return;
        }
        problems.report("cannot start", cause);
        if (snapshots != null) {
            snapshots.halt();
            StateRules.feedsOf(name, feeds).forEach(feed -> feed.refuse(forFeeds(cause)));
        }
    }

    private String forFeeds(String cause) {
        return "state store " + name + " cannot start: " + cause;
    }

    private final class OwnStorage implements Snapshots.Storage {
        @Override
        public void store(Snapshot snapshot) throws Exception {
            StateStore.this.store(snapshot);
        }

        @Override
        public void release() throws Exception {
            StateStore.this.release();
        }
    }
}
