package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Member;
import aconn.testing.Site;
import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.StringReader;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ClusterTest {
    @Test
    void aFeedGetsTheRepliesToItsSinkEvenAfterARestart() throws IOException {
        try (Site site = new Site(); Member member = new Member(site)) {
            MongooseServer mongoose = MongooseServer.bootServer(new StringReader("""
                    eventFeeds:
                      - name: replies
                        broadcast: true
                        instance: !!aconn.mongoose.AeronArchiveEventSource
                          cluster: &engine %s
                    eventSinks:
                      - name: orders
                        instance: !!aconn.mongoose.AeronMessageSink { cluster: *engine }
                    eventHandlers:
                      - agentName: processor
                        idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
                        eventHandlers:
                          forward: { customHandler: !!aconn.mongoose.Forward {} }
                    """.formatted(member.config().toJson())), record -> {});
            try {
                var feed = (AeronArchiveEventSource) mongoose.registeredServices().get("replies").instance();
                var sink = (AeronMessageSink) mongoose.registeredServices().get("orders").instance();
                // The processor sends each reply again, so one message goes round for as long as both work.
                sink.accept("round");
                Await.until("ten rounds", () -> feed.metrics().receivedCount() >= 10);
                feed.stop();
                long before = feed.metrics().receivedCount();
                feed.start();
                Await.until("ten more", () -> feed.metrics().receivedCount() >= before + 10);
                assertEquals(0, sink.getDroppedCount());

                AeronMessageSink second = new AeronMessageSink();
                second.setCluster(sink.getCluster());
                second.start();
                assertTrue(second.getLastError().contains("one feed and one sink"), second.getLastError());
            } finally {
                mongoose.stop();
            }
        }
    }

    @Test
    void keysBesideClusterAreRefused() {
        AeronMessageSink sink = new AeronMessageSink();
        sink.setCluster(Map.of());
        sink.setStreamId(5);
        sink.start();
        assertTrue(sink.getLastError().contains("[streamId]"), sink.getLastError());
    }
}
