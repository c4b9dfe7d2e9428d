package aconn.bench;

import aconn.ArchiveConfig;
import aconn.DriverConfig;
import aconn.EventKind;
import aconn.Settings;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;

/** A recording of {@code aconn archive}, through this library's binding. */
final class AconnLog implements Log {
    private static final Duration PATIENCE = Duration.ofSeconds(30);
    /** A reader returns this often, to see whether its run is over. */
    private static final Duration LONGEST_SLEEP = Duration.ofMillis(50);
    private static final String ANY_PORT = "aeron:udp?endpoint=127.0.0.1:0";
    /** Over UDP the rate is one window for each time that the Archive is asked what it has. */
    private static final String WIDE_WINDOW = "|rcv-wnd=4m|so-rcvbuf=4m|so-sndbuf=4m";

    private final String[] address;
    private final Run run;

    /** The address is the Archive's driver's directory, or else one for an embedded driver, a comma and its port. */
    AconnLog(String address, Run run) {
        this.address = address.split(",");
        this.run = run;
    }

    private boolean isRemote() {
        return address.length > 1;
    }

    private <T extends Settings<T>> T located(T config) {
        config.set("aeronDirectoryName", address[0]).set("channel", run.channel()).set("streamId", run.streamId());
        if (isRemote()) {
            int port = 10_000 + run.streamId() % 20_000;
            String channel = "aeron:udp?control=127.0.0.1:" + port + "|control-mode=dynamic|fc=min";
            config.set("channel", run.isForRate() ? channel + "|term-length=16m" + WIDE_WINDOW : channel);
            config.set("launchEmbeddedDriver", true);
            config.set("driver", new DriverConfig().profile(DriverConfig.Profile.THROUGHPUT).lingerMillis(50));
            config.set("archive", new ArchiveConfig()
                    .controlRequestChannel("aeron:udp?endpoint=127.0.0.1:" + address[1])
                    .controlResponseChannel(ANY_PORT));
        }
        return config;
    }

    @Override
    public Appender appender() {
        Sink sink = Sink.open(located(new SinkConfig()).record(true));
        boolean sendsBatches = run.subject().equals("aconn-batch");
        Sender sender = sendsBatches ? new AconnPeer.BatchOut(sink, run) : new AconnPeer.Out(sink, run);
        return new Appender() {
            @Override
            public int send(long first, int count) {
                return sender.send(first, count);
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

    /** Returns once it is live, so that no run begins on a replay. */
    @Override
    public Receiver follower() {
        SourceConfig config = new SourceConfig().mode(SourceConfig.Mode.CATCH_UP);
        Source source = open(config.deliver(SourceConfig.Deliver.RECORDED));
        AtomicBoolean isLive = new AtomicBoolean();
        while (!isLive.get()) {
            if (!source.await(PATIENCE)) {
                throw new IllegalStateException("the source did not go live");
            }
            source.poll(event -> isLive.set(event.kind() == EventKind.CAUGHT_UP), 1);
        }
        return sleeping(source);
    }

    @Override
    public Receiver backlog() {
        return sleeping(open(new SourceConfig().mode(SourceConfig.Mode.ARCHIVE)));
    }

    private Source open(SourceConfig config) {
        located(config).binaryMode(true).fragmentLimit(Run.FRAGMENT_LIMIT);
        return Source.open(isRemote() ? config.replayChannel(ANY_PORT + WIDE_WINDOW) : config);
    }

    static Receiver sleeping(Source source) {
        return new AconnPeer.In(source) {
            @Override
            int poll() {
                int count = super.poll();
                return count == 0 && source.await(LONGEST_SLEEP) ? super.poll() : count;
            }
        };
    }
}
