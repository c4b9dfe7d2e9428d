package aconn.mongoose;

import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.InputStream;
import java.util.Optional;
import java.util.Properties;

/**
 * Whether this release of Mongoose works inside as a feed needs it to. Each trial runs once in a JVM. This class uses
 * none of those internals itself, so it loads whichever have gone.
 */
final class Internals {
    /** The releases on which the plugin's tests pass. */
    private static final String KNOWN_GOOD = "1.0.6";

    private static final String POM = "/META-INF/maven/com.telamin/mongoose/pom.properties";

    private static Optional<String> faultOfQueues;
    private static Optional<String> faultOfProgress;

    private Internals() {}

    /** Why a feed cannot run, or null. Only one that stores a token needs to follow its processors' progress. */
    static synchronized String whyRefused(boolean needsProgress) {
        if (faultOfQueues == null) {
            faultOfQueues = faultOf(() -> Trial.ofQueues());
        }
        if (faultOfQueues.isPresent()) {
            return refusal("a feed cannot tell how much room its processors' queues have, and would lose events",
                    faultOfQueues.get());
        }
        if (needsProgress && faultOfProgress == null) {
            faultOfProgress = faultOf(() -> Trial.ofProgress());
        }
        if (needsProgress && faultOfProgress.isPresent()) {
            return refusal("checkpointFile and stateStore cannot tell which events have been handled",
                    faultOfProgress.get());
        }
        return null;
    }

    /** Given as a lambda, since a method reference would link its class before the trial is guarded. */
    private interface Attempt {
        void run() throws Exception;
    }

    private static Optional<String> faultOf(Attempt trial) {
        try {
            trial.run();
            return Optional.empty();
        } catch (Exception | LinkageError | AssertionError e) {
            return Optional.of(e.getCause() == null ? e.toString() : e.getCause().toString());
        }
    }

    private static String refusal(String consequence, String fault) {
        return "on %s, %s. Use Mongoose %s, on which the plugin works. The check that failed: %s"
                .formatted(release(), consequence, KNOWN_GOOD, fault);
    }

    private static String release() {
        Properties pom = new Properties();
        try (InputStream stream = MongooseServer.class.getResourceAsStream(POM)) {
            if (stream != null) {
                pom.load(stream);
            }
        } catch (IOException unreadable) {
            // The refusal matters more than the number in it.
        }
        return pom.containsKey("version") ? "Mongoose " + pom.getProperty("version") : "this release of Mongoose";
    }
}
