import aconn.mongoose.AeronArchiveEventSource;
import aconn.mongoose.AeronMessageSink;
import com.telamin.mongoose.MongooseServer;
import java.io.StringReader;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A real Mongoose server, booted from YAML, with a feed and its processor, a sink, or both halves of a Cluster session. */
final class Server {
    private static final String IDLE = "idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 2 ]";
    private static final String SINK = "out";

    /** Both are null if it has no feed. */
    final AeronArchiveEventSource feed;

    final Inbox inbox;

    /** Null if it has none. */
    final AeronMessageSink sink;

    private final MongooseServer mongoose;
    private final String feedName;
    private final Set<String> running = new HashSet<>();

    /** @param config the protocol's words. The first is JSON, which is YAML too, and so reaches the properties' setters */
    Server(String kind, List<String> config) throws Failure {
        String keys = kind.equals("cluster") ? "{ cluster: " + config.getFirst() + " }" : config.getFirst();
        boolean hasTokens = config.stream().anyMatch(word -> word.matches("(mode=\"(?!LIVE)|sequencer=|clusterLog=).*"));
        // A feed has its name from Mongoose.
        feedName = config.stream().filter(word -> word.startsWith("name=") && kind.equals("source"))
                .map(word -> word.split("\"")[1]).findAny().orElse("in");
        inbox = kind.equals("sink") ? null : new Inbox();
        StringBuilder yaml = new StringBuilder();
        if (inbox != null) {
            running.add(feedName);
            yaml.append("""
                    eventFeeds:
                      - { name: '%s', broadcast: true, agentName: feed, %s, valueMapper: !!Inbox$Counter { id: %d },
                          instance: !!aconn.mongoose.AeronArchiveEventSource { wrapEvents: true, eventTokens: %b, %s }
                    eventHandlers:
                      - { agentName: processor, %2$s, eventHandlers: { reader: { customHandler: !!Inbox$Handler { id: %3$d } } } }
                    """.formatted(feedName, IDLE, inbox.id, hasTokens, keys.substring(1)));
        }
        if (!kind.equals("source")) {
            running.add(SINK);
            yaml.append("eventSinks: [ { name: %s, instance: !!aconn.mongoose.AeronMessageSink %s } ]\n".formatted(SINK, keys));
        }
        mongoose = MongooseServer.bootServer(new StringReader(yaml.toString()), record -> {});
        feed = inbox == null ? null : (AeronArchiveEventSource) mongoose.registeredServices().get(feedName).instance();
        sink = running.contains(SINK) ? (AeronMessageSink) mongoose.registeredServices().get(SINK).instance() : null;
        for (String error : List.of(feed == null ? "" : feed.getLastError(), sink == null ? "" : sink.getLastError())) {
            if (error.startsWith("cannot start")) {
                stop();
                throw Failure.of(error);
            }
        }
    }

    synchronized boolean isSinkClosed() {
        return !running.contains(SINK);
    }

    void closeFeed() {
        inbox.close();
        close(feedName);
    }

    void closeSink() throws Failure {
        close(SINK);
        if (sink.getLastError().startsWith("did not close cleanly")) {
            throw Failure.of(sink.getLastError());
        }
    }

    private void close(String service) {
        boolean isLast;
        synchronized (this) {
            running.remove(service);
            isLast = running.isEmpty();
        }
        if (isLast) {
            stop();
        } else {
            mongoose.stopService(service);
        }
    }

    private void stop() {
        if (inbox != null) {
            inbox.close();
        }
        mongoose.stop();
    }
}
