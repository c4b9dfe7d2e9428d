package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Checkpoint;
import aconn.Event;
import aconn.Sink;
import aconn.Source;
import aconn.SourceConfig.Mode;
import aconn.testing.Await;
import aconn.testing.Site;
import com.telamin.mongoose.service.CallBackType;
import com.telamin.mongoose.service.EventSourceKey;
import com.telamin.mongoose.service.EventSubscriptionKey;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CheckpointTest {
    private static Site site;

    private int stream = Site.newStream();

    @TempDir
    Path directory;

    @BeforeAll
    static void start() throws IOException {
        site = new Site().startArchive();
    }

    @AfterAll
    static void close() throws IOException {
        site.close();
    }

    @AfterEach
    void disarm() {
        Forward.before = text -> {};
        Forward.onStart = subscriptions -> {};
    }

    private Path file() {
        return directory.resolve("feed.token");
    }

    private String stored() {
        try {
            return Files.readString(file());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private String keys(String more) {
        return "mode: CATCH_UP, archive: { timeoutMillis: 60000 }, streamId: %d, checkpointFile: '%s', %s"
                .formatted(stream, file(), more);
    }

    private Server boot(String more) {
        return new Server(site, Server.AGENT, keys(more), "");
    }

    private Sink publisher() {
        return Sink.open(site.sink(stream).record(true));
    }

    private static void send(Sink sink, String message) {
        sink.offer(message);
        assertTrue(sink.flush(Await.PATIENCE));
    }

    /** Whether a source that resumes from the file starts with this message, of those recorded so far. */
    private boolean resumesAt(String message) {
        try (Source source = Source.open(
                site.source(stream).mode(Mode.ARCHIVE).set("publishers", "MANY").checkpoint(stored()))) {
            return Site.take(source, 1, Event::text).get(0).equals(message);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"ONE", "MANY"})
    void anEventWhoseHandlerHasNotFinishedComesAgainAfterACrash(String publishers) throws IOException {
        String keys = keys("checkpointMillis: 1, publishers: " + publishers);
        CompletableFuture<Void> release = new CompletableFuture<>();
        Forward.before = text -> {
            if (text.equals("slow second")) {
                release.join();
            }
        };
        try (Sink one = publisher(); Sink other = publishers.equals("MANY") ? publisher() : null) {
            String atCrash;
            send(one, "first");
            try (Server server = new Server(site, Server.AGENT, keys, "fast", "slow")) {
                try {
                    assertEquals(List.of("fastfirst", "slowfirst"), server.take(2).stream().sorted().toList());
                    send(other == null ? one : other, "second");
                    assertEquals(List.of("fastsecond"), server.take(1));
                    send(other == null ? one : other, "third");
                    assertEquals(List.of("fastthird"), server.take(1));
                    Await.until("the first event to be stored", () -> !resumesAt("first"));
                    // A stop writes all that it may.
                    server.mongoose.stopService("in");
                    atCrash = stored();
                } finally {
                    release.complete(null);
                }
            }
            Files.writeString(file(), atCrash);
            try (Server server = new Server(site, Server.AGENT, keys, "")) {
                assertEquals(List.of("second", "third"), server.take(2));
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {Server.AGENT, "wrapWithNamedEvent: false"})
    void manyPublishersLoseNothingOverRestartsWithFullQueues(String feedKeys) {
        List<String> messages = Site.numbered(6000);
        stream = site.record(messages, 3);
        String keys = keys("publishers: MANY, recordings: ALL");
        List<String> received = new ArrayList<>();
        try (Server server = new Server(site, feedKeys, keys, "")) {
            received.addAll(server.take(100));
            server.mongoose.stopService("in");
            server.mongoose.startService("in");
            received.addAll(server.take(messages.size() - 100));
            assertEquals(messages.stream().sorted().toList(), received.stream().sorted().toList());
            // The marker behind the last message has been passed once a later message is handled.
            try (Sink late = publisher()) {
                send(late, "late");
                assertEquals(List.of("late"), server.take(1));
            }
            assertEquals("", server.feed.getLastError());
        }
        try (Sink last = publisher(); Server server = new Server(site, feedKeys, keys, "")) {
            send(last, "last");
            String first = server.take(1).get(0);
            assertTrue(List.of("late", "last").contains(first), first);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void nothingIsStoredOnceAHandlerHasThrown(boolean onAnotherFeed) {
        int otherStream = Site.newStream();
        String otherFeed = ("  - { name: other, broadcast: true, %s, instance: !!aconn.mongoose.AeronArchiveEventSource"
                        + " { aeronDirectoryName: '%s', streamId: %d } }")
                .formatted(Server.AGENT, site.aeronDirectory(), otherStream);
        CompletableFuture<Void> thrown = new CompletableFuture<>();
        Forward.before = text -> {
            if (text.equals(" bad") && thrown.complete(null)) {
                throw new IllegalStateException("from the handler");
            }
        };
        try (Sink input = publisher(); Sink other = Sink.open(site.sink(otherStream))) {
            try (Server server = new Server(site, Server.AGENT, keys(""), List.of(otherFeed), "")) {
                Await.until("the feed", () -> server.feed.metrics() != null);
                send(input, "first");
                assertEquals(List.of("first"), server.take(1));
                String before = onAnotherFeed ? "unhandled" : "bad";
                if (onAnotherFeed) {
                    other.offer("bad");
                    Await.until("the exception", thrown::isDone);
                }
                send(input, before);
                Await.until("the error", () -> server.feed.getLastError().contains("a handler has thrown"));
            }
            try (Server server = boot("")) {
                String first = server.take(1).get(0);
                first = first.equals("first") ? server.take(1).get(0) : first;
                assertEquals(onAnotherFeed ? "unhandled" : "bad", first);
            }
        }
    }

    @Test
    void aProcessorMaySubscribeByName() {
        stream = site.record(List.of("first"));
        Forward.onStart = subscriptions -> subscriptions.subscribeToNamedFeed("in");
        try (Server server = new Server(site, Server.AGENT + ", broadcast: false", keys(""), "");
                Sink input = publisher()) {
            send(input, "second");
            assertEquals(List.of("first", "second"), server.take(2));
            Await.until("the first event to be stored", () -> {
                send(input, "more");
                return !resumesAt("first");
            });
        }
    }

    @Test
    void nothingIsStoredForAProcessorWithItsOwnKey() {
        stream = site.record(List.of("first"));
        Forward.onStart = subscriptions -> subscriptions.subscribe(
                new EventSubscriptionKey<>(new EventSourceKey<>("in"), CallBackType.ON_EVENT_CALL_BACK));
        try (Server server = new Server(site, Server.AGENT + ", broadcast: false", keys(""), "")) {
            assertEquals(List.of("first"), server.take(1));
            Await.until("the error", () -> server.feed.getLastError().contains("a key of its own"));
        }
        assertTrue(resumesAt("first"));
    }

    @Test
    void nothingIsStoredOnceAProcessorHasLeft() {
        try (Sink input = publisher(); Server server = new Server(site, Server.AGENT, keys(""), "a", "b")) {
            send(input, "first");
            server.take(2);
            server.mongoose.stopProcessor("processorb", "forwardb");
            Await.until("the error", () -> {
                send(input, "more");
                return server.feed.getLastError().contains("a processor has left");
            });
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aConfiguredCheckpointCountsOnlyUntilThereIsAFile(boolean isToken) {
        String start;
        try (Sink input = publisher()) {
            List.of("one", "two").forEach(message -> send(input, message));
            try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE))) {
                Checkpoint pair = Site.take(source, 1, Event::checkpoint).get(0);
                start = isToken
                        ? "checkpoint: " + source.checkpointToken()
                        : "recordingId: %d, startPosition: %d".formatted(pair.recordingId(), pair.position());
            }
            try (Server server = boot(start)) {
                assertEquals(List.of("two"), server.take(1));
                send(input, "three");
                assertEquals(List.of("three"), server.take(1));
            }
            send(input, "four");
            try (Server server = boot(start)) {
                String first = server.take(1).get(0);
                assertTrue(List.of("three", "four").contains(first), first);
            }
        }
    }

    @Test
    void theStartingPointIsStoredBeforeAnyEventIsFinished() {
        stream = site.record(List.of("early"));
        Forward.before = text -> {
            throw new IllegalStateException("from the handler");
        };
        try (Server server = boot("")) {
            Await.until("the error", () -> server.feed.getLastError().contains("a handler has thrown"));
        }
        disarm();
        try (Sink later = publisher(); Server server = boot("")) {
            send(later, "late");
            assertEquals(List.of("early", "late"), server.take(2));
        }
    }

    private void assertRefused(String more, String reason) {
        try (Server server = boot(more)) {
            assertTrue(server.feed.getLastError().contains(reason), server.feed.getLastError());
            assertNull(server.feed.metrics());
        }
    }

    @Test
    void aBadFileOrSettingStopsTheFeed() throws IOException {
        stream = site.record(List.of("one"));
        assertRefused("mode: live", "checkpointFile needs mode");
        assertRefused("checkpointMillis: 0", "checkpointMillis");
        assertRefused("checkpointFile: '%s'".formatted(directory.resolve("missing/file")), "cannot write");
        assertFalse(Files.exists(file()));
        for (String damaged : List.of("", "not a token")) {
            Files.writeString(file(), damaged);
            assertRefused("", "BAD_CHECKPOINT");
            assertEquals(damaged, stored());
        }
    }
}
