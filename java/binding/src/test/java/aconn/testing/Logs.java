package aconn.testing;

import aconn.Library;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Collects what goes to the library's System.Logger, which by default is java.util.logging. */
public final class Logs extends Handler implements AutoCloseable {
    private final Logger logger = Logger.getLogger(Library.LOGGER_NAME);
    private final Queue<LogRecord> records = new ConcurrentLinkedQueue<>();

    public Logs() {
        logger.addHandler(this);
    }

    public void await(Level level, String text) {
        Await.until(level + " " + text, () -> records.stream()
                .anyMatch(record -> record.getLevel() == level && record.getMessage().contains(text)));
    }

    @Override
    public void publish(LogRecord record) {
        records.add(record);
    }

    @Override
    public void flush() {}

    @Override
    public void close() {
        logger.removeHandler(this);
    }
}
