package io.aeron.archive;

import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.MemberSettings.MAX_AGE_MILLIS;
import static io.aeron.archive.MemberSettings.MAX_BYTES;

import io.aeron.archive.MemberStatus.Kept;
import io.aeron.archive.MemberStatus.Snapshot;
import io.aeron.archive.client.ArchiveException;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Purges a member's own log, by age and by size, up to a snapshot that no member and no checkpoint is behind. */
final class MemberRetention {
    /** How long a reader that is behind the limits, and has no checkpoint here, holds the purge up. */
    private static final long READERS_GRACE_NANOS =
            TimeUnit.MILLISECONDS.toNanos(Long.getLong("aconn.readers.grace.millis", 60_000));

    private final MemberState state;
    private final MemberStore store;
    private final MemberArchive archive;

    private long segmentLength;
    /** Null unless the last purge was refused. */
    private Long refusedSinceNanos;

    MemberRetention(MemberState state, MemberStore store, MemberArchive archive) {
        this.state = state;
        this.store = store;
        this.archive = archive;
    }

    void purge() {
        MemberStatus own = state.own;
        Kept kept = state.kept;
        if ((MAX_AGE_MILLIS == null && MAX_BYTES == null) || own == null || kept.logRecordingId() < 0) {
            return;
        } else if (segmentLength == 0) {
            segmentLength = store.recordings().get(kept.logRecordingId()).segmentLength();
        }
        List<Snapshot> snapshots =
                state.snapshots.stream().filter(it -> it.position() >= kept.oldest().position()).toList();
        long neededFrom = neededFrom(own);
        Snapshot allowed = null;
        long wantedStart = kept.logStart();
        for (Snapshot snapshot : snapshots) {
            boolean isTooLong = MAX_BYTES != null && own.logEnd().position() - wantedStart > MAX_BYTES;
            if (startFor(snapshot) > wantedStart && (isTooLong || isTooOld(snapshot))) {
                wantedStart = startFor(snapshot);
                allowed = snapshot.position() <= neededFrom ? snapshot : allowed;
            }
        }
        if (allowed != null) {
            purgeUpTo(allowed);
        }
        state.heldBytes = wantedStart - state.kept.logStart();
    }

    private long neededFrom(MemberStatus own) {
        long position = Math.min(own.keepFrom(), state.checkpointsNeedFrom);
        for (Integer id : MemberSettings.OTHERS) {
            MemberState.Heard heard = state.lastHeard(id);
            boolean isPresent = state.present().stream().anyMatch(other -> other.id() == id);
            if (isPresent || !id.equals(MemberSettings.ABANDONED)) {
                position = Math.min(position, heard == null ? 0 : heard.status().keepFrom());
            }
        }
        return position;
    }

    private static boolean isTooOld(Snapshot snapshot) {
        long takenMillis = TimeUnit.NANOSECONDS.toMillis(snapshot.timestamp());
        return MAX_AGE_MILLIS != null && System.currentTimeMillis() - takenMillis > MAX_AGE_MILLIS;
    }

    /** The start of the segment that holds the snapshot's own entry, so that the log is never empty up to there. */
    private long startFor(Snapshot snapshot) {
        return (snapshot.position() - 1) / segmentLength * segmentLength;
    }

    private void purgeUpTo(Snapshot oldest) {
        long now = System.nanoTime();
        if (refusedSinceNanos != null && now - refusedSinceNanos > READERS_GRACE_NANOS) {
            archive.endReplaysBelow(state.kept.logRecordingId(), startFor(oldest));
        }
        try {
            store.purge(oldest, startFor(oldest));
            refusedSinceNanos = null;
            say("the log has been purged up to position " + startFor(oldest));
        } catch (ArchiveException error) {
            // A replay is still reading there, or the files of the last purge have yet to go.
            refusedSinceNanos = refusedSinceNanos == null ? now : refusedSinceNanos;
        }
    }
}
