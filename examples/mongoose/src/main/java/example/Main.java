package example;

import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import com.telamin.mongoose.MongooseServer;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;

/** Boots the server, sends its feed a message, and prints what comes out of its sink. */
public final class Main {
    public static void main(String[] arguments) {
        try (Sink requests = Sink.open(new SinkConfig().streamId(1001).launchEmbeddedDriver(true));
                Source replies = Source.open(new SourceConfig().streamId(1002).launchEmbeddedDriver(true))) {
            MongooseServer server = MongooseServer.bootServer(
                    new InputStreamReader(Main.class.getResourceAsStream("/server.yaml"), StandardCharsets.UTF_8));
            try {
                requests.offer("hello");
                while (replies.metrics().receivedCount() < 1 && replies.await(Duration.ofSeconds(30))) {
                    replies.poll(event -> {
                        if (event.isMessage()) {
                            System.out.println(event.text());
                        }
                    });
                }
                replies.poll(event -> {}, 0);
                requests.flush(Duration.ofSeconds(30));
            } finally {
                server.stop();
            }
        }
    }
}
