package io.aeron.archive;

import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Why the Archive did not start or has stopped, and the tool's exit code for that. */
final class AconnFailure extends RuntimeException {
    private static final long serialVersionUID = 1;

    static final int FAILED = 1;
    static final int USAGE = 2;
    static final int UNREACHABLE = 4;
    static final int UNUSABLE = 5;

    private static final ExecutorService SPEAKER = Executors.newSingleThreadExecutor();
    private static final long SAY_MILLIS = 1_000;

    final int exitCode;

    AconnFailure(int exitCode, String reason) {
        super(reason);
        this.exitCode = exitCode;
    }

    /** For a sequencer's member, whose log cannot be used as it is. */
    static AconnFailure unusable(String reason) {
        String advice = ". Start it with --rejoin to copy the log from the other members, or restore a backup";
        return new AconnFailure(UNUSABLE, reason + advice);
    }

    /** The words of the error that lies behind this one. */
    static String words(Throwable error) {
        Throwable root = error;
        while (root.getCause() != null) {
            root = root.getCause();
        }
        boolean speaksForItself = root instanceof Exception && !(root instanceof ReflectiveOperationException);
        return speaksForItself && root.getMessage() != null ? root.getMessage() : root.toString();
    }

    /** One line on standard error, as the tool writes them. A pipe that nobody reads does not hold the caller. */
    static void say(String text) {
        String line = "aconn: " + text.replaceAll("\\p{Cntrl}+", " ");
        try {
            SPEAKER.submit(() -> System.err.println(line)).get(SAY_MILLIS, TimeUnit.MILLISECONDS);
        } catch (ExecutionException | TimeoutException error) {
            // There is nowhere else to say it. The line is still written if the pipe is read in time.
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
    }
}
