package aconn.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.HandleConfig;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A private directory with a media driver: an embedded one, or Aeron's Java driver with an Archive. */
public final class Site implements AutoCloseable {
    public static final Path ROOT = Path.of(System.getProperty("aconn.root")).normalize();
    private static final AtomicInteger STREAMS = new AtomicInteger(1000);

    private final Path directory;
    private Process archive;

    public Site() {
        try {
            directory = Files.createTempDirectory("aconn-test");
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static int newStream() {
        return STREAMS.incrementAndGet();
    }

    /** From now on, handles use the Archive's driver. */
    public Site startArchive() throws IOException {
        archive = new ProcessBuilder(
                        ROOT.resolve("scripts/archive.sh").toString(),
                        "--aeron-dir", aeronDirectory(),
                        "--archive-dir", directory.resolve("archive").toString())
                .redirectErrorStream(true)
                .redirectOutput(directory.resolve("archive.log").toFile())
                .start();
        Await.until("the Archive", () -> {
            assertTrue(archive.isAlive(), "the Archive has stopped");
            return Files.exists(directory.resolve("archive/archive.catalog"));
        });
        return this;
    }

    /** Freezes the Archive and its driver, so that offers are accepted and not recorded. */
    public void pauseArchive() throws IOException {
        Process signal = new ProcessBuilder("sh", "-c", "kill -STOP " + archive.pid()).start();
        assertEquals(0, signal.onExit().join().exitValue());
    }

    public void killArchive() {
        archive.destroyForcibly().onExit().join();
    }

    public String aeronDirectory() {
        return directory.resolve("driver").toString();
    }

    public SourceConfig source(int stream) {
        return here(new SourceConfig(), stream);
    }

    public SinkConfig sink(int stream) {
        return here(new SinkConfig(), stream).offerTimeoutNanos(Await.PATIENCE.toNanos());
    }

    private <C extends HandleConfig<C>> C here(C config, int stream) {
        return config.aeronDirectoryName(aeronDirectory())
                .launchEmbeddedDriver(archive == null)
                .streamId(stream)
                .driverTimeoutMillis(60_000);
    }

    /** Records the messages on a new stream, and returns its id. */
    public int record(List<String> messages) {
        return record(messages, 1);
    }

    /** As {@link #record(List)}, from several publishers at once, which take turns. */
    public int record(List<String> messages, int publishers) {
        int stream = newStream();
        List<Sink> sinks = Stream.generate(() -> Sink.open(sink(stream).record(true))).limit(publishers).toList();
        for (int index = 0; index < messages.size(); index++) {
            sinks.get(index % publishers).offer(messages.get(index));
        }
        for (Sink sink : sinks) {
            try (sink) {
                assertTrue(sink.flush(Await.PATIENCE));
            }
        }
        return stream;
    }

    public static List<String> numbered(int count) {
        return IntStream.range(0, count).mapToObj(number -> "message " + number).toList();
    }

    /** Reads exactly this many messages, and gives the batch back. */
    public static <T> List<T> take(Source source, int count, Function<Event, T> copy) {
        List<T> taken = new ArrayList<>();
        while (taken.size() < count) {
            assertTrue(source.await(Await.PATIENCE), () -> "only " + taken.size() + " of " + count + " messages came");
            source.poll(event -> {
                if (event.isMessage()) {
                    taken.add(copy.apply(event));
                }
            }, count - taken.size());
        }
        source.poll(event -> {}, 0);
        return taken;
    }

    @Override
    public void close() throws IOException {
        if (archive != null) {
            killArchive();
        }
        try (Stream<Path> files = Files.walk(directory)) {
            for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(file);
            }
        }
    }
}
