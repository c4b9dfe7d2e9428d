package aconn;

import java.lang.ref.Reference;
import java.time.Duration;

/**
 * What the binding needs of a sink's configuration. The library reads it, since the binding has no JSON parser.
 *
 * @param isProducer whether it has a {@code producerId}
 * @param closeTimeout the longest drain
 * @param linger how long its driver should outlast the last message, to send lost packets again
 * @param offerTimeoutNanos the longest wait in one offer
 */
record SinkTraits(boolean isProducer, Duration closeTimeout, Duration linger, long offerTimeoutNanos) {
    /** The library has accepted this configuration. */
    static SinkTraits of(String json, boolean isCluster) {
        Block config = Block.of(json);
        Block out = new Block(4 * Long.BYTES);
        Jni.sinkTraits(config.address, isCluster, out.address);
        Reference.reachabilityFence(config);
        return new SinkTraits(
                out.getLong(0) != 0,
                Duration.ofMillis(out.getLong(Long.BYTES)),
                Duration.ofMillis(out.getLong(2 * Long.BYTES)),
                out.getLong(3 * Long.BYTES));
    }
}
