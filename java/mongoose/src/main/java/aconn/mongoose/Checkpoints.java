package aconn.mongoose;

import aconn.EventHandler;
import aconn.Source;
import com.telamin.mongoose.dispatch.EventToQueuePublisher;
import java.nio.file.Path;

/** How a feed with {@code checkpointFile} or {@code stateStore} marks its batches, and where its token is stored. */
final class Checkpoints {
    private static final long QUIET_MARK_NANOS = 1_000_000_000;

    private final Progress progress;
    private final boolean isOfLog;

    // At least one of these is not null. With both, the file is only a copy of the snapshot's token.
    private final TokenFile file;
    private final Snapshots.Member member;

    // The polling thread's.
    private String markedToken;
    private long markedAtNanos = System.nanoTime();

    /** @param path of checkpointFile, or null */
    Checkpoints(Progress progress, boolean isOfLog, Snapshots.Member member, String path, long pauseMillis, Problems problems) {
        this.progress = progress;
        this.isOfLog = isOfLog;
        this.member = member;
        file = path == null ? null : new TokenFile(Path.of(path), pauseMillis, this::latestToken, problems);
        if (member != null && file != null) {
            member.setAfterLastSnapshot(file::update);
        }
    }

    private String latestToken() {
        return member == null ? progress.outputs.confirmedToken() : member.storedToken();
    }

    /** Whether the file shows that events were handled, which no stored state holds. */
    boolean isStateMissing() {
        return member != null && file != null && member.storedToken() == null && file.read() != null;
    }

    /** Null if nothing is stored. */
    String storedToken() {
        return member == null ? file.read() : member.storedToken();
    }

    /** Otherwise a restart before the first event is finished could pick a later recording. */
    void storeStartingPoint(Source source) {
        // A snapshot's starting point needs the state, so it goes to the processor as the first marker.
        if (member == null) {
            file.write(source.checkpointToken());
        }
    }

    void start() {
        if (file != null) {
            file.start();
        }
    }

    void stop() {
        progress.outputs.awaitAtStop();
        if (file != null) {
            file.stop();
        }
    }

    /** Queues a batch and its marker, within the room that every queue has. */
    int poll(Source source, EventHandler publisher, EventToQueuePublisher<?> output, int room) {
        boolean mayRead = !progress.outputs.isBackedUp() && (member == null || member.mayRead());
        int count = source.poll(publisher, mayRead ? Math.max(room - 1, 0) : 0);
        if (count > 0 || room > 0 && member != null && member.takeRequestForMarker()) {
            mark(tokenOf(source), output);
        } else if (isOfLog && room > 0 && mayRead) {
            markQuietEntries(source, output);
        }
        return count;
    }

    private String tokenOf(Source source) {
        try {
            return source.checkpointToken();
        } catch (RuntimeException e) {
            // A batch with no marker would keep a state's other feeds waiting for one.
            progress.hold("it could not take a token: " + e);
            throw e;
        }
    }

    private void mark(String token, EventToQueuePublisher<?> output) {
        markedToken = token;
        progress.mark(token, output);
    }

    /** A log's token also moves over other streams' messages. If it did not, a quiet stream would hold a purge up. */
    private void markQuietEntries(Source source, EventToQueuePublisher<?> output) {
        long now = System.nanoTime();
        if (now - markedAtNanos < QUIET_MARK_NANOS) {
            return;
        }
        markedAtNanos = now;
        String token = source.checkpointToken();
        if (!token.equals(markedToken)) {
            mark(token, output);
        }
    }
}
