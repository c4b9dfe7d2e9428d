package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Sink;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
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
    void aProcessorCanKeepACheckpointAndSeeTheEnd() {
        String last;
        try (Server server = new Server(site, Server.AGENT, replay + ", wrapEvents: true", "")) {
            do {
                last = server.take(1).get(0);
            } while (!last.startsWith("MESSAGE message 9998 "));
            while (!server.take(1).get(0).startsWith("REPLAY_ENDED")) {
                assertEquals("", server.feed.getLastError());
            }
        }
        Matcher checkpoint = Pattern.compile("recordingId=(\\d+), position=(\\d+)").matcher(last);
        assertTrue(checkpoint.find(), last);
        String resume = ", recordingId: %s, startPosition: %s".formatted(checkpoint.group(1), checkpoint.group(2));
        try (Server server = new Server(site, Server.AGENT, replay + resume, "")) {
            assertEquals(List.of("message 9999"), server.take(1));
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
