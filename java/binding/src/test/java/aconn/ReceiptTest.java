package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class ReceiptTest {
    private static Status failure(Executable call) {
        return assertThrows(ConnectorException.class, call).status();
    }

    @ParameterizedTest
    @MethodSource("aconn.Threads#available")
    void eachThreadGetsTheReceiptOfItsOwnMessage(Threads kind) throws IOException {
        Map<Long, String> byReceipt = new ConcurrentSkipListMap<>();
        try (Pair pair = new Pair()) {
            List<CompletableFuture<Void>> writers = IntStream.range(0, 4).mapToObj(writer -> kind.<Void>start(() -> {
                assertEquals(0, pair.sink.ownReceipt());
                for (String message : Site.numbered(500)) {
                    pair.sink.offer(writer + message);
                    Thread.yield();
                    byReceipt.put(pair.sink.ownReceipt(), writer + message);
                }
                return null;
            })).toList();
            writers.forEach(CompletableFuture::join);
            assertEquals(pair.take(2000, Event::text), new ArrayList<>(byReceipt.values()));
            assertEquals(0, pair.sink.ownReceipt());
            assertTrue(byReceipt.containsKey(pair.sink.receipt()));
        }
    }

    @ParameterizedTest
    @MethodSource("aconn.Threads#available")
    void threadsThatAwaitHoldUpNeitherAnOfferNorAClose(Threads kind) throws IOException, InterruptedException {
        try (Site site = new Site(); Source idle = Source.open(site.source(1))) {
            Sink sink = Sink.open(site.sink(1).closeTimeoutMillis(0));
            sink.offer("unread");
            long receipt = sink.receipt();
            // More than there are carriers for virtual threads.
            int count = Runtime.getRuntime().availableProcessors() + 2;
            CountDownLatch started = new CountDownLatch(count);
            List<CompletableFuture<Boolean>> waiters = IntStream.range(0, count).mapToObj(index -> kind.start(() -> {
                started.countDown();
                return sink.awaitReceipt(receipt, Await.PATIENCE);
            })).toList();
            started.await();
            kind.start(() -> Site.numbered(5000).stream().map(sink::offer).toList()).join();
            assertTrue(waiters.stream().noneMatch(CompletableFuture::isDone));
            assertEquals(Status.DATA_LOST, failure(sink::close));
            for (CompletableFuture<Boolean> waiter : waiters) {
                assertInstanceOf(IllegalStateException.class, waiter.handle((none, e) -> e.getCause()).join());
            }
            assertThrows(IllegalStateException.class, sink::receipt);
            assertEquals(0, idle.metrics().receivedCount());
        }
    }

    @Test
    void anInterruptEndsTheWait() throws IOException {
        try (Pair pair = new Pair()) {
            pair.sink.offer("unread");
            Thread.currentThread().interrupt();
            assertFalse(pair.sink.awaitReceipt(pair.sink.receipt(), Duration.ofDays(1)));
            assertTrue(Thread.interrupted());
            assertThrows(IllegalArgumentException.class, () -> pair.sink.awaitReceipt(0, Duration.ofNanos(-1)));
            pair.take(1, Event::text);
        }
    }
}
