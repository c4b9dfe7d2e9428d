package aconn.bench;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** {@code ReplicatedWorker ADDRESSES} is as {@link LogWorker}, for the cases of three servers. */
public final class ReplicatedWorker {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(30);
    /** A new session's first messages are not timed. */
    private static final long WARM_UP_NANOS = TimeUnit.MILLISECONDS.toNanos(150);
    /** How long a sender that is held back sleeps, since the servers need the cores. */
    private static final long NAP_NANOS = 100_000;

    private record Pending(ReplicatedLog.Receipt receipt, long sentAt) {}

    private final String addresses;
    private ReplicatedLog log;
    private ReplicatedLog.Pipeline appender;
    private long sent;

    private ReplicatedWorker(String addresses) {
        this.addresses = addresses;
    }

    public static void main(String[] arguments) {
        // The peer at its fastest.
        System.setProperty("agrona.disable.bounds.checks", "true");
        LogWorker.serve(arguments, addresses -> new ReplicatedWorker(addresses)::answer);
    }

    private String answer(Run run) {
        // This kind goes on with the session of "join".
        if (!run.kind().equals("election")) {
            open(run);
        }
        long nanos = TimeUnit.MILLISECONDS.toNanos(run.millis());
        String result = switch (run.kind()) {
            case "throughput" -> throughput(nanos);
            case "acknowledgement" -> roundTrips(nanos, run.paceNanos());
            case "singly" -> singly(nanos);
            case "join", "election" -> "{\"acknowledged\": " + sendAndAwait() + "}";
            default -> throw new IllegalArgumentException("unknown KIND: " + run.kind());
        };
        if (!run.kind().equals("join")) {
            checkAndClose();
        }
        return result;
    }

    private void open(Run run) {
        log = switch (run.subject()) {
            case "aconn-single", "aconn-batch" -> new SequencerLog(addresses, run);
            case "echo" -> new EchoLog(addresses, run);
            case "kafka" -> new KafkaLog(addresses, run, false, 3);
            case "kafka-synced" -> new KafkaLog(addresses, run, true, 3);
            default -> throw new IllegalArgumentException("unknown SUBJECT: " + run.subject());
        };
        appender = log.appender();
        sent = 0;
        sendAndAwait();
    }

    /** Fails unless a reader finds every message, in order. */
    private void checkAndClose() {
        appender.close();
        Receiver reader = log.backlog();
        LogMeasurement.read(reader, sent);
        reader.close();
        log.delete();
    }

    private long sendAndAwait() {
        long began = System.nanoTime();
        LogMeasurement.sendAll(appender, sent++, 1);
        appender.awaitAcknowledged();
        return System.nanoTime() - began;
    }

    /** One message at a time makes the most requests, so it has the JVMs compile their work soonest. */
    private String singly(long nanos) {
        for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
            sendAndAwait();
        }
        return "{}";
    }

    /** From a time when nothing is under way until the last message has been acknowledged. */
    private String throughput(long nanos) {
        sendFor(WARM_UP_NANOS);
        long before = sent;
        long began = System.nanoTime();
        sendFor(nanos);
        return String.format(Locale.ROOT, "{\"rate\": %.0f}", (sent - before) * 1e9 / (System.nanoTime() - began));
    }

    private void sendFor(long nanos) {
        long end = System.nanoTime() + nanos;
        for (int taken = 0; System.nanoTime() < end; sent += taken) {
            taken = appender.send(sent, Run.BATCH);
            if (taken == 0) {
                LockSupport.parkNanos(NAP_NANOS);
            }
        }
        appender.awaitAcknowledged();
    }

    /** Sends on a schedule, whether or not the last message has been acknowledged. */
    private String roundTrips(long nanos, long pace) {
        long[] samples = new long[(int) (nanos / pace)];
        Queue<Pending> pending = new ArrayDeque<>();
        long total = samples.length + WARM_UP_NANOS / pace;
        long due = System.nanoTime();
        for (long begun = 0, done = 0; done < total; ) {
            long now = System.nanoTime();
            if (begun < total && now >= due) {
                LogMeasurement.sendAll(appender, sent++, 1);
                pending.add(new Pending(appender.receipt(), now));
                begun++;
                due += pace;
            } else if (pending.isEmpty()) {
                LockSupport.parkNanos(due - now);
            } else if (pending.element().receipt().await(begun < total ? due - now : pace)) {
                // The later samples take the places of the warm-up's.
                samples[(int) (done++ % samples.length)] = System.nanoTime() - pending.remove().sentAt();
            } else if (now > pending.element().sentAt() + PATIENCE_NANOS) {
                throw new IllegalStateException("a message was not acknowledged");
            }
        }
        Arrays.sort(samples);
        return "{\"p50\": " + samples[samples.length / 2] + ", \"p99\": " + samples[samples.length * 99 / 100] + "}";
    }
}
