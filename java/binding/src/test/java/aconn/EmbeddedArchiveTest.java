package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.junit.ArchiveExtension;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;
import org.junit.jupiter.api.io.TempDir;

/** The Archive that a JVM host launches, and the extension that gives one to users' tests. */
class EmbeddedArchiveTest {
    /** What a test that threw has left. */
    private record Left(PrivateArchive archive, Sink sink, long pid) {}

    private static Left left;

    /** Records a message, and prints the Java that its Archive runs on. It closes nothing. */
    public static void main(String[] arguments) throws IOException {
        Sink sink = Sink.open(new SinkConfig().streamId(1001).record(true).launchEmbeddedArchive(true));
        sink.offer("kept");
        Path java = Path.of("/proc/" + pidIn(Path.of("aeron-archive")) + "/exe").toRealPath();
        Files.writeString(Path.of("java"), java.toString());
    }

    private static long pidIn(Path recordings) throws IOException {
        return Long.parseLong(Files.readString(recordings.resolve("aconn.pid")).trim());
    }

    private static boolean hasEnded(long pid) {
        return !Files.exists(Path.of("/proc/" + pid + "/exe"));
    }

    @Test
    void aHostUsesItsOwnJavaAndTheCarriedJar(@TempDir Path directory) throws Exception {
        Path java = Path.of(System.getProperty("java.home"), "bin", "java").toRealPath();
        ProcessBuilder builder = new ProcessBuilder(
                        java.toString(), "-cp", System.getProperty("java.class.path"), getClass().getName())
                .directory(directory.toFile())
                .redirectErrorStream(true)
                .redirectOutput(directory.resolve("log").toFile());
        builder.environment().keySet().removeAll(List.of("PATH", "JAVA_HOME", "AERON_JAR"));
        Process host = builder.start();
        try {
            assertTrue(host.waitFor(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
        } finally {
            host.destroyForcibly();
        }
        assertEquals(0, host.exitValue(), Files.readString(directory.resolve("log")));
        assertEquals(java.toString(), Files.readString(directory.resolve("java")));
        Path recordings = directory.resolve("aeron-archive");
        long pid = pidIn(recordings);
        Await.until("the Archive's end", () -> hasEnded(pid));

        SourceConfig replay = new SourceConfig().streamId(1001).set("mode", "ARCHIVE").launchEmbeddedArchive(true);
        try (Source source = Source.open(replay.archiveDirectoryName(recordings.toString()))) {
            assertEquals(List.of("kept"), Site.take(source, 1, Event::text));
        }
    }

    /** Lets the test below throw, as a user's that fails does. */
    static final class ExpectedFailure implements TestExecutionExceptionHandler {
        @Override
        public void handleTestExecutionException(ExtensionContext context, Throwable thrown) throws Throwable {
            if (!(thrown instanceof UnsupportedOperationException)) {
                throw thrown;
            }
        }
    }

    @Test
    @ExtendWith({ArchiveExtension.class, ExpectedFailure.class})
    void theExtensionCleansUpAfterATestThatThrows(PrivateArchive archive) throws IOException {
        try (Sink sink = Sink.open(archive.sink(1001).record(true))) {
            sink.offer("hello");
        }
        Source source = Source.open(archive.source(1001).set("mode", "ARCHIVE"));
        assertEquals(List.of("hello"), Site.take(source, 1, Event::text));
        Sink sink = Sink.open(archive.sink(1002).record(true).launchEmbeddedDriver(true));
        left = new Left(archive, sink, pidIn(archive.archiveDirectory()));
        throw new UnsupportedOperationException();
    }

    @AfterAll
    static void nothingIsLeft() {
        if (left != null) {
            assertThrows(IllegalStateException.class, left.sink::metrics);
            assertTrue(hasEnded(left.pid));
            assertFalse(Files.exists(left.archive.archiveDirectory()));
            assertFalse(Files.exists(Path.of(left.archive.aeronDirectoryName()).getParent()));
        }
    }
}
