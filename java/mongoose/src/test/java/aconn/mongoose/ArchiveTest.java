package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.Sink;
import aconn.Source;
import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Recordings;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ArchiveTest {
    private static final List<String> MESSAGES = Site.numbered(10_000);
    private static Site site;
    private static String replay;

    @BeforeAll
    static void record() throws IOException {
        site = new Site();
        site.startArchive();
        replay = "mode: ARCHIVE, archive: { timeoutMillis: 60000 }, streamId: " + site.record(MESSAGES);
    }

    @AfterAll
    static void close() throws IOException {
        site.close();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aReplayReachesASlowProcessorFromItsFirstMessage(boolean cacheEventLog) {
        try (Server server = new Server(site, Server.AGENT, replay + ", cacheEventLog: " + cacheEventLog, "")) {
            assertEquals(MESSAGES, server.take(MESSAGES.size()));
        }
    }

    @Test
    void aFeedThatIsStoppedAndStartedGoesOnWhereItWas() {
        try (Server server = new Server(site, Server.AGENT, replay, "")) {
            List<String> received = new ArrayList<>(server.take(100));
            server.mongoose.stopService("in");
            server.mongoose.startService("in");
            received.addAll(server.take(MESSAGES.size() - 100));
            assertEquals(MESSAGES, received);
        }
    }

    @Test
    void aFeedOfOneRecordingAmongSeveralGoesOnWithIt() {
        int stream = Site.newStream();
        try (Sink chosen = Sink.open(site.sink(stream).record(true))) {
            chosen.offer("one");
            assertTrue(chosen.flush(Await.PATIENCE));
            String keys;
            try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE))) {
                keys = "mode: CATCH_UP, streamId: %d, recordingId: %d"
                        .formatted(stream, Site.take(source, 1, Event::recordingId).get(0));
            }
            try (Sink other = Sink.open(site.sink(stream).record(true));
                    Server server = new Server(site, Server.AGENT, keys, "")) {
                other.offer("other");
                assertTrue(other.flush(Await.PATIENCE));
                assertEquals(List.of("one"), server.take(1), server.feed.getLastError());
                server.mongoose.stopService("in");
                server.mongoose.startService("in");
                assertEquals("", server.feed.getLastError());
                chosen.offer("two");
                assertEquals(List.of("two"), server.take(1));
            }
        }
    }

    @Test
    void aProducerSkipsRepeatsAndSendsNothingBeyondADroppedMessage() {
        AeronMessageSink sink = new AeronMessageSink();
        sink.setAeronDirectoryName(site.aeronDirectory());
        sink.setStreamId(Site.newStream());
        sink.setOfferTimeoutNanos(Await.PATIENCE.toNanos());
        sink.setRecord(true);
        sink.setProducerId("engine");
        sink.start();
        sink.accept(new AeronMessage("a", 1));
        sink.accept("no value");
        assertTrue(sink.getLastError().contains("must be an AeronMessage"), sink.getLastError());
        sink.stop();
        sink.accept(new AeronMessage("b", 2));

        sink.start();
        assertEquals(OptionalLong.of(1), sink.resumeValue());
        sink.accept(new AeronMessage("c", 3));
        assertTrue(sink.getLastError().contains("value 2 was dropped"), sink.getLastError());
        assertFalse(sink.flush(Await.PATIENCE));
        sink.accept(new AeronMessage("a", 1));
        sink.accept(new AeronMessage(new byte[] {'b'}, 2));
        sink.accept(new AeronMessage("out of order", 2));
        sink.accept(new AeronMessage(ByteBuffer.wrap(new byte[] {'c'}), 3));
        assertTrue(sink.flush(Await.PATIENCE));
        sink.stop();
        assertEquals(
                List.of(3L, 1L, 4L), List.of(sink.getPublishedCount(), sink.getRepeatCount(), sink.getDroppedCount()));
        try (Source all = Source.open(site.source(sink.getStreamId()).mode(Mode.CATCH_UP).recordings(Recordings.ALL))) {
            assertEquals(List.of("a1", "b2", "c3"), Site.take(all, 3, event -> event.text() + event.value()));
        }
    }

    @Test
    void aProducerThatIsStartedAgainSendsNothingBeyondAMessageThatWasNotRecorded() throws IOException {
        try (Site dying = new Site().startArchive()) {
            AeronMessageSink sink = new AeronMessageSink();
            sink.setAeronDirectoryName(dying.aeronDirectory());
            sink.setStreamId(Site.newStream());
            sink.setOfferTimeoutNanos(Await.PATIENCE.toNanos());
            sink.setCloseTimeoutMillis(0);
            sink.setRecord(true);
            sink.setProducerId("engine");
            sink.start();
            Await.until("the first to be recorded", () -> {
                sink.accept(new AeronMessage("a", 1));
                return sink.flush(Await.PATIENCE);
            });
            dying.pauseArchive();
            sink.accept(new AeronMessage("b", 2));
            dying.killArchive();
            sink.stop();
            dying.startArchive();
            sink.start();
            Await.until("the sink", () -> sink.resumeValue().equals(OptionalLong.of(1)));
            sink.accept(new AeronMessage("c", 3));
            assertTrue(sink.getLastError().contains("value 2 was dropped"), sink.getLastError());
            assertFalse(sink.flush(Await.PATIENCE));
            sink.accept(new AeronMessage("b", 2));
            sink.accept(new AeronMessage("c", 3));
            assertTrue(sink.flush(Await.PATIENCE));
            sink.stop();
        }
    }

    @Test
    void aFeedMayStartBeforeItsRecordingAndCatchUpToLive() {
        int stream = Site.newStream();
        try (Server server = new Server(site, Server.AGENT, "mode: catch_up, streamId: " + stream, "");
                Sink input = Sink.open(site.sink(stream).record(true))) {
            input.offer("early");
            assertEquals(List.of("early"), server.take(1));
            input.offer("late");
            assertEquals(List.of("late"), server.take(1));
            assertTrue(input.flush(Await.PATIENCE));
        }
    }
}
