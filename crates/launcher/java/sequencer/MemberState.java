package io.aeron.archive;

import static io.aeron.archive.MemberSettings.CLUSTER_DIRECTORY;

import io.aeron.archive.MemberStatus.Kept;
import io.aeron.archive.MemberStatus.LogEnd;
import io.aeron.archive.MemberStatus.Snapshot;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.RecordingLog;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;

/** What a member's threads tell each other, and the two facts of it that are kept on disk. */
final class MemberState {
    /** A member that has been silent for so long is taken to be away. */
    private static final long FRESH_NANOS = TimeUnit.MILLISECONDS.toNanos(1_500);

    private static final Path CLUSTER_ID_FILE = new File(CLUSTER_DIRECTORY, "aconn.cluster").toPath();
    /**
     * It exists while the directory is known to hold all that the member has acknowledged. See {@code directory.rs}.
     */
    private static final Path VOTER_FILE = new File(CLUSTER_DIRECTORY, "aconn.voter").toPath();

    record Heard(MemberStatus status, long nanos, long epochMillis) {}

    volatile boolean isAskedToStop;

    // The keeper writes these.
    /** Null until it has been read. Once the consensus module runs, that knows better. */
    volatile LogEnd storedLogEnd;

    volatile Kept kept = Kept.NOTHING;
    volatile long checkpointsNeedFrom = MemberSettings.CHECKPOINTS_COMMAND.isEmpty() ? Long.MAX_VALUE : 0;
    /** The bytes that are over a limit, and that a member or a checkpoint still needs. */
    volatile long heldBytes;
    /** Whether the consensus module may start. */
    volatile boolean isAdmitted;

    // The loop writes these.
    /** Null until {@link #storedLogEnd} is known. */
    volatile MemberStatus own;

    volatile long logRecordingId = -1;
    /** All that there have been, the oldest first. The keeper writes them until the member is admitted. */
    volatile List<Snapshot> snapshots = List.of();

    private final AtomicReferenceArray<Heard> heard = new AtomicReferenceArray<>(MemberSettings.MEMBERS.size());
    /** The last status from each address that belonged to another cluster. */
    private final AtomicReferenceArray<Heard> foreign = new AtomicReferenceArray<>(MemberSettings.MEMBERS.size());

    private volatile long clusterId;
    private volatile boolean isVoter = Files.exists(VOTER_FILE);

    MemberState() throws IOException {
        try {
            clusterId = Files.exists(CLUSTER_ID_FILE) ? Long.parseLong(Files.readString(CLUSTER_ID_FILE).strip()) : 0;
        } catch (NumberFormatException error) {
            throw new IOException(CLUSTER_ID_FILE + " is damaged. Copy it from another member");
        }
    }

    boolean hasItsFiles() {
        return Files.exists(CLUSTER_ID_FILE);
    }

    long clusterId() {
        return clusterId;
    }

    void joinCluster(long id) {
        if (id != clusterId) {
            store(CLUSTER_ID_FILE, id + "\n");
            clusterId = id;
        }
    }

    boolean isVoter() {
        return isVoter;
    }

    void setVoter(boolean isVoter) {
        if (isVoter != this.isVoter) {
            store(VOTER_FILE, isVoter ? "" : null);
            this.isVoter = isVoter;
        }
    }

    /** With no text, it removes the file. */
    private static void store(Path file, String text) {
        try (FileChannel directory = FileChannel.open(file.getParent())) {
            if (text == null) {
                Files.delete(file);
            } else {
                Path draft = file.resolveSibling("aconn.draft");
                Files.deleteIfExists(draft);
                Files.writeString(draft, text, StandardOpenOption.CREATE_NEW, StandardOpenOption.SYNC);
                Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
            }
            directory.force(true);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    void hear(MemberStatus status) {
        boolean isForeign = clusterId != 0 && status.clusterId() != 0 && status.clusterId() != clusterId;
        Heard news = new Heard(status, System.nanoTime(), System.currentTimeMillis());
        (isForeign ? foreign : heard).set(status.id(), news);
    }

    /** Null if that member has not been heard since this one started. */
    Heard lastHeard(int id) {
        return heard.get(id);
    }

    /** The statuses of those others that are there now. */
    List<MemberStatus> present() {
        return fresh(heard);
    }

    List<MemberStatus> presentOfOtherClusters() {
        return fresh(foreign);
    }

    private static List<MemberStatus> fresh(AtomicReferenceArray<Heard> all) {
        List<MemberStatus> statuses = new ArrayList<>();
        for (int id : MemberSettings.OTHERS) {
            Heard last = all.get(id);
            if (last != null && System.nanoTime() - last.nanos < FRESH_NANOS) {
                statuses.add(last.status);
            }
        }
        return statuses;
    }

    /**
     * Whether this member may help a log with this end to lead. One that may have forgotten what it acknowledged cannot
     * judge by its own log. Whatever it acknowledged is on one of the others too, so it judges by both of theirs.
     */
    boolean maySupport(LogEnd candidate) {
        if (isVoter) {
            return true;
        }
        List<MemberStatus> others = present();
        return others.size() == MemberSettings.OTHERS.size()
                && others.stream().allMatch(other -> candidate.isAtLeast(other.logEnd()));
    }

    static List<Snapshot> snapshotsIn(RecordingLog log) {
        List<Snapshot> snapshots = new ArrayList<>();
        RecordingLog.Entry service = null;
        // Each of the consensus module's follows the service's.
        for (RecordingLog.Entry entry : log.entries()) {
            if (!entry.isValid || entry.type != RecordingLog.ENTRY_TYPE_SNAPSHOT) {
                continue;
            } else if (entry.serviceId != ConsensusModule.Configuration.SERVICE_ID) {
                service = entry;
            } else if (service != null && service.logPosition == entry.logPosition) {
                snapshots.add(new Snapshot(
                        entry.leadershipTermId,
                        entry.termBaseLogPosition,
                        entry.logPosition,
                        entry.timestamp,
                        service.recordingId,
                        entry.recordingId));
            }
        }
        return snapshots;
    }
}
