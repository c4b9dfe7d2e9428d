package io.aeron.archive;

import io.aeron.driver.DutyCycleTracker;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.agrona.concurrent.BackoffIdleStrategy;
import org.agrona.concurrent.IdleStrategy;

/**
 * An idle strategy that sleeps on a socket. When its agent runs out of work it asks to be woken, lets the agent do one
 * more duty cycle, and sleeps if that finds nothing either. Where work can come with no wake-up, it backs off as
 * Aeron's default strategy does.
 */
abstract class AconnSleep implements IdleStrategy {
    /** It bounds the cost of a lost wake-up, and how late a timeout can be. Those are of seconds. */
    static final int LONGEST_MILLIS = Integer.getInteger("aconn.longest.sleep.millis", 50);
    /** In the place of a sleep's length: some work would come with no wake-up. */
    static final int BACK_OFF = 0;

    /** The same, and that work is holding a writer up and will come soon, so the parks stay short. */
    static final int KEEP_LOOKING = -1;

    private static final int UNPLANNED = -2;
    /** Aeron's strategy spins and yields for 17 steps. It then parks for 1 µs, and for twice as long each time. */
    private static final int STEPS_BEFORE_PARKING = 17;

    private static final int STEPS_BEFORE_MILLISECOND = STEPS_BEFORE_PARKING + 10;
    /** A stream is left to gather for a few short parks, since a wake-up for each message would slow its writer. */
    private static final int STEPS_FOR_STREAM = STEPS_BEFORE_PARKING + 4;
    /** With so many bytes and no pause, messages are a stream. */
    private static final int STREAM_BYTES = 8 * 1024;

    private static final long PAUSE_NANOS = TimeUnit.MICROSECONDS.toNanos(100);

    final AconnSocket socket;
    final AconnKernel.Poller poller = new AconnKernel.Poller();

    private final IdleStrategy backoff = new BackoffIdleStrategy();
    /** A thread that slept from the start would leave its duty cycle to the interpreter for many seconds. */
    private int cyclesUntilCompiled = 500;

    private int steps;
    private int plannedMillis = UNPLANNED;
    private long bytesSincePause;

    AconnSleep(AconnSocket socket) {
        this.socket = socket;
        poller.add(socket.number);
    }

    /** Follows a duty cycle that did work. Gives the bytes that it moved, or -1 if a thread was waiting for them. */
    abstract long afterWork(int workCount);

    /** Asks to be woken. Gives how many milliseconds the thread may sleep for, or one of the constants above. */
    abstract int plan();

    /** False if the time ran out. */
    abstract boolean sleep(int millis);

    /** A sleep is no part of a duty cycle. Any time beyond its end is, since the thread was then held up. */
    abstract List<DutyCycleTracker> trackers();

    @Override
    public final void idle(int workCount) {
        if (workCount > 0) {
            long bytes = afterWork(workCount);
            bytesSincePause = bytes < 0 ? 0 : bytesSincePause + bytes;
            reset();
        } else {
            idle();
        }
    }

    @Override
    public final void idle() {
        if (bytesSincePause >= STREAM_BYTES && steps < STEPS_FOR_STREAM) {
            backOff();
        } else if (plannedMillis == UNPLANNED) {
            plannedMillis = plan();
        } else if (plannedMillis == KEEP_LOOKING) {
            if (steps < STEPS_BEFORE_PARKING) {
                backOff();
            } else {
                LockSupport.parkNanos(1);
            }
            plannedMillis = plan();
        } else if (plannedMillis == BACK_OFF && steps < STEPS_BEFORE_MILLISECOND) {
            backOff();
        } else if (cyclesUntilCompiled > 0) {
            cyclesUntilCompiled--;
            sleepOutsideCycle(0);
            plannedMillis = UNPLANNED;
        } else {
            // After a wake-up the work comes first. Otherwise the next duty cycle can be the one that follows a plan.
            plannedMillis = sleepOutsideCycle(Math.max(plannedMillis, 1)) ? UNPLANNED : plan();
        }
    }

    private void backOff() {
        bytesSincePause = ++steps < STEPS_FOR_STREAM ? bytesSincePause : 0;
        backoff.idle();
    }

    private boolean sleepOutsideCycle(int millis) {
        long start = System.nanoTime();
        boolean wasWoken = sleep(millis);
        long slept = Math.min(System.nanoTime() - start, TimeUnit.MILLISECONDS.toNanos(millis));
        bytesSincePause = slept < PAUSE_NANOS ? bytesSincePause : 0;
        List<DutyCycleTracker> trackers = trackers();
        for (int index = 0; index < trackers.size(); index++) {
            trackers.get(index).update(start + slept);
        }
        return wasWoken;
    }

    @Override
    public final void reset() {
        backoff.reset();
        steps = 0;
        plannedMillis = UNPLANNED;
    }
}
