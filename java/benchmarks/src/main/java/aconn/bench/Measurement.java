package aconn.bench;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** One timed run, on threads of its own. */
final class Measurement {
    private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final int[] SAMPLES = new int[1 << 23];

    /** The slot of {@link #progress} in use; the rest is padding. */
    private static final int RECEIVED = 16;

    private final long warmUpMillis;
    private final long millis;
    private final long paceNanos;
    private final boolean idlesBySleeping;
    private final int spins;
    private final AtomicLongArray progress = new AtomicLongArray(2 * RECEIVED);
    private volatile boolean isTiming;
    private volatile boolean isOver;
    private volatile long totalSent = Long.MAX_VALUE;

    /** A thread with nothing to do spins this many times before it gives way. */
    Measurement(Run run, long warmUpMillis, int spins, boolean idlesBySleeping) {
        this.warmUpMillis = warmUpMillis;
        millis = run.millis();
        paceNanos = run.paceNanos();
        this.idlesBySleeping = idlesBySleeping;
        this.spins = spins;
    }

    String throughput(Sender sender, Receiver receiver) throws InterruptedException, ExecutionException {
        FutureTask<Long> receiving = start(() -> receiveAll(receiver));
        FutureTask<Long> sending = start(() -> sendUntilOver(sender));
        Thread.sleep(warmUpMillis);
        long[] threads = Arrays.stream(THREADS.getThreadInfo(THREADS.getAllThreadIds()))
                .filter(thread -> thread != null && thread.getThreadName().contains("bench-"))
                .mapToLong(thread -> thread.getThreadId())
                .toArray();
        long garbage = -allocated(threads);
        long nanos = -System.nanoTime();
        long messages = -progress.get(RECEIVED);
        Thread.sleep(millis);
        messages += progress.get(RECEIVED);
        nanos += System.nanoTime();
        garbage += allocated(threads);
        isOver = true;
        long lost = Math.max(sending.get() - receiving.get(), receiver.outOfSequence);
        return String.format(Locale.ROOT, "{\"rate\": %.0f, \"garbage\": %.3f, \"lost\": %d}",
                messages * 1e9 / nanos, (double) garbage / Math.max(messages, 1), lost);
    }

    private long sendUntilOver(Sender sender) {
        long sent = 0;
        for (int idle = 0; !isOver; ) {
            int count = sender.send(sent, Run.BATCH);
            sent += count;
            idle = count > 0 ? 0 : pause(idle);
        }
        totalSent = sent;
        return sent;
    }

    private long receiveAll(Receiver receiver) {
        long overAt = 0;
        for (int idle = 0; ; ) {
            if (receiver.poll() > 0) {
                progress.lazySet(RECEIVED, receiver.received);
                idle = 0;
                continue;
            }
            if (isOver) {
                overAt = idle == 0 || overAt == 0 ? System.nanoTime() : overAt;
                if (receiver.expected >= totalSent || System.nanoTime() - overAt > PATIENCE_NANOS) {
                    return receiver.received;
                }
            }
            idle = pause(idle);
        }
    }

    /** Sends each message back, until the run is over. */
    FutureTask<Long> startEcho(Receiver receiver, Sender sender) {
        return start(() -> {
            long echoed = 0;
            for (int idle = 0; totalSent != echoed || receiver.poll() > 0; ) {
                int work = echoed < receiver.received ? 0 : receiver.poll();
                if (echoed < receiver.received) {
                    echoed += sender.send(echoed, 1);
                }
                idle = work > 0 ? 0 : pause(idle);
            }
            return echoed;
        });
    }

    String roundTrips(Sender sender, Receiver receiver) throws InterruptedException, ExecutionException {
        FutureTask<Long> pinging = start(() -> pingUntilOver(sender, receiver));
        Thread.sleep(warmUpMillis);
        isTiming = true;
        Thread.sleep(millis);
        isOver = true;
        int count = pinging.get().intValue();
        if (count == 0 || receiver.outOfSequence > 0) {
            throw new IllegalStateException(count + " round trips, " + receiver.outOfSequence + " out of sequence");
        }
        Arrays.sort(SAMPLES, 0, count);
        return String.format(Locale.ROOT, "{\"p50\": %d, \"p99\": %d, \"p999\": %d}",
                SAMPLES[count / 2], SAMPLES[(int) (count * 0.99)], SAMPLES[(int) (count * 0.999)]);
    }

    private long pingUntilOver(Sender sender, Receiver receiver) {
        int count = 0;
        long sent = 0;
        for (long due = System.nanoTime(); !isOver; ) {
            long now = System.nanoTime();
            // The warm-up keeps the pace, but does not make up for time lost to the compiler.
            due = paceNanos == 0 || !isTiming && now - due > paceNanos ? now : due + paceNanos;
            while (System.nanoTime() < due) {
                receiver.poll();
            }
            long nanos = roundTrip(sender, receiver, sent++, due);
            if (isTiming && count < SAMPLES.length) {
                SAMPLES[count++] = (int) Math.min(nanos, Integer.MAX_VALUE);
            }
        }
        receiver.poll();
        totalSent = sent;
        return count;
    }

    private long roundTrip(Sender sender, Receiver receiver, long sequence, long start) {
        int idle = 0;
        while (sender.send(sequence, 1) == 0) {
            idle = pauseSince(start, idle);
        }
        while (receiver.poll() == 0 || receiver.received <= sequence) {
            idle = pauseSince(start, idle);
        }
        return System.nanoTime() - start;
    }

    private int pauseSince(long start, int idle) {
        if (idle > spins && System.nanoTime() - start > PATIENCE_NANOS) {
            throw new IllegalStateException("a message did not come back");
        }
        return pause(idle);
    }

    private int pause(int idle) {
        if (idle < spins) {
            Thread.onSpinWait();
        } else if (idlesBySleeping) {
            LockSupport.parkNanos(1);
        } else {
            Thread.yield();
        }
        return Math.min(idle, spins) + 1;
    }

    private static long allocated(long[] threads) {
        return Arrays.stream(THREADS.getThreadAllocatedBytes(threads)).sum();
    }

    static FutureTask<Long> start(Callable<Long> work) {
        FutureTask<Long> task = new FutureTask<>(work);
        Thread thread = new Thread(task, "bench-peer");
        thread.setDaemon(true);
        thread.start();
        return task;
    }
}
