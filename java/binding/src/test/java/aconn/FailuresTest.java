package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Logs;
import aconn.testing.Site;
import java.io.IOException;
import java.util.logging.Level;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class FailuresTest {
    private static ConnectorException assertFails(Status status, String words, Executable call) {
        ConnectorException failure = assertThrows(ConnectorException.class, call);
        assertEquals(status, failure.status());
        assertTrue(failure.getMessage().contains(words), failure.getMessage());
        return failure;
    }

    @Test
    void aRefusedConfigurationNamesItsKey() {
        assertFails(Status.INVALID_CONFIG, "streamId", () -> Source.open(new SourceConfig().streamId(0)));
        assertFails(Status.INVALID_CONFIG, "chanel", () -> Sink.open(new SinkConfig().set("chanel", "aeron:ipc")));
        assertFails(Status.INVALID_CONFIG, "NUL", () -> Sink.open("{}\0{}"));
    }

    @Test
    void aMissingDriverIsFinal() throws IOException {
        try (Site site = new Site()) {
            SourceConfig config = site.source(1).launchEmbeddedDriver(false).driverTimeoutMillis(100);
            assertTrue(assertFails(Status.DRIVER_LOST, site.aeronDirectory(), () -> Source.open(config)).isFinal());
        }
    }

    @Test
    void aDropThrowsAndIsLoggedUnderTheNameAsGiven() throws IOException {
        String name = "it's \"{0}\" \\ %s €";
        try (Site site = new Site();
                Logs logs = new Logs();
                Sink sink = Sink.open(site.sink(1).name(name).offerTimeoutNanos(1000))) {
            assertEquals(Status.NOT_CONNECTED, Status.of(sink.tryOffer("unheard")));
            assertTrue(assertFails(Status.NOT_CONNECTED, "subscriber", () -> sink.offer("unheard")).isRetryable());
            assertEquals(1, sink.metrics().droppedCount());
            logs.await(Level.WARNING, name);
        }
    }

    @Test
    void aPollMayLog() throws IOException {
        try (Logs logs = new Logs(); Pair pair = new Pair()) {
            pair.sink.offer(new byte[] {-1});
            Await.until("the message", () -> pair.source.poll(event -> assertTrue(event.isInvalidUtf8())) > 0);
            logs.await(Level.WARNING, "not UTF-8");
        }
    }
}
