import java.util.concurrent.locks.LockSupport;
import org.agrona.concurrent.IdleStrategy;

/** Makes an Archive slow but never silent: it rests after each duty cycle, however much it has to do. */
public final class Dawdle implements IdleStrategy {
    private static final long REST_NANOS = 100_000_000;

    @Override
    public void idle(int workCount) {
        idle();
    }

    @Override
    public void idle() {
        LockSupport.parkNanos(REST_NANOS);
    }

    @Override
    public void reset() {}
}
