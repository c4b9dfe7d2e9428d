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
import java.util.function.Function;

/** {@code LogWorker ADDRESS} is as {@link Worker}, for the cases of Kafka and Chronicle Queue. */
public final class LogWorker {
    /** For how long a client and its server work before their JVMs have compiled that work. */
    private static final long COMPILING_MILLIS = 2000;
    /** On two cores, Kafka's latency is still falling after 20 s. */
    private static final long KAFKAS_COMPILING_MILLIS = 45_000;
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

    interface Answerer {
        String answer(Run run) throws InterruptedException, ExecutionException;
    }

    public static void main(String[] arguments) {
        serve(arguments, address -> new LogWorker(address)::answer);
    }

    /** Answers each line of the standard input. */
    static void serve(String[] arguments, Function<String, Answerer> start) {
        if (arguments.length != 1) {
            System.err.println("expected one argument: the servers' address");
            System.exit(2);
        }
        PrintStream results = System.out;
        System.setOut(System.err);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Answerer worker = start.apply(arguments[0]);
        try {
            for (String line; (line = input.readLine()) != null; ) {
                results.println(worker.answer(Run.parse(line)));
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
            case "kafka" -> new KafkaLog(address, run, false, 1);
            case "kafka-synced" -> new KafkaLog(address, run, true, 1);
            case "chronicle" -> new ChronicleLog(address, run);
            default -> throw new IllegalArgumentException("unknown SUBJECT: " + run.subject());
        };
    }

    private String answer(Run run) throws InterruptedException, ExecutionException {
        // Single messages make the most requests, so they come first whatever is to be measured.
        if (compiledKinds.add("delivery")) {
            boolean isKafka = run.subject().startsWith("kafka");
            // Kafka's syncs would leave time for fewer of them.
            measure(isKafka
                    ? run.asWarmUp("kafka", KAFKAS_COMPILING_MILLIS)
                    : run.asWarmUp(run.subject(), COMPILING_MILLIS));
        }
        if (run.kind().equals("backlog")) {
            return readBacklog(run);
        }
        // The runner does not count a contender's first run, so that one can be as long as the compiler needs.
        return measure(compiledKinds.add(run.kind()) ? run.lasting(COMPILING_MILLIS) : run);
    }

    private String measure(Run run) throws InterruptedException, ExecutionException {
        Log log = open(run);
        LogMeasurement measurement = new LogMeasurement(log, run);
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
