package aconn.mongoose;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Sink;
import aconn.Source;
import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Recordings;
import aconn.testing.Await;
import aconn.testing.Jvm;
import aconn.testing.Site;
import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The manual's recipe for a processor with state, killed at random. Set aconn.seed and aconn.kills for other runs. */
class TotalsRecipeTest {
    private static final Path EXAMPLE = Site.ROOT.resolve("examples/mongoose/src/main");

    private final Random random = new Random(Long.getLong("aconn.seed", 1));
    private final Map<String, Long> totals = new TreeMap<>();
    private final List<String> expected = new ArrayList<>();

    @TempDir
    Path directory;

    @Test
    void theManualShowsTheExamples() throws IOException {
        String page = Files.readString(Site.ROOT.resolve("docs/mongoose.md"));
        String processor = Files.readString(EXAMPLE.resolve("java/example/Totals.java"));
        assertTrue(page.contains(processor.substring(processor.indexOf("/** Adds"))), "Totals.java");
        assertTrue(page.contains(Files.readString(EXAMPLE.resolve("resources/totals.yaml"))), "totals.yaml");
        assertTrue(page.contains(Files.readString(EXAMPLE.resolve("resources/server.yaml"))), "server.yaml");
    }

    @Test
    void itEndsWithTheRightTotalsAndHasSentEachOnce() throws IOException {
        try (Site site = new Site().startArchive();
                Sink trades = Sink.open(site.sink(1001).record(true));
                Source output = Source.open(site.source(1002).mode(Mode.CATCH_UP).recordings(Recordings.ALL)
                        .awaitRecording(true).set("deliver", "RECORDED"))) {
            Files.writeString(directory.resolve("totals.yaml"), Files.readString(EXAMPLE.resolve("resources/totals.yaml"))
                    .replace("totals.state", "'" + directory.resolve("totals.state") + "'")
                    .replace("      streamId:", "      aeronDirectoryName: '%s'\n      driverTimeoutMillis: 60000\n      streamId:"
                            .formatted(site.aeronDirectory())));
            List<String> received = new ArrayList<>();
            int kills = Integer.getInteger("aconn.kills", 2);
            for (int life = 0; life <= kills; life++) {
                if (life % 3 == 2) {
                    killAtAnyMoment(startServer());
                }
                Process server = startServer();
                try {
                    // So that no life begins from nothing, which would give the right totals too.
                    trade(trades, 1 + random.nextInt(500));
                    awaitStoredTotals(server);
                    int before = expected.size();
                    trade(trades, 5000);
                    int wanted = life < kills ? before + random.nextInt(5000) : expected.size();
                    received.addAll(
                            Site.take(output, wanted - received.size(), event -> event.value() + " " + event.text()));
                    if (life == kills) {
                        awaitStoredTotals(server);
                    }
                } finally {
                    server.destroyForcibly().onExit().join();
                }
            }
            assertEquals(expected, received);
            assertTrue(trades.flush(Await.PATIENCE));
        }
    }

    /** It may be booting, restoring its state, or sending output again. */
    private void killAtAnyMoment(Process server) {
        LockSupport.parkNanos(random.nextLong(1_500_000_000));
        server.destroyForcibly().onExit().join();
    }

    private Process startServer() throws IOException {
        String file = "-DmongooseServer.config.file=" + directory.resolve("totals.yaml");
        return Jvm.start(directory.resolve("log"), List.of(file, "-XX:+UseSerialGC"), MongooseServer.class);
    }

    private void trade(Sink trades, int count) {
        for (int index = 0; index < count; index++) {
            String symbol = "S" + random.nextInt(7);
            long quantity = random.nextInt(-1000, 1000);
            trades.offer(symbol + " " + quantity);
            expected.add(expected.size() + 1 + " " + symbol + " " + totals.merge(symbol, quantity, Long::sum));
        }
    }

    private void awaitStoredTotals(Process server) {
        String wanted = totals.entrySet().stream()
                .map(total -> " " + total.getKey() + " " + total.getValue())
                .collect(Collectors.joining("", String.valueOf(expected.size()), ""));
        Await.until("the stored state to be " + wanted, () -> {
            try {
                assertTrue(server.isAlive(), "the server has ended");
                Snapshot stored = StateFile.read(directory.resolve("totals.state"));
                return stored != null && new String(stored.state(), UTF_8).equals(wanted);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }
}
