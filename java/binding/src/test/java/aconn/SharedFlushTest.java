package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class SharedFlushTest {
    private static Status flush(Sink sink) {
        try {
            return sink.flush(Await.PATIENCE) ? Status.OK : Status.TIMED_OUT;
        } catch (ConnectorException e) {
            return e.status();
        }
    }

    @Test
    void aFlushEndsThoughAnotherThreadKeepsItsReaderBehind() throws IOException {
        try (Pair pair = new Pair()) {
            pair.sink.offer("first");
            CompletableFuture<Boolean> flush = Threads.PLATFORM.start(() -> pair.sink.flush(Duration.ofSeconds(30)));
            while (!flush.isDone()) {
                pair.sink.offer("next");
                pair.take(1, Event::text);
            }
            pair.take(1, Event::text);
            assertTrue(flush.join());
        }
    }

    @Test
    void aThreadIsToldOfItsOwnLossOnceAndNotOfAnothersThatHasBeenReported() throws IOException {
        try (Site site = new Site()) {
            for (Threads kind : Threads.available()) {
                int stream = Site.newStream();
                try (Sink sink = Sink.open(site.sink(stream))) {
                    CompletableFuture<Void> offered = new CompletableFuture<>();
                    CompletableFuture<Void> reported = new CompletableFuture<>();
                    Source leaver = Source.open(site.source(stream));
                    sink.offer("read");
                    Site.take(leaver, 1, Event::text);
                    CompletableFuture<List<Status>> loser = kind.start(() -> {
                        sink.offer("never read");
                        offered.complete(null);
                        reported.join();
                        return List.of(flush(sink), flush(sink));
                    });
                    CompletableFuture.anyOf(offered, loser).join();
                    leaver.close();
                    assertEquals(Status.DATA_LOST, kind.start(() -> flush(sink)).join());
                    assertEquals(Status.OK, flush(sink));
                    reported.complete(null);
                    assertEquals(List.of(Status.DATA_LOST, Status.OK), loser.join());
                }
            }
        }
    }
}
