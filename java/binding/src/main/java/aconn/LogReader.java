package aconn;

import java.lang.System.Logger.Level;
import java.lang.ref.Reference;
import java.nio.charset.StandardCharsets;

/** The thread that passes the library's log to Java's. It runs only while this class loader has a handle. */
final class LogReader {
    /** A logger that is stuck must not hold up a close for longer. */
    private static final long PATIENCE_MILLIS = 1000;

    /** What a configuration makes. src/jni/log.rs relies on the order. */
    enum Subject {
        SOURCE,
        SINK,
        CLUSTER
    }

    private static int users;
    private static Thread reader;

    private LogReader() {}

    /** The library must have been loaded. */
    static synchronized void retain() {
        if (users == 0) {
            reader = PlatformThreads.create("log", LogReader::forward);
            reader.start();
        }
        users++;
    }

    /** Other class loaders' readers leave this one the lines of a new handle. The caller has retained the reader. */
    static synchronized void claim(Subject subject, Block config) {
        Jni.claimLogLines(reader.getId(), config.address, subject.ordinal());
        Reference.reachabilityFence(config);
    }

    /** The last user waits until the lines so far are logged. */
    static void release() {
        Thread ending;
        synchronized (LogReader.class) {
            if (--users > 0) {
                return;
            }
            ending = reader;
            reader = null;
        }
        Jni.dismissLogReader(ending.getId());
        try {
            if (ending != Thread.currentThread()) {
                ending.join(PATIENCE_MILLIS);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private static void forward() {
        for (byte[] line; (line = Jni.nextLogLine(Thread.currentThread().getId())) != null; ) {
            Level level = switch (line[0]) {
                case Abi.LOG_ERROR -> Level.ERROR;
                case Abi.LOG_WARN -> Level.WARNING;
                case Abi.LOG_INFO -> Level.INFO;
                default -> Level.DEBUG;
            };
            String text = new String(line, 1, line.length - 1, StandardCharsets.UTF_8);
            try {
                System.getLogger(Library.LOGGER_NAME).log(level, text);
            } catch (RuntimeException e) {
                System.err.println(Library.NAME + " " + level + ": " + text + " (the logger failed: " + e + ")");
            }
        }
    }
}
