package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What Java's futures add to the conformance suite's sends: their stages, and the threads that wait for them. */
@Timeout(value = 90, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SendTest {
    private static Status outcome(CompletableFuture<?> send) {
        try {
            send.join();
            return Status.OK;
        } catch (CompletionException e) {
            return ((ConnectorException) e.getCause()).status();
        }
    }

    private static List<Status> outcomes(List<CompletableFuture<Long>> sends) {
        return sends.stream().map(SendTest::outcome).toList();
    }

    private static long threadsOfSends() {
        return Thread.getAllStackTraces().keySet().stream().filter(it -> it.getName().startsWith("aconn-send")).count();
    }

    @Test
    void tenThousandShareTwoThreadsAndCompleteInOrderEachWithItsOwnOutcome() throws IOException {
        int count = 10_000;
        int read = 6_000;
        int refused = 3_000;
        List<Integer> order = Collections.synchronizedList(new ArrayList<>());
        List<CompletableFuture<Long>> sends = new ArrayList<>();
        try (Site site = new Site(); Sink sink = Sink.open(site.sink(1))) {
            List<Long> positions;
            try (Source source = Source.open(site.source(1))) {
                for (int index = 0; index < count; index++) {
                    int number = index;
                    CompletableFuture<Long> send = sink.send(new byte[index == refused ? 1 << 20 : 8]);
                    sends.add(send.whenComplete((position, failure) -> order.add(number)));
                }
                assertEquals(List.of(), order);
                Await.until("earlier sinks' threads to end", () -> threadsOfSends() == 2);
                positions = Site.take(source, read - 1, Event::position);
                sends.get(read - 1).join();
                assertFalse(sends.get(read).isDone());
            }
            List<Status> expected = new ArrayList<>(Collections.nCopies(read, Status.OK));
            expected.set(refused, Status.TOO_LARGE);
            expected.addAll(Collections.nCopies(count - read, Status.DATA_LOST));
            assertEquals(expected, outcomes(sends));
            assertEquals(IntStream.range(0, count).boxed().toList(), order);
            sends.remove(refused);
            assertEquals(positions, sends.stream().limit(read - 1).map(CompletableFuture::join).toList());
            ConnectorException loss = assertThrows(ConnectorException.class, () -> sink.flush(Await.PATIENCE));
            assertEquals(Status.DATA_LOST, loss.status());
        }
        Await.until("the threads to end", () -> threadsOfSends() == 0);
    }

    @Test
    void aThreadThatJoinsIsNotToldOfSuccessForALossBetweenTwoDeliveries() throws IOException {
        try (Site site = new Site(); Sink sink = Sink.open(site.sink(1))) {
            CompletableFuture<Void> release = new CompletableFuture<>();
            List<CompletableFuture<Long>> sends = new ArrayList<>();
            try (Source source = Source.open(site.source(1))) {
                // It keeps the later sends open, so that they are all judged at once.
                sink.send("first").thenRun(release::join);
                sends.add(sink.send(ByteBuffer.allocate(3)));
                sends.add(sink.sendValue("unread", 5));
                Site.take(source, 2, Event::text);
                assertTrue(sink.awaitReceipt(((Send) sends.get(0)).receipt, Await.PATIENCE));
            }
            assertThrows(ConnectorException.class, () -> sink.flush(Await.PATIENCE));
            try (Source source = Source.open(site.source(1))) {
                sends.add(sink.sendValue("(last)".getBytes(), 1, 4, 6));
                Await.until("the last message", () -> Site.take(source, 1, Event::text).equals(List.of("last")));
                release.complete(null);
                assertEquals(List.of(Status.OK, Status.DATA_LOST, Status.OK), outcomes(sends));
            }
        }
    }

    @ParameterizedTest
    @MethodSource("aconn.Threads#available")
    void threadsThatShareASinkEachGetTheirOwnPosition(Threads kind) throws IOException {
        try (Pair pair = new Pair()) {
            List<CompletableFuture<List<String>>> senders = IntStream.range(0, 4).mapToObj(sender -> kind.start(() ->
                    Site.numbered(100).stream().map(it -> sender + it + pair.sink.send(sender + it).join()).toList()))
                    .toList();
            List<String> read = new ArrayList<>();
            while (read.size() < 400) {
                read.addAll(pair.take(1, event -> event.text() + event.position()));
            }
            assertEquals(
                    read.stream().sorted().toList(),
                    senders.stream().flatMap(sender -> sender.join().stream()).sorted().toList());
        }
    }

    @Test
    void noStageOrCancellationHoldsUpLaterSends() throws Exception {
        try (Pair pair = new Pair()) {
            CompletableFuture<Void> release = new CompletableFuture<>();
            CompletableFuture<Void> throwing = pair.sink.send("throws").thenRun(() -> {
                Thread.currentThread().interrupt();
                throw new StackOverflowError();
            });
            CompletableFuture<Long> nested = pair.sink.send("joins").thenApply(at -> pair.sink.send("inner").join());
            assertTrue(pair.sink.send("cancelled").cancel(true));
            CompletableFuture<Void> blocking = pair.sink.send("blocks").thenRun(release::join);
            CompletableFuture<Long> last = pair.sink.send("last");
            assertThrows(TimeoutException.class, () -> last.get(1, TimeUnit.MILLISECONDS));

            List<Long> positions = pair.take(6, Event::position);
            assertEquals(positions.subList(4, 6), List.of(last.get(), nested.get()));
            assertTrue(throwing.isCompletedExceptionally());
            assertFalse(blocking.isDone());
            release.complete(null);
            blocking.join();
        }
    }

    @Test
    void aStageMayCloseTheSink() throws IOException {
        try (Site site = new Site(); Source source = Source.open(site.source(1))) {
            Sink sink = Sink.open(site.sink(1).closeTimeoutMillis(0));
            CompletableFuture<Void> closing = sink.send("read").thenRun(sink::close);
            List<CompletableFuture<Long>> later = List.of(sink.send("read too"), sink.send("unread"));
            assertEquals(2, Site.take(source, 2, Event::text).size());
            assertEquals(Status.DATA_LOST, outcome(closing));
            assertEquals(Status.DATA_LOST, outcome(later.get(1)));
            assertTrue(later.get(0).isDone());
            assertThrows(IllegalStateException.class, () -> sink.send("late"));
        }
    }

    @Test
    void aCloseLeavesNoSendOpen() throws IOException {
        try (Site site = new Site(); Source source = Source.open(site.source(1))) {
            Sink sink = Sink.open(site.sink(1).closeTimeoutMillis(0));
            List<CompletableFuture<Long>> sends = List.of(sink.send("read"), sink.send("unread"));
            Site.take(source, 1, Event::text);
            assertThrows(ConnectorException.class, sink::close);
            assertTrue(sends.stream().allMatch(CompletableFuture::isDone));
            assertEquals(List.of(Status.OK, Status.DATA_LOST), outcomes(sends));
        }
    }

    @Test
    void aRefusalThatIsIgnoredFailsTheNextFlushAndItsOwnThreadsOrElseTheClose() throws IOException {
        byte[] tooLarge = new byte[1 << 20];
        try (Site site = new Site()) {
            Sink sink = Sink.open(site.sink(1));
            assertEquals(Status.TOO_LARGE, outcome(sink.send(tooLarge)));
            sink.send(tooLarge).exceptionally(failure -> 0L);
            assertTrue(sink.flush(Await.PATIENCE));

            sink.send(tooLarge);
            assertEquals(Status.DATA_LOST, outcome(Threads.PLATFORM.start(() -> sink.flush(Await.PATIENCE))));
            assertTrue(Threads.PLATFORM.start(() -> sink.flush(Await.PATIENCE)).join());
            ConnectorException own = assertThrows(ConnectorException.class, () -> sink.flush(Await.PATIENCE));
            assertTrue(own.getMessage().startsWith("DATA_LOST") && own.getMessage().contains("TOO_LARGE"));
            assertTrue(sink.flush(Await.PATIENCE));

            sink.send(tooLarge);
            assertEquals(Status.DATA_LOST, assertThrows(ConnectorException.class, sink::close).status());
        }
    }

    @Test
    void aWaitForASendLeavesTheCauseOfAnotherFailure() throws IOException {
        try (Pair pair = new Pair()) {
            CompletableFuture<Long> unread = pair.sink.send("unread");
            byte[] tooLarge = new byte[1 << 20];
            String cause = assertThrows(ConnectorException.class, () -> pair.sink.offer(tooLarge)).getMessage();
            assertThrows(TimeoutException.class, () -> unread.get(1, TimeUnit.MILLISECONDS));
            assertEquals(cause, "TOO_LARGE: " + pair.sink.lastError());
            pair.take(1, Event::text);
        }
    }
}
