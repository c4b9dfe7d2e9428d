package aconn;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * Holds the JVM's exit until the sinks that are still open have drained, since an embedded driver dies with it. They
 * stay open, and their next flush is left as it was: the host's own shutdown hooks run meanwhile, and may use them.
 */
final class DrainAtExit {
    /** For each sink, whether its close was clean, once that has returned. */
    private static final Map<Sink, CompletableFuture<Boolean>> OPEN = new ConcurrentHashMap<>();

    /** Registered only while a sink is open, since the JVM would keep it, and so this class loader, for good. */
    private static Thread hook;

    private static volatile boolean hasBegun;

    private DrainAtExit() {}

    static boolean hasBegun() {
        return hasBegun;
    }

    static synchronized void add(Sink sink) {
        OPEN.put(sink, new CompletableFuture<>());
        if (hook == null) {
            hook = PlatformThreads.create("exit", DrainAtExit::drainAll);
            try {
                Runtime.getRuntime().addShutdownHook(hook);
            } catch (IllegalStateException alreadyExiting) {
                // This sink is a shutdown hook's, which has to close it.
                hasBegun = true;
            }
        }
    }

    static synchronized void remove(Sink sink, boolean wasClean) {
        OPEN.remove(sink).complete(wasClean);
        if (OPEN.isEmpty()) {
            try {
                Runtime.getRuntime().removeShutdownHook(hook);
            } catch (IllegalStateException alreadyExiting) {
                // The hook is running, and finds nothing more to wait for.
            }
            hook = null;
        }
    }

    private static void drainAll() {
        long start = System.nanoTime();
        long lingerNanos = 0;
        hasBegun = true;
        for (Map.Entry<Sink, CompletableFuture<Boolean>> open : OPEN.entrySet()) {
            Sink sink = open.getKey();
            if (drain(sink, open.getValue(), start)) {
                lingerNanos = Math.max(lingerNanos, TimeUnit.NANOSECONDS.convert(sink.traits.linger()));
            }
        }
        OPEN.keySet().forEach(Sink::awaitSendsAtExit);
        try {
            TimeUnit.NANOSECONDS.sleep(lingerNanos);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** True if it had messages, and they have left. */
    private static boolean drain(Sink sink, CompletableFuture<Boolean> close, long start) {
        Duration left = sink.traits.closeTimeout().minusNanos(System.nanoTime() - start);
        try {
            long receipt = sink.receipt();
            if (sink.awaitReceipt(receipt, left.isNegative() ? Duration.ZERO : left)) {
                return receipt > 0;
            }
            warn("closeTimeoutMillis has passed");
        } catch (ConnectorException e) {
            warn(e.getMessage());
        } catch (IllegalStateException closedMeanwhile) {
            // The JVM would not wait for the thread that is closing it.
            long limit = Handle.nanosOf(sink.traits.closeTimeout().plus(sink.traits.linger()));
            if (!close.completeOnTimeout(false, limit, TimeUnit.NANOSECONDS).join()) {
                warn("its close could not drain it");
            }
        }
        return false;
    }

    /** Not through the logger, which a shutdown hook of its own may have closed. */
    static void warn(String cause) {
        System.err.println(
                Library.NAME + ": a sink is open at exit, and its messages may not have been delivered: " + cause);
    }
}
