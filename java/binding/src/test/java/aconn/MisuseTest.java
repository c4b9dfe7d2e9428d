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
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Mistakes with lifetimes and threads are exceptions, not crashes. */
class MisuseTest {
    private static CompletableFuture<Void> inThread(Runnable task) {
        return CompletableFuture.runAsync(task, command -> new Thread(command).start());
    }

    @Test
    void everyCallAfterCloseThrows() throws IOException {
        Pair pair = new Pair();
        pair.close();
        Stream.<Executable>of(
                        pair.source::close, pair.source::metrics, pair.source::lastError, pair.source::startComplete,
                        () -> pair.source.poll(event -> {}), () -> pair.source.await(Duration.ZERO),
                        pair.sink::close, pair.sink::metrics, () -> pair.sink.offer("late"),
                        () -> pair.sink.tryOffer(new Batch(1, 1)), () -> pair.sink.flush(Duration.ZERO))
                .forEach(call -> assertThrows(IllegalStateException.class, call));
    }

    @Test
    void aViewIsDeadOutsideItsHandlerAndItsThread() throws IOException {
        try (Pair pair = new Pair()) {
            pair.sink.offer("12345678");
            Event kept = pair.take(1, event -> {
                inThread(() -> assertThrows(IllegalStateException.class, event::text)).join();
                return event;
            }).get(0);
            Stream.<Executable>of(kept::text, kept::bytes, kept::kind, kept::position, () -> kept.getLong(0))
                    .forEach(call -> assertThrows(IllegalStateException.class, call));
        }
    }

    @Test
    void aHandlerCannotPullTheBatchFromUnderItself() throws IOException {
        try (Pair pair = new Pair()) {
            // Enough changes of thread to go from leases to the lock.
            for (int i = 0; i < 8; i++) {
                pair.sink.offer("intact");
                inThread(() -> assertEquals(List.of("intact"), pair.take(1, event -> {
                    assertThrows(IllegalStateException.class, pair.source::close);
                    assertThrows(IllegalStateException.class, () -> pair.source.poll(inner -> {}));
                    return event.text();
                }))).join();
            }
        }
    }

    @Test
    void closeMayRaceEveryOtherCall() throws IOException, InterruptedException {
        try (Pair pair = new Pair()) {
            for (int round = 0; round < 10; round++) {
                int stream = Site.newStream();
                Source source = Source.open(pair.site.source(stream));
                Sink sink = Sink.open(pair.site.sink(stream).closeTimeoutMillis(0));
                Runnable read = round % 2 == 0
                        ? () -> source.poll(Event::bytes)
                        : () -> source.await(Duration.ofMillis(1));
                List<Runnable> calls = List.of(read, source::metrics, sink::metrics, () -> sink.tryOffer("racing"));
                CountDownLatch running = new CountDownLatch(calls.size());
                List<CompletableFuture<Void>> racers = calls.stream().map(call -> inThread(() -> {
                    call.run();
                    running.countDown();
                    long start = System.nanoTime();
                    assertThrows(IllegalStateException.class, () -> {
                        while (System.nanoTime() - start < Await.PATIENCE.toNanos()) {
                            call.run();
                        }
                    });
                })).toList();
                running.await();
                source.close();
                try {
                    sink.close();
                } catch (ConnectorException e) {
                    assertEquals(Status.DATA_LOST, e.status());
                }
                racers.forEach(CompletableFuture::join);
            }
        }
    }

    @Test
    void closeOrAnInterruptEndsAnEndlessWait() throws IOException {
        Duration forever = ChronoUnit.FOREVER.getDuration();
        try (Site site = new Site()) {
            Source source = Source.open(site.source(Site.newStream()));
            Thread.currentThread().interrupt();
            assertFalse(source.await(forever));
            assertTrue(Thread.interrupted());
            CompletableFuture<Void> waiter = inThread(() -> source.await(forever));
            assertFalse(source.await(Duration.ofMillis(50)));
            source.close();
            assertInstanceOf(IllegalStateException.class, waiter.handle((none, e) -> e.getCause()).join());
        }
    }
}
