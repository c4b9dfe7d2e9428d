package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Publishers;
import aconn.SourceConfig.Recordings;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class TokenTest {
    private static final List<String> MESSAGES = Site.numbered(60);
    private static Site site;
    private static int streamOfOne;
    private static int streamOfMany;

    @BeforeAll
    static void record() throws IOException {
        site = new Site().startArchive();
        streamOfOne = site.record(MESSAGES);
        streamOfMany = site.record(MESSAGES, 3);
    }

    @AfterAll
    static void close() throws IOException {
        site.close();
    }

    @Test
    void aSourceStartsFromACheckpointOrAnInstant() {
        int stream = Site.newStream();
        Instant start = Instant.now();
        try (Sink sink = Sink.open(site.sink(stream).record(true).stampTime(true))) {
            MESSAGES.forEach(sink::offer);
        }
        Checkpoint checkpoint;
        try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE).from(start))) {
            assertEquals(MESSAGES, Site.take(source, MESSAGES.size(), Event::text));
        }
        try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE))) {
            checkpoint = Site.take(source, 40, Event::checkpoint).get(39);
        }
        try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE).startFrom(checkpoint))) {
            assertEquals(MESSAGES.subList(40, 60), Site.take(source, 20, Event::text));
        }
    }

    private static Source open(Publishers publishers, String token) {
        return Source.open(site.source(publishers == Publishers.ONE ? streamOfOne : streamOfMany)
                .mode(Mode.ARCHIVE)
                .recordings(Recordings.ALL)
                .publishers(publishers)
                .checkpoint(token));
    }

    private static void readToEnd(Source source, EventHandler messages) {
        AtomicBoolean hasEnded = new AtomicBoolean();
        while (!hasEnded.get()) {
            assertTrue(source.await(Await.PATIENCE));
            source.poll(event -> {
                if (event.isMessage()) {
                    messages.onEvent(event);
                } else if (event.kind() == EventKind.REPLAY_ENDED) {
                    hasEnded.set(true);
                }
            });
        }
    }

    private static void assertResumesAfter(List<String> handled, Publishers publishers, String token) {
        List<String> all = new ArrayList<>(handled);
        try (Source source = open(publishers, token)) {
            readToEnd(source, event -> all.add(event.text()));
        }
        assertEquals(MESSAGES.stream().sorted().toList(), all.stream().sorted().toList());
    }

    @ParameterizedTest
    @EnumSource
    void aHandlerTakesATokenAfterAnyEvent(Publishers publishers) {
        List<String> handled = new ArrayList<>();
        List<String> tokens = new ArrayList<>();
        try (Source source = open(publishers, null)) {
            tokens.add(source.checkpointToken());
            readToEnd(source, event -> {
                handled.add(event.text());
                tokens.add(event.checkpointToken());
                assertThrows(IllegalStateException.class, source::checkpointToken);
            });
        }
        for (int count : new int[] {0, 1, 27, 50, 60}) {
            assertResumesAfter(handled.subList(0, count), publishers, tokens.get(count));
        }
    }

    @ParameterizedTest
    @EnumSource
    void aTokenFollowsALimitedPollAndOutlastsAWait(Publishers publishers) {
        try (Source source = open(publishers, null)) {
            List<String> handled = Site.take(source, 25, Event::text);
            String token = source.checkpointToken();
            assertTrue(source.await(Await.PATIENCE));
            assertEquals(token, source.checkpointToken());
            assertResumesAfter(handled, publishers, token);
        }
    }

    @ParameterizedTest
    @EnumSource
    void anEventWhoseHandlerThrewIsLeftOutUntilAPollGoesOn(Publishers publishers) {
        List<String> seen = new ArrayList<>();
        try (Source source = open(publishers, null)) {
            assertThrows(CancellationException.class, () -> readToEnd(source, event -> {
                seen.add(event.text());
                if (seen.size() == 7) {
                    throw new CancellationException();
                }
            }));
            String token = source.checkpointToken();
            source.poll(event -> {}, 0);
            assertEquals(token, source.checkpointToken());
            assertResumesAfter(seen.subList(0, 6), publishers, token);

            List<String> tokens = Site.take(source, 2, event -> {
                seen.add(event.text());
                return event.checkpointToken();
            });
            assertNotEquals(tokens.get(0), tokens.get(1));
            assertEquals(tokens.get(1), source.checkpointToken());
            assertResumesAfter(seen, publishers, tokens.get(1));
        }
    }

    @Test
    void misuseAndDamageAreRefused() {
        try (Source live = Source.open(site.source(Site.newStream()))) {
            assertEquals(Status.INVALID_STATE, assertThrows(ConnectorException.class, live::checkpointToken).status());
            assertFalse(live.lastError().isEmpty());
        }
        Source source = open(Publishers.ONE, null);
        Event kept = Site.take(source, 1, event -> event).get(0);
        String cut = source.checkpointToken().substring(1);
        assertThrows(IllegalStateException.class, kept::checkpointToken);
        source.close();
        assertThrows(IllegalStateException.class, source::checkpointToken);
        ConnectorException refusal = assertThrows(ConnectorException.class, () -> open(Publishers.ONE, cut));
        assertEquals(Status.BAD_CHECKPOINT, refusal.status());
    }
}
