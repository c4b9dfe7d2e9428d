package aconn.mongoose;

import aconn.Library;
import java.lang.System.Logger.Level;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Where exceptions go instead of to Mongoose, which would stop the processor or exit the JVM. */
final class Problems {
    private static final System.Logger LOG = System.getLogger(Library.LOGGER_NAME);
    private static final long QUIET_NANOS = TimeUnit.SECONDS.toNanos(10);

    private final Supplier<String> owner;
    private volatile String last = "";
    private String loggedTopic;
    private long loggedAt;

    Problems(Supplier<String> owner) {
        this.owner = owner;
    }

    String last() {
        return last;
    }

    /** For what the library has already logged. */
    void remember(Throwable cause) {
        last = cause.getMessage();
    }

    /** Logs an error, unless it has just been logged. */
    synchronized void report(String topic, Object cause) {
        last = topic + ": " + cause;
        long now = System.nanoTime();
        if (!topic.equals(loggedTopic) || now - loggedAt > QUIET_NANOS) {
            loggedTopic = topic;
            loggedAt = now;
            LOG.log(Level.ERROR, owner.get() + " " + last);
        }
    }
}
