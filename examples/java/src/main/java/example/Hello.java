package example;

import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import java.time.Duration;

public final class Hello {
    public static void main(String[] arguments) {
        try (Source source = Source.open(new SourceConfig().streamId(1001).launchEmbeddedDriver(true));
                Sink sink = Sink.open(new SinkConfig().streamId(1001).launchEmbeddedDriver(true))) {
            sink.offer("hello");
            sink.offer("world");
            while (source.metrics().receivedCount() < 2 && source.await(Duration.ofSeconds(10))) {
                source.poll(event -> {
                    if (event.isMessage()) {
                        System.out.println(event.text());
                    }
                });
            }
            source.poll(event -> {}, 0); // gives the last batch back, so that the sink closes with all of it read
        }
    }
}
