package aconn.bench;

import aconn.Settings;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** A stream of {@code aconn sequencer}, through this library's binding, with default settings on an embedded driver. */
final class SequencerLog implements ReplicatedLog {
    private static final Duration PATIENCE = Duration.ofSeconds(30);

    private final String members;
    private final Run run;
    private final long createdAt = TimeUnit.MILLISECONDS.toNanos(System.currentTimeMillis());

    SequencerLog(String members, Run run) {
        this.members = members;
        this.run = run;
    }

    private <T extends Settings<T>> T located(T config) {
        return config.set("sequencer", members).set("streamId", run.streamId()).set("launchEmbeddedDriver", true);
    }

    @Override
    public Pipeline appender() {
        Sink sink = Sink.open(located(new SinkConfig()));
        boolean sendsBatches = run.subject().equals("aconn-batch") && run.isForRate();
        Sender sender = sendsBatches ? new AconnPeer.BatchOut(sink, run) : new AconnPeer.Out(sink, run);
        return new Pipeline() {
            @Override
            public int send(long first, int count) {
                return sender.send(first, count);
            }

            @Override
            public Receipt receipt() {
                long receipt = sink.receipt();
                return nanos -> sink.awaitReceipt(receipt, Duration.ofNanos(nanos));
            }

            @Override
            public void awaitAcknowledged() {
                if (!sink.flush(PATIENCE)) {
                    throw new IllegalStateException("a flush timed out");
                }
            }

            @Override
            public boolean isConnected() {
                return sender.isConnected();
            }

            @Override
            public void close() {
                sender.close();
            }
        };
    }

    /** It passes over what earlier runs have left in the log. */
    @Override
    public Receiver follower() {
        SourceConfig config = located(new SourceConfig()).binaryMode(true).fragmentLimit(Run.FRAGMENT_LIMIT);
        return AconnLog.sleeping(Source.open(config.set("from", createdAt)));
    }
}
