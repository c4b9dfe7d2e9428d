package aconn.mongoose;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** A file that holds one token. A thread of its own keeps it up to date, so that the disk never holds the feed up. */
final class TokenFile {
    private final Path path;
    private final long pauseMillis;
    private final Supplier<String> latest;
    private final Problems problems;
    private final Object updating = new Object();
    private ScheduledExecutorService writer;
    private volatile String written;

    TokenFile(Path path, long pauseMillis, Supplier<String> latest, Problems problems) {
        if (pauseMillis < 1) {
            throw new IllegalArgumentException("checkpointMillis must be at least 1, not " + pauseMillis);
        }
        this.path = path.toAbsolutePath();
        this.pauseMillis = pauseMillis;
        this.latest = latest;
        this.problems = problems;
    }

    /** Null only if there is no file. The library judges what one holds. */
    String read() {
        try {
            return new String(Files.readAllBytes(path), US_ASCII);
        } catch (NoSuchFileException e) {
            return null;
        } catch (IOException e) {
            throw new UncheckedIOException("cannot read checkpointFile " + path + ": " + e, e);
        }
    }

    /** A crash leaves the old token or the new. */
    void write(String token) {
        try {
            Durable.replace(path, (token + "\n").getBytes(US_ASCII));
            written = token;
        } catch (IOException e) {
            throw new UncheckedIOException("cannot write checkpointFile " + path + ": " + e, e);
        }
    }

    synchronized void start() {
        if (writer == null) {
            writer = Executors.newSingleThreadScheduledExecutor(
                    Thread.ofPlatform().daemon().name("aconn-checkpoint").factory());
            writer.scheduleWithFixedDelay(this::update, pauseMillis, pauseMillis, TimeUnit.MILLISECONDS);
        }
    }

    /** Returns once the latest token is written. The caller may be interrupted, which would fail its own write. */
    synchronized void stop() {
        if (writer != null) {
            CompletableFuture<Void> last = CompletableFuture.runAsync(this::update, writer);
            writer.shutdown();
            writer = null;
            last.join();
        }
    }

    /** Writes the latest token now, on the calling thread. */
    void update() {
        synchronized (updating) {
            String token = latest.get();
            if (token != null && !token.equals(written)) {
                try {
                    write(token);
                } catch (UncheckedIOException e) {
                    problems.report("keeps trying to store its checkpoint", e);
                }
            }
        }
    }
}
