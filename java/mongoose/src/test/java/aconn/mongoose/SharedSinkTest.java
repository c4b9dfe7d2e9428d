package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.Source;
import aconn.Status;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A flush and a receipt answer for the messages of the processor's thread that asks. */
class SharedSinkTest {
    private final Site site = new Site();
    private final int stream = Site.newStream();
    private final AeronMessageSink sink = new AeronMessageSink();
    private final List<ExecutorService> processors =
            Stream.generate(Executors::newSingleThreadExecutor).limit(3).toList();

    @BeforeEach
    void start() {
        sink.setAeronDirectoryName(site.aeronDirectory());
        sink.setLaunchEmbeddedDriver(true);
        sink.setDriverTimeoutMillis(60_000);
        sink.setStreamId(stream);
        sink.setOfferTimeoutNanos(Await.PATIENCE.toNanos());
        sink.setCloseTimeoutMillis(0);
        sink.start();
    }

    @AfterEach
    void stop() throws IOException {
        processors.forEach(ExecutorService::close);
        sink.stop();
        site.close();
    }

    private <T> List<T> onEach(Supplier<T> task) {
        return processors.stream().map(thread -> CompletableFuture.supplyAsync(task, thread).join()).toList();
    }

    private long send(Object message) {
        sink.accept(message);
        return sink.receipt();
    }

    private boolean flush() {
        return sink.flush(Await.PATIENCE);
    }

    @Test
    void aDropThatAnOfferHasReportedIsNotReportedAgain() {
        assertEquals(Status.TOO_LARGE, sink.offer(new byte[4097]));
        assertEquals(Status.INVALID_ARGUMENT, sink.offer(Duration.ZERO));
        assertEquals(Status.OK, sink.flushStatus(Await.PATIENCE));
        sink.accept(new byte[4097]);
        assertEquals(Status.DATA_LOST, sink.flushStatus(Await.PATIENCE));
    }

    @Test
    void onlyTheThreadWhoseMessageWasDroppedHearsOfIt() {
        assertFalse(sink.awaitReceipt(send(new byte[4097]), Await.PATIENCE));
        assertEquals(List.of(true, true, true), onEach(this::flush));
        assertFalse(flush());
        assertTrue(flush());
    }

    @Test
    void aStopAndAStartHideNoLossAndInventNone() {
        try (Source reader = Source.open(site.source(stream))) {
            long read = send("read");
            Site.take(reader, 1, Event::text);
            sink.stop();
            sink.start();
            assertTrue(flush());
            long unread = send("unread");
            sink.stop();
            sink.start();
            assertTrue(read < unread);
            assertTrue(sink.awaitReceipt(read, Duration.ZERO));
            assertFalse(sink.awaitReceipt(unread, Await.PATIENCE));
            assertFalse(flush());
            assertTrue(flush());
        }
    }
}
