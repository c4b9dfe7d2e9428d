package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.Sink;
import aconn.Source;
import aconn.testing.Await;
import aconn.testing.Sequencer;
import aconn.testing.Site;
import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.StringReader;
import java.util.List;
import org.junit.jupiter.api.Test;

class SequencerTest {
    @Test
    void aServerReadsOneStreamOfASequencerAndWritesAnother() throws IOException {
        try (Site site = new Site();
                Sequencer sequencer = new Sequencer(site);
                Sink orders = Sink.open(site.sink(1).sequencer(sequencer.members));
                Source fills = Source.open(site.source(2).sequencer(sequencer.members))) {
            List<String> messages = Site.numbered(500);
            messages.forEach(orders::offer);
            String keys = "sequencer: '%s', aeronDirectoryName: '%s', driverTimeoutMillis: 60000"
                    .formatted(sequencer.members, site.aeronDirectory());
            MongooseServer mongoose = MongooseServer.bootServer(new StringReader("""
                    eventFeeds:
                      - name: in
                        broadcast: true
                        instance: !!aconn.mongoose.AeronArchiveEventSource { %1$s, streamId: 1 }
                    eventSinks:
                      - name: out
                        instance: !!aconn.mongoose.AeronMessageSink { %1$s, streamId: 2 }
                    eventHandlers:
                      - agentName: processor
                        idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
                        eventHandlers:
                          forward: { customHandler: !!aconn.mongoose.Forward {} }
                    """.formatted(keys)), record -> {});
            try {
                assertEquals(messages, Site.take(fills, messages.size(), Event::text));
                var sink = (AeronMessageSink) mongoose.registeredServices().get("out").instance();
                assertTrue(sink.flush(Await.PATIENCE), sink::getLastError);
                assertEquals(0, sink.getDroppedCount());
            } finally {
                mongoose.stop();
            }
        }
    }
}
