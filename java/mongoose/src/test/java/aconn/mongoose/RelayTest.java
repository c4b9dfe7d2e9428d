package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.EventKind;
import aconn.Sink;
import aconn.Source;
import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Recordings;
import aconn.Status;
import aconn.testing.Await;
import aconn.testing.Jvm;
import aconn.testing.Member;
import aconn.testing.Site;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The token of a feed with checkpointFile never passes a message that has not come out of the sink. */
class RelayTest {
    /** A reader that pauses holds up a sink on this channel within 512 short messages. */
    private static final String SHORT_LOG = "aeron:ipc?term-length=64k";

    private static final List<String> MESSAGES = Site.numbered(5000);
    private static final List<String> FEW = Site.numbered(100);
    private static Site site;

    private final int outputStream = Site.newStream();
    private final AtomicInteger handled = new AtomicInteger();
    private int inputStream;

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
        Relay.feedChokesOn = null;
        Relay.sinkChokesOn = null;
    }

    private static String driver(Site of) {
        return "aeronDirectoryName: '%s', driverTimeoutMillis: 60000, ".formatted(of.aeronDirectory());
    }

    private String feedKeys() {
        return driver(site) + "mode: CATCH_UP, archive: { timeoutMillis: 60000 }, checkpointMillis: 1, "
                + "streamId: %d, checkpointFile: '%s'".formatted(inputStream, directory.resolve("token"));
    }

    private String sinkKeys(Site of) {
        return driver(of) + "channel: '%s', streamId: %d, offerTimeoutNanos: 1000000, closeTimeoutMillis: 100"
                .formatted(SHORT_LOG, outputStream);
    }

    private Relay relay(String moreFeedKeys, String moreSinkKeys) {
        handled.set(0);
        Forward.before = text -> handled.incrementAndGet();
        return new Relay(feedKeys() + ", " + moreFeedKeys, sinkKeys(site) + ", " + moreSinkKeys);
    }

    private Source reader() {
        return Source.open(site.source(outputStream));
    }

    /** What a restart would be given. */
    private List<String> afterToken() {
        List<String> rest = new ArrayList<>();
        List<EventKind> notices = new ArrayList<>();
        try (Source source = Source.open(site.source(inputStream)
                .mode(Mode.ARCHIVE)
                .checkpoint(Files.readString(directory.resolve("token"))))) {
            while (!notices.contains(EventKind.REPLAY_ENDED)) {
                assertTrue(source.await(Await.PATIENCE));
                source.poll(event -> {
                    if (event.isMessage()) {
                        rest.add(event.text());
                    } else {
                        notices.add(event.kind());
                    }
                });
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return rest;
    }

    private void awaitTokenAtEnd() {
        Await.until("the token to reach the end", () -> afterToken().isEmpty());
    }

    /**
     * Aeron's Java driver notes how far an IPC log was read in its duty cycle, and not as a reader leaves. The next
     * reader joins at the position last noted, so it would be given messages that the one before it had read.
     */
    private static void awaitDutyCycle() {
        Source.open(site.source(Site.newStream())).close();
    }

    private static List<String> tail(List<String> messages, int from) {
        return messages.subList(from, messages.size());
    }

    /** Reads up to the last of these messages, and leaves out repeats. */
    private static List<String> takeDistinct(Source reader, List<String> expected) {
        List<String> taken = new ArrayList<>();
        while (!taken.contains(expected.getLast())) {
            taken.addAll(Site.take(reader, 1, Event::text));
        }
        return taken.stream().distinct().toList();
    }

    @Test
    void aReaderThatPausesPastTheOfferTimeoutMissesNothingAndTheTokenMovesOn() {
        inputStream = site.record(MESSAGES);
        try (Source reader = reader(); Relay relay = relay("", "")) {
            Await.until("the handler to go on past the full log", () -> handled.get() > 600);
            Await.until("the sink to say so", () -> relay.sink.getLastError().contains("BACK_PRESSURED"));
            assertEquals(0, relay.sink.getDroppedCount());
            assertTrue(handled.get() < MESSAGES.size(), "the feed must wait");
            assertEquals(MESSAGES, Site.take(reader, MESSAGES.size(), Event::text));
            awaitTokenAtEnd();
            assertEquals(MESSAGES.size(), handled.get());
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {100, 5000})
    void aStopWhileTheReaderPausesLeavesTheTokenBeforeAllThatIsUnread(int count) {
        List<String> messages = MESSAGES.subList(0, count);
        inputStream = site.record(messages);
        try (Source reader = reader(); Relay relay = relay("", "")) {
            Site.take(reader, 10, Event::text);
            Await.until("the handler", () -> handled.get() >= Math.min(count, 600));
            assertEquals("", relay.feed.getLastError());
        }
        assertTrue(afterToken().containsAll(tail(messages, 10)));
    }

    @Test
    void aKillLeavesTheTokenBeforeAllThatIsUnread() throws IOException {
        try (Sink input = Sink.open(site.sink(inputStream = Site.newStream()).record(true));
                Source paused = reader();
                Source witness = reader()) {
            Process relay = Jvm.start(directory.resolve("log"), Relay.class, feedKeys(), sinkKeys(site));
            try {
                for (String message : FEW) {
                    input.offer(message);
                    assertEquals(List.of(message), Site.take(witness, 1, Event::text));
                }
                assertTrue(input.flush(Await.PATIENCE));
                Site.take(paused, 10, Event::text);
                Await.until("the token to move", () -> afterToken().size() <= 90);
            } finally {
                relay.destroyForcibly().onExit().join();
            }
        }
        assertTrue(afterToken().containsAll(tail(FEW, 10)));
    }

    @Test
    void whatAReaderLeavesUnreadGoesToTheNextOne() {
        inputStream = site.record(FEW);
        try (Relay relay = relay("", "")) {
            Await.until("the handler", () -> handled.get() > 0);
            try (Source reader = reader()) {
                assertEquals(FEW.subList(0, 10), Site.take(reader, 10, Event::text));
                Await.until("all to be accepted", () -> relay.sink.getPublishedCount() == FEW.size());
                awaitDutyCycle();
            }
            Await.until("the sink to wait for a reader", () -> relay.sink.getWaitingCount() == 90);
            try (Source reader = reader()) {
                assertEquals(tail(FEW, 10), takeDistinct(reader, FEW));
                Await.until("the token", () -> reader.poll(event -> {}) == 0 && afterToken().isEmpty());
            }
        }
    }

    @Test
    void aSinkThatIsStoppedAndStartedSendsWhatCameMeanwhile() {
        try (Sink input = Sink.open(site.sink(inputStream = Site.newStream()).record(true));
                Source reader = reader();
                Relay relay = relay("", "")) {
            relay.mongoose.stopService("out");
            FEW.forEach(input::offer);
            assertTrue(input.flush(Await.PATIENCE));
            Await.until("the handler", () -> handled.get() > 0);
            assertFalse(relay.sink.flush(Duration.ZERO));
            assertEquals(0, relay.sink.getDroppedCount());
            relay.mongoose.startService("out");
            assertEquals(FEW, Site.take(reader, FEW.size(), Event::text));
            assertTrue(relay.sink.flush(Await.PATIENCE));
            awaitTokenAtEnd();
        }
    }

    @ParameterizedTest
    @CsvSource({
        "feed's mapper,,", "sink's mapper,,", "initialBufferCapacity,,initialBufferCapacity: 20",
        "maxMessageBytes,maxMessageBytes: 20,"
    })
    void aMessageThatCannotPassHoldsTheTokenAndTheRestGoOn(String cause, String feedKeys, String sinkKeys) {
        String bad = "a message that something chokes on";
        Relay.feedChokesOn = cause.equals("feed's mapper") ? bad : null;
        Relay.sinkChokesOn = cause.equals("sink's mapper") ? bad : null;
        try (Sink input = Sink.open(site.sink(inputStream = Site.newStream()).record(true));
                Source reader = reader();
                Relay relay = relay(feedKeys == null ? "" : feedKeys, sinkKeys == null ? "" : sinkKeys)) {
            input.offer("first");
            assertTrue(input.flush(Await.PATIENCE));
            assertEquals(List.of("first"), Site.take(reader, 1, Event::text));
            awaitTokenAtEnd();
            input.offer(bad);
            for (String later : List.of("second", "third")) {
                input.offer(later);
                assertEquals(List.of(later), Site.take(reader, 1, Event::text));
            }
            assertTrue(input.flush(Await.PATIENCE));
            relay.mongoose.stop();
            assertEquals(List.of(bad, "second", "third"), afterToken());
            assertTrue(relay.feed.getLastError().contains(cause), relay.feed.getLastError());
        }
    }

    @Test
    void aHandlersReceiptAndFlushAnswerForMessagesThatAreKept() {
        inputStream = site.record(List.of("first"));
        try (Relay relay = relay("", "")) {
            Await.until("the handler", () -> relay.sink.getWaitingCount() == 1);
            ByteBuffer reused = ByteBuffer.wrap(new byte[] {'a'});
            relay.sink.accept(reused);
            reused.put(0, (byte) 'b');
            long kept = relay.sink.receipt();
            relay.sink.accept(Duration.ZERO);
            long unfit = relay.sink.receipt();
            assertEquals(Status.TIMED_OUT, relay.sink.receiptStatus(kept, Duration.ofMillis(10)));
            assertEquals(Status.TIMED_OUT, relay.sink.flushStatus(Duration.ofMillis(10)));
            try (Source reader = reader()) {
                assertEquals(List.of("first", "a"), Site.take(reader, 2, Event::text));
                assertTrue(relay.sink.awaitReceipt(kept, Await.PATIENCE));
                assertEquals(Status.DATA_LOST, relay.sink.receiptStatus(unfit, Await.PATIENCE));
                assertEquals(Status.DATA_LOST, relay.sink.flushStatus(Await.PATIENCE));
                assertTrue(relay.sink.flush(Await.PATIENCE));
                assertEquals(Status.INVALID_ARGUMENT, relay.sink.offer(Duration.ZERO));
                assertEquals(Status.OK, relay.sink.offer("last"));
                assertEquals(List.of("last"), Site.take(reader, 1, Event::text));
                // What was dropped did not come from the feed.
                awaitTokenAtEnd();
            }
        }
    }

    @Test
    void aBestEffortSinkDropsAndLetsTheTokenPass() {
        inputStream = site.record(FEW);
        try (Relay relay = relay("", "bestEffort: true")) {
            Await.until("the drops", () -> relay.sink.getDroppedCount() == FEW.size());
            awaitTokenAtEnd();
        }
    }

    @Test
    void whatComesFromElsewhereWaitsForASlowReaderAndSoSurvivesAStop() {
        inputStream = site.record(List.of("first"));
        try (Source reader = reader();
                Relay relay = relay("", "offerTimeoutNanos: 90000000000, closeTimeoutMillis: 90000")) {
            assertEquals(List.of("first"), Site.take(reader, 1, Event::text));
            CompletableFuture<Void> sender = CompletableFuture.runAsync(() -> {
                MESSAGES.forEach(relay.sink::accept);
                relay.sink.stop();
            });
            Await.until("the log to fill", () -> relay.sink.getWaitingCount() > 0);
            assertThrows(TimeoutException.class, () -> sender.get(300, TimeUnit.MILLISECONDS));
            assertTrue(relay.sink.getWaitingCount() <= 1, "they must not pile up");
            assertEquals(MESSAGES, Site.take(reader, MESSAGES.size(), Event::text));
            sender.join();
        }
    }

    @Test
    void aFlushTellsThatAClusterMayHaveLostWhatWasSent() throws IOException {
        inputStream = site.record(List.of("first"));
        try (Site far = new Site(); Member member = new Member(far)) {
            String keys = "cluster: " + member.config().toJson();
            try (Relay relay = new Relay(feedKeys(), keys)) {
                awaitTokenAtEnd();
                assertTrue(relay.sink.flush(Await.PATIENCE));
                member.kill();
                relay.sink.accept("for a leader that is dead");
                Await.until("a flush to fail", () -> !relay.sink.flush(Await.PATIENCE));
            }
        }
    }

    @Test
    void aSinkKeepsOnlySoMuchOfWhatComesFromElsewhere() {
        inputStream = site.record(List.of("first"));
        try (Relay relay = relay("", "offerTimeoutNanos: 0")) {
            Await.until("the handler", () -> relay.sink.getWaitingCount() == 1);
            byte[] message = new byte[4096];
            for (int count = 0; count < 16_384 && relay.sink.getDroppedCount() == 0; count++) {
                relay.sink.accept(message);
            }
            assertEquals(1, relay.sink.getDroppedCount());
            assertTrue(relay.sink.getWaitingCount() > 15_000);
        }
    }

    @Test
    void aFencedProducerKeepsTheTokenBeforeWhatItCannotSend() {
        try (Sink input = Sink.open(site.sink(inputStream = Site.newStream()).record(true));
                Relay relay = relay("", "record: true, producerId: relay")) {
            input.offer(FEW.get(0));
            assertTrue(input.flush(Await.PATIENCE));
            awaitTokenAtEnd();
            try (Sink newer = Sink.open(site.sink(outputStream).channel(SHORT_LOG).record(true).producerId("relay"))) {
                input.offer(FEW.get(1));
                assertTrue(input.flush(Await.PATIENCE));
                Await.until("the error", () -> relay.sink.getLastError().contains("FENCED"));
                assertEquals(Status.FENCED, relay.sink.flushStatus(Await.PATIENCE));
                assertEquals(FEW.subList(1, 2), afterToken());
                newer.offerValue("not fenced in turn", 1);
                assertTrue(newer.flush(Await.PATIENCE));
            }
        }
    }

    private List<String> recorded(Site at, int count) {
        try (Source all = Source.open(at.source(outputStream)
                .channel(SHORT_LOG).mode(Mode.CATCH_UP).recordings(Recordings.ALL))) {
            return Site.take(all, count, Event::text);
        }
    }

    @Test
    void aProducerSendsNothingPastAMessageThatItsMapperThrewOn() {
        inputStream = site.record(FEW);
        Relay.sinkChokesOn = FEW.get(50);
        try (Relay relay = relay("", "record: true, producerId: relay")) {
            Await.until("the handler", () -> handled.get() == FEW.size());
            assertFalse(relay.sink.flush(Await.PATIENCE));
        }
        disarm();
        try (Relay relay = relay("", "record: true, producerId: relay")) {
            awaitTokenAtEnd();
            assertEquals(0, relay.sink.getDroppedCount());
        }
        assertEquals(FEW, recorded(site, FEW.size()));
    }

    @ParameterizedTest
    @ValueSource(strings = {"record: true", "record: true, producerId: relay"})
    void whatASinksArchiveDiesWithoutRecordingIsSentAgain(String keys) throws IOException {
        try (Site far = new Site().startArchive();
                Sink input = Sink.open(site.sink(inputStream = Site.newStream()).record(true));
                Relay relay = new Relay(feedKeys(), sinkKeys(far) + ", " + keys)) {
            FEW.subList(0, 50).forEach(input::offer);
            assertTrue(input.flush(Await.PATIENCE));
            awaitTokenAtEnd();
            far.pauseArchive();
            tail(FEW, 50).forEach(input::offer);
            assertTrue(input.flush(Await.PATIENCE));
            Await.until("the sink", () -> relay.sink.getPublishedCount() + relay.sink.getWaitingCount() > 50);
            far.killArchive();
            assertEquals(tail(FEW, 50), afterToken());
            far.startArchive();
            awaitTokenAtEnd();
            assertEquals(FEW, recorded(far, FEW.size()));
        }
    }
}
