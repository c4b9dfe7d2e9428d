package io.aeron.archive;

import static io.aeron.archive.MemberSettings.CLUSTER_DIRECTORY;

import io.aeron.Aeron;
import io.aeron.archive.MemberStatus.Kept;
import io.aeron.archive.MemberStatus.LogEnd;
import io.aeron.archive.MemberStatus.Snapshot;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ReplicationParams;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.RecordingLog;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.agrona.CloseHelper;
import org.agrona.IoUtil;
import org.agrona.concurrent.IdleStrategy;

/** A member's log and snapshots, as the keeper's thread sees them through the Archive. Its calls block. */
final class MemberStore {
    private static final long NAP_NANOS = TimeUnit.MILLISECONDS.toNanos(1);
    private static final long COPY_NANOS = TimeUnit.MINUTES.toNanos(5);

    /** {@code stop} is -1 while it is being recorded. */
    record Recording(long id, long start, long stop, int segmentLength) {}

    private final MemberArchive server;
    private final MemberState state;
    private final IdleStrategy waiting;
    private final Aeron client;

    /** Null after a failure. */
    private AeronArchive session;
    /** The recording that the last replication has made, and whether that has ended. */
    private long copyId;

    private boolean hasCopyEnded;

    MemberStore(MemberArchive server, MemberState state) {
        this.server = server;
        this.state = state;
        waiting = new MemberIdle(() -> {
            server.wake();
            LockSupport.parkNanos(NAP_NANOS);
        });
        client = Aeron.connect(new Aeron.Context()
                .clientName("aconn-keeper")
                .useConductorAgentInvoker(true)
                .awaitingIdleStrategy(waiting)
                .errorHandler(server.watch));
    }

    private AeronArchive archive() {
        if (session == null) {
            AeronArchive.Context context = MemberConsensus.localArchive(waiting).aeron(client);
            session = AeronArchive.connect(context.recordingSignalConsumer(this::onSignal));
        }
        return session;
    }

    private void onSignal(
            long session, long request, long recordingId, long subscription, long position, RecordingSignal signal) {
        copyId = signal == RecordingSignal.REPLICATE ? recordingId : copyId;
        hasCopyEnded |= signal == RecordingSignal.REPLICATE_END;
    }

    /** Reads what the driver and the Archive have sent. Call it a few times a second. */
    void keepUp() {
        while (client.conductorAgentInvoker().invoke() + archive().pollForRecordingSignals() > 0) {
            Thread.onSpinWait();
        }
    }

    void disconnect() {
        CloseHelper.quietClose(session);
        session = null;
    }

    Map<Long, Recording> recordings() {
        Map<Long, Recording> all = new HashMap<>();
        archive().listRecordings(0, Integer.MAX_VALUE,
                (session, request, id, began, ended, start, stop, initialTerm, segment, term, mtu, image, stream,
                        strippedChannel, channel, source) -> all.put(id, new Recording(id, start, stop, segment)));
        return all;
    }

    /** Tells the other threads what the directory holds. Call it only before the consensus module starts. */
    void read() {
        try (RecordingLog log = new RecordingLog(CLUSTER_DIRECTORY, true)) {
            RecordingLog.Entry lastTerm = log.findLastTerm();
            state.snapshots = MemberState.snapshotsIn(log);
            if (lastTerm == null) {
                state.kept = Kept.NOTHING;
                state.storedLogEnd = LogEnd.NONE;
                return;
            }
            Recording recording = recordings().get(lastTerm.recordingId);
            long latestSnapshot = state.snapshots.stream().mapToLong(Snapshot::position).max().orElse(0);
            if ((recording == null || recording.stop < latestSnapshot) && !MemberSettings.REJOINS) {
                throw AconnFailure.unusable("its Archive lacks the log that recording.log names");
            }
            noteKept(lastTerm.recordingId);
            state.storedLogEnd = new LogEnd(lastTerm.leadershipTermId, recording == null ? 0 : recording.stop);
        }
    }

    /** Tells the other threads where the log begins, and which snapshot is the oldest. */
    void noteKept(long logRecordingId) {
        Map<Long, Recording> all = recordings();
        long start = all.containsKey(logRecordingId) ? all.get(logRecordingId).start : 0;
        Snapshot oldest = state.snapshots.stream()
                .filter(it -> it.position() > start)
                .filter(it -> all.containsKey(it.serviceRecordingId()) && all.containsKey(it.moduleRecordingId()))
                .findFirst()
                .orElse(Snapshot.NONE);
        state.kept = new Kept(logRecordingId, start, oldest);
    }

    /** Removes the snapshots before this one, and then the log before {@code logStart}. */
    void purge(Snapshot oldest, long logStart) {
        Kept kept = state.kept;
        state.kept = new Kept(kept.logRecordingId(), kept.logStart(), oldest);
        Map<Long, Recording> all = recordings();
        for (Snapshot snapshot : state.snapshots) {
            for (long id : List.of(snapshot.serviceRecordingId(), snapshot.moduleRecordingId())) {
                if (snapshot.position() < oldest.position() && all.containsKey(id)) {
                    archive().purgeRecording(id);
                }
            }
        }
        if (all.get(kept.logRecordingId()).start < logStart) {
            archive().purgeSegments(kept.logRecordingId(), logStart);
        }
        state.kept = new Kept(kept.logRecordingId(), logStart, oldest);
    }

    /** Removes the log and all snapshots. Call it only before the consensus module starts. */
    void clear() throws IOException {
        state.setVoter(false);
        Files.write(new File(CLUSTER_DIRECTORY, RecordingLog.RECORDING_LOG_FILE_NAME).toPath(), new byte[0]);
        read();
        recordings().keySet().forEach(archive()::purgeRecording);
    }

    /**
     * Copies another member's oldest snapshot, and its log up to there, into an empty store. From there on Aeron
     * catches up by itself, and takes the later snapshots again as it meets them in the log.
     */
    void copyStartOf(MemberStatus other) throws IOException {
        Snapshot snapshot = other.kept().oldest();
        String channel = "aeron:udp?endpoint=" + MemberSettings.MEMBERS.get(other.id()).archiveEndpoint();
        long logId = copy(channel, other.kept().logRecordingId(), snapshot.position());
        long serviceId = copy(channel, snapshot.serviceRecordingId(), AeronArchive.NULL_POSITION);
        long moduleId = copy(channel, snapshot.moduleRecordingId(), AeronArchive.NULL_POSITION);

        // The entries are to appear all at once.
        File draft = new File(CLUSTER_DIRECTORY, "aconn.copy");
        IoUtil.delete(draft, false);
        Files.createDirectory(draft.toPath());
        try (RecordingLog log = new RecordingLog(draft, true)) {
            long termId = snapshot.termId();
            long base = snapshot.termBasePosition();
            log.appendTerm(logId, termId, base, snapshot.timestamp());
            log.appendSnapshot(serviceId, termId, base, snapshot.position(), snapshot.timestamp(), 0);
            int module = ConsensusModule.Configuration.SERVICE_ID;
            log.appendSnapshot(moduleId, termId, base, snapshot.position(), snapshot.timestamp(), module);
            log.force(2);
        }
        Files.move(
                new File(draft, RecordingLog.RECORDING_LOG_FILE_NAME).toPath(),
                new File(CLUSTER_DIRECTORY, RecordingLog.RECORDING_LOG_FILE_NAME).toPath(),
                StandardCopyOption.ATOMIC_MOVE);
        Files.delete(draft.toPath());
        read();
    }

    /** Gives the id of the copy, which ends at {@code stop}, or where the original does. */
    private long copy(String channel, long recordingId, long stop) {
        int streamId = AeronArchive.Configuration.controlStreamId();
        long expected = stop;
        if (stop == AeronArchive.NULL_POSITION) {
            AeronArchive.Context remote = new AeronArchive.Context().aeron(client).idleStrategy(waiting);
            try (AeronArchive original = AeronArchive.connect(remote.controlRequestChannel(channel))) {
                expected = original.getStopPosition(recordingId);
            }
        }
        hasCopyEnded = false;
        archive().replicate(recordingId, streamId, channel, new ReplicationParams().stopPosition(stop));
        long deadline = System.nanoTime() + COPY_NANOS;
        while (!hasCopyEnded || archive().getStopPosition(copyId) == AeronArchive.NULL_POSITION) {
            if (System.nanoTime() - deadline > 0) {
                throw new IllegalStateException("recording " + recordingId + " was not copied in time");
            }
            waiting.idle();
            keepUp();
        }
        if (archive().getStopPosition(copyId) != expected) {
            throw new IllegalStateException("recording " + recordingId + " was not copied whole");
        }
        return copyId;
    }
}
