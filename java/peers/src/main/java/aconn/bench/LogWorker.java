package aconn.bench;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;

/** {@code LogWorker ADDRESS} is as {@link Worker}, for the cases that compare a recording with Kafka or Chronicle Queue. */
public final class LogWorker {
    /** A backlog ends at whichever of these comes first. The page cache holds it. */
    private static final long BACKLOG_MESSAGES = 4_000_000;
    private static final long BACKLOG_BYTES = 256 << 20;

    private final String address;
    private final Set<String> compiledKinds = new HashSet<>();
    /** By the size of their messages. */
    private final Map<Integer, Log> backlogs = new HashMap<>();

    private LogWorker(String address) {
        this.address = address;
    }

    public static void main(String[] arguments) {
        if (arguments.length != 1) {
            System.err.println("usage: aconn.bench.LogWorker ADDRESS");
            System.exit(2);
        }
        PrintStream results = System.out;
        System.setOut(System.err);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        LogWorker worker = new LogWorker(arguments[0]);
        try {
            for (String line; (line = input.readLine()) != null; ) {
                results.println(worker.measure(Run.parse(line)));
            }
        } catch (IOException | InterruptedException | ExecutionException | RuntimeException | LinkageError e) {
            e.printStackTrace();
            // A client's threads could keep the JVM alive.
            System.exit(1);
        }
    }

    private Log open(Run run) {
        return switch (run.subject()) {
            case "aconn-single", "aconn-batch" -> new AconnLog(address, run);
            case "kafka" -> new KafkaLog(address, run, false);
            case "kafka-synced" -> new KafkaLog(address, run, true);
            case "chronicle" -> new ChronicleLog(address, run);
            default -> throw new IllegalArgumentException("unknown SUBJECT: " + run.subject());
        };
    }

    private String measure(Run run) throws InterruptedException, ExecutionException {
        if (run.kind().equals("backlog")) {
            return readBacklog(run);
        }
        Log log = open(run);
        // The runner does not count a contender's first run, so that one can be as long as the compiler needs.
        boolean isFirst = compiledKinds.add(run.kind());
        LogMeasurement measurement = new LogMeasurement(log, isFirst ? run.lasting(log.compilingMillis()) : run);
        String result = switch (run.kind()) {
            case "acknowledgement" -> measurement.acknowledgement();
            case "delivery" -> measurement.delivery();
            case "throughput" -> measurement.throughput();
            default -> throw new IllegalArgumentException("unknown KIND: " + run.kind());
        };
        log.delete();
        return result;
    }

    private String readBacklog(Run run) {
        long count = Math.min(BACKLOG_MESSAGES, BACKLOG_BYTES / run.size());
        Log log = backlogs.computeIfAbsent(run.size(), size -> {
            Log filled = open(run);
            new LogMeasurement(filled, run).fill(count);
            return filled;
        });
        return new LogMeasurement(log, run).backlog(count);
    }
}
