package io.aeron.archive;

import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnFailure.words;

import io.aeron.cluster.client.ClusterEvent;
import io.aeron.cluster.service.ClusterTerminationException;
import java.util.HashSet;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import org.agrona.ErrorHandler;

/** Takes the errors of the loop's thread, which must never wait for standard error. The main thread says them. */
final class MemberErrors implements ErrorHandler {
    /**
     * Clients can cause errors, so only so many different ones are said in a minute. Aeron's error logs have the rest.
     */
    private static final int MOST_SAID = 20;

    private static final long CALLS_IN_A_MINUTE = 60_000 / AconnWatch.PERIOD_MILLIS;

    private final AconnWatch watch;
    private final Queue<Throwable> unsaid = new ArrayBlockingQueue<>(MOST_SAID);
    private final Set<String> said = new HashSet<>();

    private volatile Throwable last;
    private long calls;

    MemberErrors(AconnWatch watch) {
        this.watch = watch;
    }

    @Override
    public void onError(Throwable error) {
        watch.onError(error);
        // A termination only follows from the error before it.
        if (!(error instanceof ClusterTerminationException)) {
            last = error;
            unsaid.offer(error);
        }
    }

    String lastInWords() {
        return last == null ? "it gave no reason" : words(last);
    }

    /** Call it every {@link AconnWatch#PERIOD_MILLIS}. */
    void sayNew() {
        if (++calls % CALLS_IN_A_MINUTE == 0) {
            said.clear();
        }
        for (int count = unsaid.size(); count > 0; count--) {
            Throwable error = unsaid.remove();
            String text = words(error).replaceFirst("^(WARN|ERROR) - ", "");
            // Errors that differ only in their numbers count as one.
            if (said.size() < MOST_SAID && said.add(text.replaceAll("\\d+", ""))) {
                say((error instanceof ClusterEvent ? "the consensus module notes: " : "Aeron reports: ") + text);
            }
        }
    }
}
