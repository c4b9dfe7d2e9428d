package aconn.bench;

import io.aeron.Aeron;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.client.EgressAdapter;
import io.aeron.cluster.client.EgressListener;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** Aeron's own Cluster client. The run's channel is the cluster's ingressEndpoints. cluster.c is its twin. */
final class ClusterPeer implements EgressListener {
    private static final int WINDOW = 2048;
    private static final long WARM_UP_NANOS = TimeUnit.MILLISECONDS.toNanos(150);
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final long[] SAMPLES = new long[1 << 20];

    private final AeronCluster cluster;
    private final EgressAdapter egress;
    private final UnsafeBuffer payload;
    private long answered;
    private long sum;
    private boolean hasNewLeader;

    ClusterPeer(Aeron aeron, Run run) {
        cluster = AeronCluster.connect(new AeronCluster.Context()
                .aeron(aeron)
                .ingressChannel("aeron:udp")
                .ingressEndpoints(run.channel())
                .egressChannel("aeron:udp?endpoint=127.0.0.1:0")
                .isIngressExclusive(true)
                .messageTimeoutNs(PATIENCE_NANOS));
        // The client's own poll takes only ten fragments.
        egress = new EgressAdapter(this, cluster.clusterSessionId(), cluster.egressSubscription(), Run.FRAGMENT_LIMIT);
        payload = new UnsafeBuffer(ByteBuffer.allocateDirect(run.size()));
    }

    @Override
    public void onMessage(long sessionId, long timestamp, DirectBuffer buffer, int offset, int length, Header header) {
        if (buffer.getLong(offset) != answered++) {
            throw new IllegalStateException("messages were lost or out of order, after a sum of " + sum);
        }
        for (int index = 64; index + Long.BYTES <= length; index += 64) {
            sum += buffer.getLong(offset + index);
        }
    }

    @Override
    public void onNewLeader(long sessionId, long term, int leaderId, String endpoints) {
        hasNewLeader = true;
    }

    /** Keeps up to {@code window} messages unanswered until {@code end}, and then waits for their replies. */
    private void exchange(int window, long end) {
        for (long sent = answered, start = sent; ; ) {
            long now = System.nanoTime();
            boolean isSending = now < end || sent == start;
            if (!isSending && answered == sent) {
                return;
            } else if (now > end + PATIENCE_NANOS) {
                throw new IllegalStateException("timed out waiting for replies");
            }
            long before = sent;
            for (; isSending && sent < answered + window; sent++) {
                payload.putLong(0, sent);
                if (cluster.offer(payload, 0, payload.capacity()) < 0) {
                    break;
                }
            }
            if (egress.poll() == 0 && sent == before) {
                Thread.yield();
            }
        }
    }

    String echoes(long millis) {
        try (cluster) {
            exchange(WINDOW, System.nanoTime() + WARM_UP_NANOS);
            long began = System.nanoTime();
            long before = answered;
            exchange(WINDOW, began + millis * 1_000_000);
            return "{\"rate\": " + (answered - before) * 1e9 / (System.nanoTime() - began) + "}";
        }
    }

    String echo(long millis) {
        try (cluster) {
            exchange(1, System.nanoTime() + WARM_UP_NANOS);
            int count = 0;
            for (long now = System.nanoTime(), end = now + millis * 1_000_000; now < end && count < SAMPLES.length; ) {
                long began = now;
                exchange(1, began);
                now = System.nanoTime();
                SAMPLES[count++] = now - began;
            }
            Arrays.sort(SAMPLES, 0, count);
            return "{\"p50\": " + SAMPLES[count / 2] + ", \"p99\": " + SAMPLES[count * 99 / 100] + "}";
        }
    }

    String join() {
        exchange(1, System.nanoTime());
        return "{\"leader\": " + cluster.leaderMemberId() + "}";
    }

    /** The runner has just killed the leader. */
    String election() {
        try (cluster) {
            long began = System.nanoTime();
            for (egress.poll(); !hasNewLeader; egress.poll()) {
                if (System.nanoTime() > began + PATIENCE_NANOS) {
                    throw new IllegalStateException("timed out waiting for a new leader");
                }
                LockSupport.parkNanos(200_000);
            }
            return "{\"heard\": " + (System.nanoTime() - began) + "}";
        }
    }
}
