package aconn.bench;

import io.aeron.Aeron;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;

/**
 * {@code Worker AERON_DIR} reads one run a line, as the native worker does, and answers each with one line of JSON.
 * It has one session. Round trips and the Mongoose subjects also use the next stream id. A failed run ends it.
 */
public final class Worker {
    private static final long FIRST_WARM_UP_MILLIS = 1000;
    private static final long WARM_UP_MILLIS = 50;
    /** Long enough for new handles to add their counters, and for the driver to free the last run's logs. */
    private static final long SETTLING_MILLIS = 150;
    private static final int SPINS = 200;
    private static final int ROUND_TRIP_SPINS = 100_000;
    private static final int CONNECT_MILLIS = 20_000;

    private final String directory;
    private final Aeron aeron;
    private final Set<String> warmed = new HashSet<>();
    private ClusterPeer joined;

    private Worker(String directory, Aeron aeron) {
        this.directory = directory;
        this.aeron = aeron;
    }

    public static void main(String[] arguments) {
        if (arguments.length != 1) {
            System.err.println("usage: aconn.bench.Worker AERON_DIR");
            System.exit(2);
        }
        // The peer at its fastest.
        System.setProperty("agrona.disable.bounds.checks", "true");
        PrintStream results = System.out;
        System.setOut(System.err);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Aeron.Context context = new Aeron.Context().aeronDirectoryName(arguments[0]).preTouchMappedMemory(true);
        try (Aeron aeron = Aeron.connect(context)) {
            Worker worker = new Worker(arguments[0], aeron);
            for (String line; (line = input.readLine()) != null; ) {
                results.println(worker.measure(Run.parse(line)));
            }
        } catch (IOException | InterruptedException | ExecutionException | RuntimeException | LinkageError e) {
            e.printStackTrace();
            // Mongoose's threads would keep the JVM alive.
            System.exit(1);
        }
    }

    private String measure(Run run) throws InterruptedException, ExecutionException {
        return switch (run.kind()) {
            case "echoes" -> new ClusterPeer(aeron, run).echoes(run.millis());
            case "echo" -> new ClusterPeer(aeron, run).echo(run.millis());
            case "join" -> (joined = new ClusterPeer(aeron, run)).join();
            case "election" -> joined.election();
            case "table" -> SbePeer.replay(aeron, run);
            default -> measureStream(run);
        };
    }

    private String measureStream(Run run) throws InterruptedException, ExecutionException {
        boolean isRelayed = run.subject().startsWith("mongoose-");
        boolean isRoundTrip = switch (run.kind()) {
            case "throughput", "send" -> false;
            case "rtt" -> true;
            default -> throw new IllegalArgumentException("unknown KIND: " + run.kind());
        };
        boolean isFirst = warmed.add(run.subject() + run.kind() + run.size());
        int spins = isRelayed || run.isUdp() ? 0 : isRoundTrip ? ROUND_TRIP_SPINS : SPINS;
        long warmUpMillis = isFirst ? FIRST_WARM_UP_MILLIS : isRoundTrip ? SETTLING_MILLIS : WARM_UP_MILLIS;
        // Over UDP the driver's threads are on the path, and yielding does not give them enough of two cores.
        Measurement measurement = new Measurement(run, warmUpMillis, spins, run.isUdp());

        Receiver receiver = receiver(run, run.streamId() + (isRelayed || isRoundTrip ? 1 : 0));
        Runnable stopRelay = isRelayed ? MongooseRelay.start(aeron, run) : () -> {};
        Receiver echoIn = isRoundTrip && !isRelayed ? receiver(run, run.streamId()) : null;
        Sender echoOut = echoIn == null ? null : connected(sender(run, run.streamId() + 1));
        Sender sender = connected(sender(run, run.streamId()));

        Future<Long> echo = echoIn == null ? null : measurement.startEcho(echoIn, echoOut);
        String result =
                isRoundTrip ? measurement.roundTrips(sender, receiver) : measurement.throughput(sender, receiver);
        if (echo != null) {
            echo.get();
            echoOut.close();
        }
        sender.close();
        stopRelay.run();
        receiver.close();
        if (echoIn != null) {
            echoIn.close();
        }
        return result;
    }

    private Sender sender(Run run, int streamId) {
        return switch (run.subject()) {
            case "aconn-batch" -> new AconnPeer.BatchOut(AconnPeer.openSink(directory, run, streamId), run);
            case "aconn-offer" -> new AconnPeer.OfferOut(AconnPeer.openSink(directory, run, streamId), run);
            case "aconn-send" -> new AconnPeer.SendOut(AconnPeer.openSink(directory, run, streamId), run);
            case "aconn-single", "aconn-gathering" ->
                    new AconnPeer.Out(AconnPeer.openSink(directory, run, streamId), run);
            default -> new AeronPeer.Out(aeron, run, streamId);
        };
    }

    private Receiver receiver(Run run, int streamId) {
        return switch (run.subject()) {
            case "aconn-batch", "aconn-single", "aconn-gathering", "aconn-offer", "aconn-send" ->
                    new AconnPeer.In(AconnPeer.openSource(directory, run, streamId));
            case "aeron", "mongoose-aconn", "mongoose-aeron" -> new AeronPeer.In(aeron, run, streamId, false);
            case "aeron-copy" -> new AeronPeer.In(aeron, run, streamId, true);
            default -> throw new IllegalArgumentException("unknown SUBJECT: " + run.subject());
        };
    }

    private static Sender connected(Sender sender) throws InterruptedException {
        for (int waited = 0; !sender.isConnected(); waited++) {
            if (waited == CONNECT_MILLIS) {
                throw new IllegalStateException("the publication did not connect");
            }
            Thread.sleep(1);
        }
        return sender;
    }
}
