package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Jvm;
import aconn.testing.Site;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A JVM that exits with a UDP sink open, and so takes its embedded driver with it. */
class ExitTest {
    /** These fit in the sink's log, and not in the window of a receiver that is not polled. */
    private static final int COUNT = 5000;

    private static final String OFFERED = "all offered";

    @TempDir
    Path directory;

    enum Ending {
        RETURN,
        EXIT,
        /** A shutdown hook of the program's own offers the last message, and closes the sink. */
        OWN_HOOK,
        /** A thread that the exit does not wait for is in the middle of closing the sink. */
        DURING_CLOSE,
        /** The messages are sends, whose outcomes the program prints. One of its hooks waits for the last. */
        SENDS_OPEN
    }

    static final class Program {
        public static void main(String[] arguments) {
            Ending ending = Ending.valueOf(arguments[1]);
            Sink sink = Sink.open(arguments[0]);
            if (ending == Ending.SENDS_OPEN) {
                sendAll(sink);
                return;
            }
            for (int count = ending == Ending.OWN_HOOK ? 1 : 0; count < COUNT; count++) {
                sink.offer(new byte[100]);
            }
            System.out.println(OFFERED);
            if (ending == Ending.OWN_HOOK) {
                Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                    sink.offer("last");
                    sink.close();
                }));
            } else if (ending == Ending.EXIT) {
                System.exit(0);
            } else if (ending == Ending.DURING_CLOSE) {
                new Thread(sink::close).start();
                awaitStartOfClose(sink);
                System.exit(0);
            }
        }

        private static void sendAll(Sink sink) {
            AtomicInteger outcomes = new AtomicInteger();
            for (int count = 1; count < COUNT; count++) {
                sink.send(new byte[100]).whenComplete((position, failure) -> outcomes.incrementAndGet());
            }
            CompletableFuture<?> last = sink.send(new byte[100]).handle((position, failure) -> {
                Status status = failure == null ? Status.OK : ((ConnectorException) failure).status();
                return System.out.printf("%d outcomes, then %s%n", outcomes.get(), status);
            });
            Runtime.getRuntime().addShutdownHook(new Thread(last::join));
            System.out.println(OFFERED);
        }

        private static void awaitStartOfClose(Sink sink) {
            try {
                while (sink.receipt() > 0) {
                    Thread.yield();
                }
            } catch (IllegalStateException closing) {
                // A sink refuses calls from the start of its drain.
            }
        }
    }

    private static String freeChannel() throws IOException {
        try (DatagramSocket socket = new DatagramSocket(0, InetAddress.getByName("127.0.0.1"))) {
            return "aeron:udp?endpoint=127.0.0.1:" + socket.getLocalPort();
        }
    }

    private String log() {
        try {
            return Files.readString(directory.resolve("log"));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private Process start(SinkConfig config, Ending ending) throws IOException {
        return Jvm.start(directory.resolve("log"), Program.class, config.toJson(), ending.name());
    }

    @ParameterizedTest
    @EnumSource
    void allArriveAtAReaderThatIsBehind(Ending ending) throws IOException, InterruptedException {
        String channel = freeChannel();
        try (Site near = new Site();
                Site far = new Site();
                Source source = Source.open(far.source(1).channel(channel))) {
            Process program = start(near.sink(1).channel(channel).closeTimeoutMillis(90_000), ending);
            try {
                Await.until("the offers", () -> log().contains(OFFERED));
                assertFalse(program.waitFor(300, TimeUnit.MILLISECONDS), "it exited with messages unsent");
                Site.take(source, COUNT, Event::length);
                assertTrue(program.waitFor(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
                assertEquals(0, program.exitValue());
                assertFalse(log().contains("Exception") || log().contains("open at exit"), log());
                assertEquals(ending == Ending.SENDS_OPEN, log().contains(COUNT - 1 + " outcomes, then OK"), log());
            } finally {
                program.destroyForcibly().onExit().join();
            }
        }
    }

    @Test
    void aReaderThatNeverReadsCostsTheCloseTimeoutAndIsReported() throws IOException, InterruptedException {
        String channel = freeChannel();
        try (Site near = new Site();
                Site far = new Site();
                Source source = Source.open(far.source(1).channel(channel))) {
            Process program = start(near.sink(1).channel(channel).closeTimeoutMillis(100), Ending.SENDS_OPEN);
            try {
                assertTrue(program.waitFor(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
                assertTrue(log().contains("may not have been delivered"), log());
                assertTrue(log().contains(COUNT - 1 + " outcomes, then DATA_LOST"), log());
                assertTrue(source.await(Duration.ofSeconds(1)));
            } finally {
                program.destroyForcibly().onExit().join();
            }
        }
    }
}
