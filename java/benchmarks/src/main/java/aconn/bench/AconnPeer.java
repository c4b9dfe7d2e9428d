package aconn.bench;

import aconn.Batch;
import aconn.Event;
import aconn.EventHandler;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** This library's binding. */
final class AconnPeer {
    /** A larger batch would not stay in the cache. */
    private static final int MAX_BATCH_BYTES = 64 * 1024;

    private AconnPeer() {}

    static Sink openSink(String directory, Run run, int streamId) {
        return Sink.open(new SinkConfig()
                .aeronDirectoryName(directory)
                .channel(run.channel())
                .streamId(streamId)
                .initialBufferCapacity(run.size()));
    }

    static Source openSource(String directory, Run run, int streamId) {
        return Source.open(new SourceConfig()
                .aeronDirectoryName(directory)
                .channel(run.channel())
                .streamId(streamId)
                .binaryMode(true)
                .gatherNanos(run.subject().equals("aconn-gathering") ? 3000 : 0)
                .fragmentLimit(Run.FRAGMENT_LIMIT));
    }

    static class Out implements Sender {
        final Sink sink;
        final byte[] message;

        Out(Sink sink, Run run) {
            this.sink = sink;
            message = new byte[run.size()];
        }

        @Override
        public int send(long first, int count) {
            for (int sent = 0; sent < count; sent++) {
                Words.put(message, 0, first + sent);
                if (sink.tryOffer(message) < 0) {
                    return sent;
                }
            }
            return count;
        }

        @Override
        public boolean isConnected() {
            return sink.awaitConnected(Duration.ZERO);
        }

        @Override
        public void close() {
            sink.close();
        }
    }

    static final class BatchOut extends Out {
        private final Batch batch;
        private final int most;

        BatchOut(Sink sink, Run run) {
            super(sink, run);
            most = Math.max(1, Math.min(Run.BATCH, MAX_BATCH_BYTES / run.size()));
            batch = new Batch(most, most * run.size());
        }

        @Override
        public int send(long first, int count) {
            if (batch.isEmpty()) {
                for (int index = 0, end = Math.min(count, most); index < end; index++) {
                    Words.put(message, 0, first + index);
                    batch.add(message);
                }
            }
            return Math.max(sink.tryOffer(batch), 0);
        }
    }

    /** Offers that wait for room. */
    static final class OfferOut extends Out {
        OfferOut(Sink sink, Run run) {
            super(sink, run);
        }

        @Override
        public int send(long first, int count) {
            for (int sent = 0; sent < count; sent++) {
                Words.put(message, 0, first + sent);
                sink.offer(message);
            }
            return count;
        }
    }

    /** Keeps a thousand sends in flight: each new one first takes the outcome of the oldest. */
    static final class SendOut extends Out {
        private static final int IN_FLIGHT = 1000;

        private CompletableFuture<?>[] older = new CompletableFuture<?>[IN_FLIGHT];
        private CompletableFuture<?>[] newer = new CompletableFuture<?>[IN_FLIGHT];
        private int next;

        SendOut(Sink sink, Run run) {
            super(sink, run);
        }

        @Override
        public int send(long first, int count) {
            for (int sent = 0; sent < count; sent++) {
                if (older[next] != null) {
                    older[next].join();
                }
                Words.put(message, 0, first + sent);
                newer[next] = sink.send(message);
                if (++next == IN_FLIGHT) {
                    // One lasting array would measure the collector's barrier for old objects.
                    older = newer;
                    newer = new CompletableFuture<?>[IN_FLIGHT];
                    next = 0;
                }
            }
            return count;
        }
    }

    static class In extends Receiver implements EventHandler {
        private final Source source;

        In(Source source) {
            this.source = source;
        }

        @Override
        public void onEvent(Event event) {
            if (event.isMessage()) {
                long words = 0;
                for (int at = STRIDE, last = event.length() - Long.BYTES; at <= last; at += STRIDE) {
                    words += event.getLong(at);
                }
                check(event.getLong(0), words);
            }
        }

        @Override
        int poll() {
            return source.poll(this);
        }

        @Override
        void close() {
            source.close();
        }
    }
}
