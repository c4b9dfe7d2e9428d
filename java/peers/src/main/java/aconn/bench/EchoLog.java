package aconn.bench;

import io.aeron.Aeron;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.client.EgressAdapter;
import io.aeron.cluster.client.EgressListener;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import org.agrona.CloseHelper;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Aeron's Java client and a service that sends each message back, which is its acknowledgement. The client runs its
 * media driver on its own thread, so a message passes through no other.
 */
final class EchoLog implements ReplicatedLog, ReplicatedLog.Pipeline, EgressListener {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final int WINDOW = 32_768;
    /** As the members have. */
    private static final int RECEIVER_WINDOW = 2 << 20;

    private final MediaDriver driver;
    private final Aeron aeron;
    private final AeronCluster cluster;
    private final EgressAdapter egress;
    private final UnsafeBuffer payload;
    private long sent;

    /** It has each message that has come back. */
    private final Receiver echoes = new Receiver() {
        @Override
        int poll() {
            return 0;
        }

        @Override
        void close() {}
    };

    EchoLog(String ingressEndpoints, Run run) {
        driver = MediaDriver.launchEmbedded(new MediaDriver.Context()
                .threadingMode(ThreadingMode.INVOKER)
                .socketRcvbufLength(RECEIVER_WINDOW)
                .initialWindowLength(RECEIVER_WINDOW)
                .dirDeleteOnShutdown(true));
        aeron = Aeron.connect(new Aeron.Context()
                .aeronDirectoryName(driver.aeronDirectoryName())
                .useConductorAgentInvoker(true)
                .driverAgentInvoker(driver.sharedAgentInvoker())
                .preTouchMappedMemory(true));
        cluster = AeronCluster.connect(new AeronCluster.Context()
                .aeron(aeron)
                .agentInvoker(driver.sharedAgentInvoker())
                .ingressChannel("aeron:udp?term-length=8m")
                .ingressEndpoints(ingressEndpoints)
                .egressChannel("aeron:udp?endpoint=127.0.0.1:0|term-length=8m")
                .isIngressExclusive(true)
                .messageTimeoutNs(PATIENCE_NANOS));
        // The client's own poll takes only ten fragments.
        egress = new EgressAdapter(this, cluster.clusterSessionId(), cluster.egressSubscription(), Run.FRAGMENT_LIMIT);
        payload = new UnsafeBuffer(ByteBuffer.allocateDirect(run.size()));
    }

    @Override
    public void onMessage(long sessionId, long timestamp, DirectBuffer buffer, int offset, int length, Header header) {
        echoes.check(buffer.getLong(offset), 0);
    }

    /** Returns 0 if there was nothing to do. */
    private int work() {
        return driver.sharedAgentInvoker().invoke() + aeron.conductorAgentInvoker().invoke() + egress.poll();
    }

    @Override
    public int send(long first, int count) {
        long before = sent;
        for (; sent < first + count && sent < echoes.received + WINDOW; sent++) {
            payload.putLong(0, sent);
            if (cluster.offer(payload, 0, payload.capacity()) < 0) {
                break;
            }
        }
        while (work() > 0) {
            Thread.onSpinWait();
        }
        return (int) (sent - before);
    }

    @Override
    public Receipt receipt() {
        long count = sent;
        return nanos -> {
            for (long end = System.nanoTime() + nanos; echoes.received < count && System.nanoTime() < end; ) {
                if (work() == 0) {
                    Thread.yield();
                }
            }
            return echoes.received >= count;
        };
    }

    @Override
    public void awaitAcknowledged() {
        if (!receipt().await(PATIENCE_NANOS)) {
            throw new IllegalStateException("timed out waiting for echoes");
        }
    }

    @Override
    public boolean isConnected() {
        return true;
    }

    @Override
    public Pipeline appender() {
        return this;
    }

    @Override
    public Receiver follower() {
        return echoes;
    }

    @Override
    public void close() {
        CloseHelper.closeAll(cluster, aeron, driver);
    }
}
