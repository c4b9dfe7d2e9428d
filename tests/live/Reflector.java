import io.aeron.Aeron;
import io.aeron.FragmentAssembler;
import io.aeron.Publication;
import io.aeron.Subscription;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;

/** Aeron's own Java client: sends each message of stream 1 back on stream 2, with its reserved value. */
public final class Reflector {
    private Reflector() {}

    /** The arguments are the driver's directory and the channel. It runs for two minutes, or until it is killed. */
    public static void main(String[] arguments) {
        long end = System.nanoTime() + 120_000_000_000L;
        IdleStrategy idle = new BackoffIdleStrategy();
        try (Aeron aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(arguments[0]));
                Publication out = aeron.addPublication(arguments[1], 2);
                Subscription in = aeron.addSubscription(arguments[1], 1)) {
            FragmentAssembler reflect = new FragmentAssembler((buffer, offset, length, header) -> {
                long value = header.reservedValue();
                while (out.offer(buffer, offset, length, (term, at, frameLength) -> value) < 0
                        && System.nanoTime() < end) {
                    idle.idle();
                }
            });
            while (System.nanoTime() < end) {
                idle.idle(in.poll(reflect, 100));
            }
        }
    }
}
