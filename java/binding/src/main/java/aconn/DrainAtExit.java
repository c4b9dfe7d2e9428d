package aconn;

import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * Holds the JVM's exit until the sinks that are still open have drained, since an embedded driver dies with it. They
 * stay open, and their next flush is left as it was: the host's own shutdown hooks run meanwhile, and may use them.
 */
final class DrainAtExit {
    private static final Set<Sink> OPEN = ConcurrentHashMap.newKeySet();

    static {
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(DrainAtExit::drainAll, "aconn-exit"));
        } catch (IllegalStateException alreadyExiting) {
            // The first sink is a shutdown hook's, which has to close it.
        }
    }

    private DrainAtExit() {}

    static void add(Sink sink) {
        OPEN.add(sink);
    }

    static void remove(Sink sink) {
        OPEN.remove(sink);
    }

    private static void drainAll() {
        long start = System.nanoTime();
        long lingerNanos = 0;
        for (Sink sink : OPEN) {
            if (drain(sink, start)) {
                lingerNanos = Math.max(lingerNanos, TimeUnit.NANOSECONDS.convert(sink.traits.linger()));
            }
        }
        try {
            TimeUnit.NANOSECONDS.sleep(lingerNanos);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** True if it had messages, and they have left. */
    private static boolean drain(Sink sink, long start) {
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
            // Its close has the result.
        }
        return false;
    }

    /** Not through the logger, which a shutdown hook of its own may have closed. */
    private static void warn(String cause) {
        System.err.println("aconn: a sink is open at exit, and its messages may not have been delivered: " + cause);
    }
}
