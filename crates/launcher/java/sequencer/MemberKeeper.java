package io.aeron.archive;

import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnFailure.words;

import io.aeron.exceptions.AeronException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The thread that does what may take long: it admits the member, reads checkpoints, and purges. */
final class MemberKeeper implements Runnable {
    private static final long ADMISSION_NAP_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
    private static final long NAP_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
    /** A wait that is shorter than this is not worth a line. */
    private static final long SILENT_WAIT_NANOS = TimeUnit.SECONDS.toNanos(3);

    private static final long CHECKPOINTS_NANOS =
            TimeUnit.MILLISECONDS.toNanos(Long.getLong("aconn.checkpoints.interval.millis", 5_000));
    private static final long COMMAND_SECONDS = 60;

    private final MemberState state;
    private final MemberArchive archive;

    private MemberStore store;
    private MemberRetention retention;
    private String lastSaid;
    private long nextCheckpointsNanos = System.nanoTime();

    MemberKeeper(MemberState state, MemberArchive archive) {
        this.state = state;
        this.archive = archive;
    }

    @Override
    public void run() {
        store = new MemberStore(archive, state);
        retention = new MemberRetention(state, store, archive);
        MemberAdmission admission = new MemberAdmission(state, store);
        long start = System.nanoTime();
        while (!state.isAskedToStop) {
            try {
                store.keepUp();
                if (!state.isAdmitted) {
                    admit(admission, System.nanoTime() - start > SILENT_WAIT_NANOS);
                } else {
                    purge();
                }
            } catch (AeronException | IllegalStateException error) {
                String work = state.isAdmitted ? "purge" : "copy the log";
                sayOnce("cannot " + work + ", and will try again: " + words(error));
                store.disconnect();
                LockSupport.parkNanos(NAP_NANOS);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            LockSupport.parkNanos(state.isAdmitted ? NAP_NANOS : ADMISSION_NAP_NANOS);
        }
    }

    private void admit(MemberAdmission admission, boolean isLate) throws IOException {
        if (archive.isDiskLow() && !MemberSettings.REJOINS) {
            // A start with lower limits is the way to make room.
            purge();
            return;
        }
        String obstacle = admission.obstacle();
        state.isAdmitted = obstacle == null;
        if (obstacle != null && isLate) {
            sayOnce("member " + MemberSettings.ID + " is waiting for " + obstacle);
        }
    }

    private void purge() {
        boolean hasFirstSnapshot = state.kept.oldest().position() == 0 && !state.snapshots.isEmpty();
        if (state.logRecordingId >= 0 && (state.kept.logRecordingId() != state.logRecordingId || hasFirstSnapshot)) {
            store.noteKept(state.logRecordingId);
        }
        if (!MemberSettings.CHECKPOINTS_COMMAND.isEmpty() && System.nanoTime() - nextCheckpointsNanos >= 0) {
            state.checkpointsNeedFrom = readCheckpoints();
            nextCheckpointsNanos = System.nanoTime() + CHECKPOINTS_NANOS;
        }
        retention.purge();
    }

    /** The tool alone knows their formats. If it cannot read one, the whole log is needed. */
    private long readCheckpoints() {
        String failure;
        try {
            Process tool = new ProcessBuilder(MemberSettings.CHECKPOINTS_COMMAND).redirectErrorStream(true).start();
            if (!tool.waitFor(COMMAND_SECONDS, TimeUnit.SECONDS)) {
                tool.destroyForcibly();
                throw new IOException("reading them took too long");
            }
            failure = new String(tool.getInputStream().readAllBytes(), StandardCharsets.UTF_8).strip();
            if (tool.exitValue() == 0) {
                return Long.parseLong(failure.substring(failure.lastIndexOf('\n') + 1));
            }
        } catch (IOException | InterruptedException | NumberFormatException error) {
            failure = words(error);
        }
        sayOnce("no member purges until every checkpoint can be read: " + failure.replaceFirst("^aconn: ", ""));
        return 0;
    }

    private void sayOnce(String text) {
        if (!text.equals(lastSaid) && !state.isAskedToStop) {
            say(text);
        }
        lastSaid = text;
    }
}
