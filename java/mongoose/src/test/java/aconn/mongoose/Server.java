package aconn.mongoose;

import aconn.Event;
import aconn.Source;
import aconn.testing.Site;
import com.telamin.mongoose.MongooseServer;
import java.io.StringReader;
import java.util.List;

/** A real Mongoose server, booted from YAML, and a subscriber to its sink. */
final class Server implements AutoCloseable {
    static final String AGENT = "agentName: feed-agent, idleStrategy: "
            + "!!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]";

    final Source output;
    final MongooseServer mongoose;
    final AeronArchiveEventSource feed;
    final AeronMessageSink sink;

    /** Each prefix gets a processor on a thread of its own. */
    Server(Site site, String feedKeys, String instanceKeys, String... prefixes) {
        this(site, feedKeys, instanceKeys, List.of(), prefixes);
    }

    Server(Site site, String feedKeys, String instanceKeys, List<String> otherFeeds, String... prefixes) {
        int stream = Site.newStream();
        output = Source.open(site.source(stream).binaryMode(true));
        String driver = "aeronDirectoryName: '%s', driverTimeoutMillis: 60000".formatted(site.aeronDirectory());
        StringBuilder yaml = new StringBuilder("""
                eventFeeds:
                  - { name: in, broadcast: true, instance: !!aconn.mongoose.AeronArchiveEventSource { %s, %s }, %s }
                %s
                eventSinks:
                  - name: out
                    instance: !!aconn.mongoose.AeronMessageSink { %s, streamId: %d, offerTimeoutNanos: 90000000000 }
                eventHandlers:
                """.formatted(driver, instanceKeys, feedKeys, String.join("\n", otherFeeds), driver, stream));
        for (String prefix : prefixes) {
            yaml.append("""
                      - agentName: processor%1$s
                        idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
                        eventHandlers:
                          forward%1$s: { customHandler: !!aconn.mongoose.Forward { prefix: '%1$s' } }
                    """.formatted(prefix));
        }
        mongoose = MongooseServer.bootServer(new StringReader(yaml.toString()), record -> {});
        feed = (AeronArchiveEventSource) mongoose.registeredServices().get("in").instance();
        sink = (AeronMessageSink) mongoose.registeredServices().get("out").instance();
    }

    List<String> take(int count) {
        return Site.take(output, count, Event::text);
    }

    @Override
    public void close() {
        try (output) {
            mongoose.stop();
        }
    }
}
