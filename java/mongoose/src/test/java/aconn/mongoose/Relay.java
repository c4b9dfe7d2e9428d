package aconn.mongoose;

import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.StringReader;
import java.util.function.Function;

/** A real Mongoose server that passes one stream on to another, with no reader of its own. */
public final class Relay implements AutoCloseable {
    /** The valueMapper of the feed and of the sink throws on a message that equals its text. */
    static volatile String feedChokesOn;

    static volatile String sinkChokesOn;

    final MongooseServer mongoose;
    final AeronArchiveEventSource feed;
    final AeronMessageSink sink;

    Relay(String feedKeys, String sinkKeys) {
        String yaml = """
                eventFeeds:
                  - { name: in, broadcast: true, %s, valueMapper: !!aconn.mongoose.Relay$FeedMapper {},
                      instance: !!aconn.mongoose.AeronArchiveEventSource { %s } }
                eventSinks:
                  - { name: out, valueMapper: !!aconn.mongoose.Relay$SinkMapper { valued: %b },
                      instance: !!aconn.mongoose.AeronMessageSink { %s } }
                eventHandlers:
                  - agentName: processor
                    idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
                    eventHandlers:
                      forward: { customHandler: !!aconn.mongoose.Forward {} }
                """.formatted(Server.AGENT, feedKeys, sinkKeys.contains("producerId"), sinkKeys);
        mongoose = MongooseServer.bootServer(new StringReader(yaml), record -> {});
        feed = (AeronArchiveEventSource) mongoose.registeredServices().get("in").instance();
        sink = (AeronMessageSink) mongoose.registeredServices().get("out").instance();
    }

    /** Runs in a process of its own, until it is killed or its input ends. */
    public static void main(String[] keys) throws IOException {
        new Relay(keys[0], keys[1]);
        System.in.read();
        Runtime.getRuntime().halt(1);
    }

    public static final class FeedMapper implements Function<Object, Object> {
        @Override
        public Object apply(Object message) {
            if (message.equals(feedChokesOn)) {
                throw new IllegalArgumentException("from the feed's mapper");
            }
            return message;
        }
    }

    public static final class SinkMapper implements Function<Object, Object> {
        private boolean valued;

        /** Gives each message the number at its end as its value. */
        public void setValued(boolean value) {
            valued = value;
        }

        @Override
        public Object apply(Object message) {
            if (message.equals(sinkChokesOn)) {
                throw new IllegalArgumentException("from the sink's mapper");
            }
            return valued ? new AeronMessage(message, Long.parseLong(message.toString().split(" ")[1])) : message;
        }
    }

    @Override
    public void close() {
        mongoose.stop();
    }
}
