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
    private final Queue<Line> lines = new ConcurrentLinkedQueue<>();

    private record Line(Level level, String text, ClassLoader contextLoader) {}

    public Logs() {
        logger.addHandler(this);
    }

    public void await(Level level, String text) {
        Await.until(level + " " + text, () -> lines.stream()
                .anyMatch(line -> line.level == level && line.text.contains(text)));
    }

    /** That of the thread which logged the first line with this text. */
    public ClassLoader contextLoaderOf(String text) {
        return lines.stream().filter(line -> line.text.contains(text)).findFirst().orElseThrow().contextLoader;
    }

    @Override
    public void publish(LogRecord record) {
        lines.add(new Line(record.getLevel(), record.getMessage(), Thread.currentThread().getContextClassLoader()));
    }

    @Override
    public void flush() {}

    @Override
    public void close() {
        logger.removeHandler(this);
    }
}
