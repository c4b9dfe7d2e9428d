package aconn;

import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.util.List;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/** A sink connected to a source, whose SESSION_JOINED has been read. */
final class Pair implements AutoCloseable {
    final Site site = new Site();
    final int stream = Site.newStream();
    final Source source = Source.open(site.source(stream));
    final Sink sink;

    Pair() {
        this(config -> config);
    }

    Pair(UnaryOperator<SinkConfig> settings) {
        sink = Sink.open(settings.apply(site.sink(stream)));
        assertTrue(sink.awaitConnected(Await.PATIENCE));
        Await.until("the session", () -> source.poll(event -> {}) > 0);
    }

    <T> List<T> take(int count, Function<Event, T> copy) {
        return Site.take(source, count, copy);
    }

    @Override
    public void close() throws IOException {
        try (site; source; sink) {
            source.poll(event -> {}, 0);
        }
    }
}
