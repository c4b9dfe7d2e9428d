package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.Sink;
import aconn.testing.Await;
import aconn.testing.Logs;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.logging.Level;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LiveTest {
    private final Site site = new Site();
    private final int stream = Site.newStream();
    private final String live = "streamId: " + stream;
    private final Sink input = Sink.open(site.sink(stream));

    @AfterEach
    void close() throws IOException {
        try (site) {
            input.close();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {Server.AGENT, "wrapWithNamedEvent: false"})
    void slowProcessorsOnTwoThreadsLoseNothingAndStopClosesAll(String feedKeys) {
        List<String> messages = Site.numbered(10_000);
        Server server = new Server(site, feedKeys, live, "a", "b");
        try (server) {
            messages.forEach(input::offer);
            List<String> all = server.take(2 * messages.size());
            for (String prefix : List.of("a", "b")) {
                assertEquals(messages,
                        all.stream().filter(t -> t.startsWith(prefix)).map(t -> t.substring(1)).toList());
            }
            server.mongoose.stop();
            Await.until("the feed to unsubscribe", () -> !input.awaitConnected(Duration.ZERO));
            Await.until("the sink to leave", () -> {
                server.output.poll(event -> {});
                return server.output.metrics().sessionCount() == 0;
            });
        }
        assertEquals(List.of(20_000L, 0L), List.of(server.sink.getPublishedCount(), server.sink.getDroppedCount()));
        assertEquals(10_000, server.feed.metrics().receivedCount());
        Await.until("the feed's thread to end", () -> Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().startsWith("aconn-feed")));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void bytesThatAreNotTextPassUnaltered(boolean binaryMode) {
        byte[] message = {-1, 0, -128};
        try (Server server = new Server(site, Server.AGENT, live + ", binaryMode: " + binaryMode, "text-")) {
            input.offer(message);
            input.offer("plain");
            assertArrayEquals(message, Site.take(server.output, 1, Event::bytes).get(0));
            assertEquals(List.of(binaryMode ? "plain" : "text-plain"), server.take(1));
        }
    }

    @Test
    void theSinkCountsWhatItCannotSendAndGoesOn() {
        try (Logs logs = new Logs(); Server server = new Server(site, Server.AGENT, live, "")) {
            server.sink.accept(Duration.ZERO);
            logs.await(Level.SEVERE, "valueMapper");
            server.sink.accept(null);
            server.sink.accept(new byte[4097]);
            assertTrue(server.sink.getLastError().contains("initialBufferCapacity"), server.sink.getLastError());
            server.mongoose.stopService("out");
            server.sink.accept("while stopped");
            server.mongoose.startService("out");
            server.sink.accept(ByteBuffer.wrap("buffer".getBytes(StandardCharsets.UTF_8)));
            assertEquals(List.of("buffer"), server.take(1));
            assertEquals(List.of(1L, 4L), List.of(server.sink.getPublishedCount(), server.sink.getDroppedCount()));
        }
    }

    @Test
    void aValueMapperThatThrowsCostsOneMessage() {
        try (Server server = new Server(site, Server.AGENT, live, "")) {
            server.sink.setValueMapper(value -> Integer.toHexString(Integer.parseInt((String) value)));
            List.of("10", "ten", "11").forEach(input::offer);
            assertEquals(List.of("a", "b"), server.take(2));
            assertEquals(1, server.sink.getDroppedCount());
            assertTrue(server.sink.getLastError().contains("NumberFormatException"), server.sink.getLastError());
        }
    }

    @Test
    void aFeedThatCannotStartSaysWhyAndLeavesTheServerRunning() {
        try (Logs logs = new Logs(); Server server = new Server(site, Server.AGENT, "mode: LIEV", "")) {
            logs.await(Level.SEVERE, "LIEV");
            server.sink.accept("alive");
            assertEquals(List.of("alive"), server.take(1));
        }
    }
}
