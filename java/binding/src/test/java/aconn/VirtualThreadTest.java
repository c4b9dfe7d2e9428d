package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.JRE;

/** No call keeps a virtual thread's carrier while it waits. The tests' JVM has only one carrier. */
@EnabledForJreRange(min = JRE.JAVA_21)
class VirtualThreadTest {
    private static final Set<Thread.State> PARKED = Set.of(Thread.State.WAITING, Thread.State.TIMED_WAITING);

    @BeforeAll
    static void thereIsOneCarrier() {
        assertEquals("1", System.getProperty("jdk.virtualThreadScheduler.maxPoolSize"));
    }

    /** Starts a call that cannot end yet, and returns once it has parked and another virtual thread has run. */
    private static <T> CompletableFuture<T> parked(Supplier<T> call) {
        CompletableFuture<Thread> caller = new CompletableFuture<>();
        CompletableFuture<T> result = Threads.VIRTUAL.start(() -> {
            caller.complete(Thread.currentThread());
            return call.get();
        });
        Await.until("the call to park", () -> PARKED.contains(caller.join().getState()) || result.isDone());
        assertFalse(Threads.VIRTUAL.start(result::isDone).join(), "the call kept its carrier until it ended");
        return result;
    }

    @Test
    void openingWaitsForADriver() throws IOException {
        try (Site site = new Site()) {
            CompletableFuture<Source> source = parked(() -> Source.open(site.source(1).launchEmbeddedDriver(false)));
            CompletableFuture<Sink> sink = parked(() -> Sink.open(site.sink(1).launchEmbeddedDriver(false)));
            ClusterConfig nobody = new ClusterConfig()
                    .aeronDirectoryName(site.aeronDirectory())
                    .driverTimeoutMillis(60_000)
                    .timeoutMillis(100);
            CompletableFuture<Status> cluster =
                    parked(() -> assertThrows(ConnectorException.class, () -> Cluster.connect(nobody)).status());
            try (Source driver = Source.open(site.source(2))) {
                source.join().close();
                sink.join().close();
                assertEquals(Status.CLUSTER_FAILED, cluster.join());
                assertEquals(0, driver.metrics().receivedCount());
            }
        }
    }

    @Test
    void aSourceWaitsForAMessage() throws IOException {
        try (Pair pair = new Pair()) {
            CompletableFuture<Boolean> wait = parked(() -> pair.source.await(Await.PATIENCE));
            pair.sink.offer("wake up");
            assertTrue(wait.join());
            pair.take(1, Event::text);
        }
    }

    @Test
    void aSinkWaitsForAReader() throws IOException {
        try (Site site = new Site();
                Sink connecting = Sink.open(site.sink(1));
                Sink plain = Sink.open(site.sink(1));
                Sink valued = Sink.open(site.sink(1))) {
            CompletableFuture<Boolean> connected = parked(() -> connecting.awaitConnected(Await.PATIENCE));
            List<CompletableFuture<Long>> offers =
                    List.of(parked(() -> plain.offer("plain")), parked(() -> valued.sendValue("valued", 7).join()));
            try (Source source = Source.open(site.source(1))) {
                assertTrue(connected.join());
                assertEquals(Set.of(0L, 7L), Set.copyOf(Site.take(source, 2, Event::value)));
                offers.forEach(CompletableFuture::join);
            }
        }
    }

    @Test
    void aSinkWaitsForDelivery() throws IOException {
        try (Site site = new Site(); Source source = Source.open(site.source(1))) {
            Sink sink = Sink.open(site.sink(1).closeTimeoutMillis(Await.PATIENCE.toMillis()));
            CompletableFuture<Long> sent = parked(sink.send("first")::join);
            CompletableFuture<Boolean> receipt = parked(() -> sink.awaitReceipt(sink.receipt(), Await.PATIENCE));
            CompletableFuture<Boolean> flush = parked(() -> sink.flush(Await.PATIENCE));
            Site.take(source, 1, Event::text);
            assertTrue(sent.join() > 0 && receipt.join() && flush.join());

            sink.offer("second");
            CompletableFuture<Void> close = parked(() -> {
                sink.close();
                return null;
            });
            Site.take(source, 1, Event::text);
            close.join();
        }
    }

    @Test
    void anOfferOutlastsAnEarlierInterruptButNotAClose() throws IOException {
        try (Site site = new Site()) {
            Sink sink = Sink.open(site.sink(1));
            CompletableFuture<Boolean> offer = parked(() -> {
                Thread.currentThread().interrupt();
                assertThrows(IllegalStateException.class, () -> sink.offer("unheard"));
                return Thread.interrupted();
            });
            sink.close();
            assertTrue(offer.join());
        }
    }

    @Test
    void anOfferThatGivesUpIsCountedOnceAndKeepsAnInterrupt() throws IOException {
        try (Site site = new Site(); Sink sink = Sink.open(site.sink(1).offerTimeoutNanos(1_000_000))) {
            assertTrue(Threads.VIRTUAL.start(() -> {
                Thread.currentThread().interrupt();
                for (Runnable offer : List.<Runnable>of(() -> sink.offer("a"), () -> sink.offerValue("b", 1))) {
                    assertEquals(Status.NOT_CONNECTED, assertThrows(ConnectorException.class, offer::run).status());
                }
                assertThrows(ConnectorException.class, () -> sink.offerValue(new byte[1 << 20], 2));
                return Thread.interrupted();
            }).join());
            assertEquals(3, sink.metrics().droppedCount());
        }
    }

    @Test
    void anInterruptedThreadGivesUpItsCarrierWhileItWaitsForItsTurn() throws Exception {
        try (Site site = new Site()) {
            Sink sink = Sink.open(site.sink(1));
            CompletableFuture<?> offer = parked(() -> assertThrows(IllegalStateException.class, () -> sink.offer("a")));
            CompletableFuture<Boolean> close = Threads.VIRTUAL.start(() -> {
                Thread.currentThread().interrupt();
                sink.close();
                return Thread.interrupted();
            });
            assertTrue(close.get(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
            offer.join();
        }
    }

    @Test
    void anInterruptEndsAnOfferThatWasWaitingForItsTurn() throws Exception {
        try (Site site = new Site(); Sink sink = Sink.open(site.sink(1).offerTimeoutNanos(Long.MAX_VALUE))) {
            Deque<Thread> callers = new ConcurrentLinkedDeque<>();
            Supplier<Status> offer = () -> {
                callers.push(Thread.currentThread());
                return assertThrows(ConnectorException.class, () -> sink.offer("unheard")).status();
            };
            List<CompletableFuture<Status>> offers = List.of(parked(offer), parked(offer), parked(offer));
            callers.forEach(Thread::interrupt);
            for (CompletableFuture<Status> each : offers) {
                assertEquals(Status.NOT_CONNECTED, each.get(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
            }
        }
    }
}
