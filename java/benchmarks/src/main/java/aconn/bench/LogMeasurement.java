package aconn.bench;

import java.util.Arrays;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** One timed run on a {@link Log}. Each fails unless a reader has had every message, in order. */
final class LogMeasurement {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final int WARM_UP_MESSAGES = 200;
    /** Long enough for the buffers between the sender and the reader to fill. */
    private static final long WARM_UP_MILLIS = 200;
    private static final long[] SAMPLES = new long[1 << 20];

    /** Sends the message of that number, and gives the time at which it had done its work. */
    private interface Exchange {
        long run(long number) throws InterruptedException;
    }

    private final Log log;
    private final Run run;
    private long sent;
    private volatile boolean isOver;

    LogMeasurement(Log log, Run run) {
        this.log = log;
        this.run = run;
    }

    /** From a send until the sender knows that the log has the message. */
    String acknowledgement() throws InterruptedException {
        Log.Appender appender = log.appender();
        String result = time(number -> {
            sendAll(appender, number, 1);
            appender.awaitAcknowledged();
            return System.nanoTime();
        });
        appender.close();
        Receiver reader = log.backlog();
        read(reader, sent);
        reader.close();
        return result;
    }

    /** From a send until a reader on another thread has the message. */
    String delivery() throws InterruptedException, ExecutionException {
        Log.Appender appender = log.appender();
        Receiver reader = log.follower();
        BlockingQueue<Long> arrivals = new LinkedBlockingQueue<>();
        FutureTask<Long> reading = Measurement.start(() -> {
            while (!isOver) {
                long before = reader.received;
                reader.poll();
                if (reader.received > before) {
                    arrivals.add(System.nanoTime());
                }
            }
            return reader.received;
        });
        String result = time(number -> {
            sendAll(appender, number, 1);
            Long arrival = arrivals.poll(PATIENCE_NANOS, TimeUnit.NANOSECONDS);
            if (arrival == null) {
                throw new IllegalStateException("message " + number + " did not arrive");
            }
            return arrival;
        });
        isOver = true;
        reading.get();
        read(reader, sent);
        reader.close();
        appender.close();
        return result;
    }

    String throughput() throws InterruptedException, ExecutionException {
        Log.Appender appender = log.appender();
        Receiver reader = log.follower();
        // A thread with nothing to do sleeps, since the server needs one of the cores.
        String result = new Measurement(run, WARM_UP_MILLIS, 0, true).throughput(appender, reader);
        appender.awaitAcknowledged();
        reader.close();
        appender.close();
        return result;
    }

    void fill(long count) {
        Log.Appender appender = log.appender();
        sendAll(appender, 0, count);
        appender.awaitAcknowledged();
        appender.close();
    }

    /** Timed from the first poll that gives anything. */
    String backlog(long count) {
        Receiver reader = log.backlog();
        read(reader, 1);
        long before = reader.received;
        long began = System.nanoTime();
        read(reader, count);
        double rate = (count - before) * 1e9 / (System.nanoTime() - began);
        reader.close();
        return String.format(Locale.ROOT, "{\"rate\": %.0f}", rate);
    }

    /** Pauses as the native worker's quiet cases do. */
    private String time(Exchange exchange) throws InterruptedException {
        while (sent < WARM_UP_MESSAGES) {
            exchange.run(sent++);
        }
        Random random = new Random(1);
        long pace = run.paceNanos();
        long began = System.nanoTime();
        long end = began + TimeUnit.MILLISECONDS.toNanos(run.millis());
        int count = 0;
        while (began < end && count < SAMPLES.length) {
            if (pace > 0) {
                long pause = pace / 2 + random.nextLong(pace) - (System.nanoTime() - began);
                LockSupport.parkNanos(Math.max(pause, pace / 4));
            }
            began = System.nanoTime();
            SAMPLES[count++] = exchange.run(sent++) - began;
        }
        Arrays.sort(SAMPLES, 0, count);
        return String.format(Locale.ROOT, "{\"p50\": %d, \"p99\": %d}", SAMPLES[count / 2], SAMPLES[count * 99 / 100]);
    }

    static void sendAll(Sender sender, long first, long count) {
        long since = System.nanoTime();
        for (long done = 0; done < count; ) {
            int taken = sender.send(first + done, (int) Math.min(count - done, Run.BATCH));
            done += taken;
            if (taken > 0) {
                since = System.nanoTime();
            } else {
                failIfStalled(since, "nothing more can be sent");
                Thread.yield();
            }
        }
    }

    static void read(Receiver reader, long count) {
        for (long since = System.nanoTime(); reader.received < count; ) {
            if (reader.poll() > 0) {
                since = System.nanoTime();
            } else {
                failIfStalled(since, "messages are missing");
            }
        }
        if (reader.outOfSequence > 0) {
            throw new IllegalStateException(reader.outOfSequence + " messages were out of sequence");
        }
    }

    private static void failIfStalled(long since, String complaint) {
        if (System.nanoTime() - since > PATIENCE_NANOS) {
            throw new IllegalStateException(complaint);
        }
    }
}
