package aconn.mongoose;

import aconn.Cluster;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.SinkMetrics;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.ToLongFunction;

/** A sink's handles, one after another, and what carries over between them. */
final class Lives implements Connection.Owner<Sink>, Outbox.Outlet {
    private final SinkProperties settings;
    private final Offers offers;
    private final Connection<Sink> connection;

    /** Oldest first. */
    private final List<Life> all = new CopyOnWriteArrayList<>();

    private volatile Life current;

    // A handle's totals when each life began and ended. The connection's monitor guards them.
    private final List<SinkMetrics> atOpen = new ArrayList<>();
    private final List<SinkMetrics> atClose = new ArrayList<>();

    Lives(SinkProperties settings, Offers offers, Problems problems) {
        this.settings = settings;
        this.offers = offers;
        connection = new Connection<>(this, problems);
    }

    void start() {
        connection.open(reconnects());
    }

    void stop() {
        connection.close();
    }

    private boolean reconnects() {
        return settings.properties().flag("reconnect", true);
    }

    long total(ToLongFunction<SinkMetrics> metric) {
        synchronized (connection) {
            long ofCurrent = current == null ? 0 : metric.applyAsLong(current.sink.metrics());
            return ofCurrent + atClose.stream().mapToLong(metric).sum() - atOpen.stream().mapToLong(metric).sum();
        }
    }

    /** What became of the message with this receipt, of whichever life. */
    Life.Verdict await(long receipt, Duration timeout) {
        for (Life life : List.copyOf(all).reversed()) {
            if (life.base <= receipt) {
                return life.await(receipt - life.base, timeout);
            }
        }
        return Life.Verdict.LOST;
    }

    @Override
    public Sink open() {
        if (settings.getCluster() == null) {
            return Sink.open(settings.properties().applyTo(new SinkConfig()));
        }
        return SharedCluster.take(settings.properties(), Cluster::ingress);
    }

    @Override
    public void afterOpen(Sink sink) {
        // A feed may have kept a Cluster's session, and so this handle, open since the sink last stopped.
        atOpen.add(sink.metrics());
        if (settings.getProducerId() != null) {
            checkContinuedBy(sink);
        }
        Life life = new Life(sink, all.isEmpty() ? null : all.getLast());
        all.add(life);
        current = life;
    }

    /** A producer's later values would leave a hole, unless the Archive has all that the outbox cannot send again. */
    private void checkContinuedBy(Sink sink) {
        long recorded = sink.resumeValue().orElse(Long.MIN_VALUE);
        long needed = all.stream().mapToLong(Life::highestLetGo).max().orElse(Long.MIN_VALUE);
        if (recorded < needed) {
            offers.noteMissing(needed);
        }
    }

    @Override
    public void beforeClose(Sink sink) {
        Life ending = current;
        current = null;
        ending.beforeClose();
        atClose.add(sink.metrics());
    }

    @Override
    public void afterClose(Sink sink, boolean wasClean) {
        // A Cluster's ingress does not drain while its feed keeps the session open.
        boolean hasDrained = wasClean && settings.getCluster() == null;
        all.stream().filter(life -> life.sink == sink && life != current).forEach(life -> life.afterClose(hasDrained));
    }

    @Override
    public Life life() {
        return current;
    }

    @Override
    public boolean isStarted() {
        return connection.isRequested();
    }

    @Override
    public Duration offerTimeout() {
        return Duration.ofNanos(settings.getOfferTimeoutNanos());
    }

    /** A Cluster's service would apply it twice. */
    @Override
    public boolean maySendAgain() {
        return settings.getCluster() == null;
    }

    @Override
    public void letGo(Life life, Object message) {
        if (message instanceof AeronMessage valued) {
            life.noteLetGo(valued.value());
        }
    }

    @Override
    public void replace(Life life) {
        if (reconnects() && life.claimReplacement()) {
            connection.replace(life.sink);
        }
    }
}
