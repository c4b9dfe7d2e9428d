package aconn.bench;

import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.lifecycle.Lifecycle;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.AbstractMessageSink;
import com.telamin.fluxtion.runtime.output.MessageSink;
import com.telamin.mongoose.MongooseServer;
import com.telamin.mongoose.service.extension.AbstractAgentHostedEventSourceService;
import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.FragmentAssembler;
import io.aeron.Subscription;
import java.io.StringReader;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.agrona.concurrent.UnsafeBuffer;

/** A Mongoose server whose one processor passes a stream's messages on to the next stream. */
public final class MongooseRelay {
    private static final Logger MONGOOSE_LOG = Logger.getLogger("com.telamin");

    // YAML builds the minimal feed and sink, so this is how they find their streams.
    private static Subscription subscription;
    private static ExclusivePublication publication;

    private MongooseRelay() {}

    /** Starts the server, and returns what stops it. */
    static Runnable start(Aeron aeron, Run run) {
        Logger.getLogger("").setLevel(Level.WARNING);
        // It would log each message that it drops, and time the logger.
        MONGOOSE_LOG.setLevel(Level.SEVERE);
        if (run.subject().equals("mongoose-aeron")) {
            subscription = aeron.addSubscription(run.channel(), run.streamId());
            publication = aeron.addExclusivePublication(run.channel(), run.streamId() + 1);
            return boot(MinimalFeed.class.getName() + " {}", MinimalSink.class.getName() + " {}");
        }
        String where = "aeronDirectoryName: '%s', channel: '%s', streamId: "
                .formatted(aeron.context().aeronDirectoryName().replace("'", "''"), run.channel().replace("'", "''"));
        return boot(
                "aconn.mongoose.AeronArchiveEventSource { %s%d, binaryMode: true, fragmentLimit: %d }"
                        .formatted(where, run.streamId(), Run.FRAGMENT_LIMIT),
                "aconn.mongoose.AeronMessageSink { %s%d, initialBufferCapacity: %d }"
                        .formatted(where, run.streamId() + 1, run.size()));
    }

    private static Runnable boot(String feed, String sink) {
        String yaml = """
                eventFeeds:
                  - { name: in, agentName: bench-feed, broadcast: true, instance: !!%s }
                eventSinks:
                  - { name: out, instance: !!%s }
                eventHandlers:
                  - agentName: bench-processor
                    eventHandlers:
                      forward: { customHandler: !!%s {} }
                """.formatted(feed, sink, Forward.class.getName());
        return MongooseServer.bootServer(new StringReader(yaml), record -> {})::stop;
    }

    /** The processor. */
    public static final class Forward extends ObjectEventHandlerNode {
        private MessageSink<Object> sink;

        @ServiceRegistered
        public void sinkRegistered(MessageSink<Object> registered, String name) {
            sink = registered;
        }

        @Override
        protected boolean handleEvent(Object event) {
            if (event instanceof byte[]) {
                sink.accept(event);
            }
            return true;
        }
    }

    /** The least that a feed on Aeron's Java client can do. */
    public static final class MinimalFeed extends AbstractAgentHostedEventSourceService<byte[]> {
        private final Subscription input = subscription;
        private final FragmentAssembler assembler = new FragmentAssembler((buffer, offset, length, header) -> {
            byte[] copy = new byte[length];
            buffer.getBytes(offset, copy);
            output.publish(copy);
        });

        public MinimalFeed() {
            super("minimal");
        }

        @Override
        public int doWork() {
            return input.poll(assembler, Run.FRAGMENT_LIMIT);
        }

        @Override
        public void onClose() {
            input.close();
        }
    }

    /** The least that a sink on Aeron's Java client can do. */
    public static final class MinimalSink extends AbstractMessageSink<Object> implements Lifecycle {
        private final ExclusivePublication output = publication;
        private final UnsafeBuffer message = new UnsafeBuffer();

        @Override
        protected void sendToSink(Object value) {
            message.wrap((byte[]) value);
            while (output.offer(message) < 0 && !Thread.currentThread().isInterrupted()) {
                Thread.yield();
            }
        }

        @Override
        public void stop() {
            output.close();
        }
    }
}
