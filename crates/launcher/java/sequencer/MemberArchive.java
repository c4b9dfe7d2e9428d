package io.aeron.archive;

import java.io.File;
import java.util.Base64;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.agrona.concurrent.Agent;
import org.agrona.concurrent.AgentRunner;
import org.agrona.concurrent.IdleStrategy;

/**
 * A member's Archive. It has a thread of its own, so that heartbeats go on while it waits for the disk. This is that
 * thread's idle strategy: it parks until the loop has done something, and wakes the loop when it has itself.
 */
final class MemberArchive implements IdleStrategy {
    /** The Archive hears from its driver only once in a millisecond, so its first park is that short. */
    private static final long FIRST_PARK_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

    private static final long PARK_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

    final Archive.Context context = new Archive.Context();
    final AconnWatch watch = new AconnWatch(context);

    /** It grows with each duty cycle. */
    volatile long cycles;
    /** Replays of this recording that have yet to reach {@link #endReplaysBelow} are ended. */
    private volatile long purgedRecordingId;

    private volatile long endReplaysBelow;
    private volatile boolean hasNews;
    private volatile Thread thread;

    private Archive archive;
    private MemberSleep loop;
    private Map<?, ?> replays;
    private boolean isRested;

    void launch(MemberSleep loop, MemberMemory memory) {
        this.loop = loop;
        context.errorHandler(watch).idleStrategySupplier(() -> this).threadFactory(runner -> {
            prepare((ArchiveConductor) ((AgentRunner) runner).agent(), memory);
            thread = watch.newThread(runner);
            return thread;
        });
        archive = Archive.launch(context);
    }

    /** This is the one moment at which the conductor exists, and has yet to read a request. */
    private void prepare(ArchiveConductor conductor, MemberMemory memory) {
        watch.follow(conductor);
        AconnLauncher.giveStorage(new File(context.markFileDir(), ArchiveMarkFile.FILENAME));
        AconnLauncher.giveStorage(new File(context.archiveDir(), AconnWatch.CATALOGUE));
        String secret = System.getenv("ACONN_ARCHIVE_SECRET_BASE64");
        byte[] bytes = secret == null ? null : Base64.getDecoder().decode(secret);
        AconnGuard.install(conductor, bytes, new MemberRights(conductor, memory));
        replays = (Map<?, ?>) AconnFields.get(ArchiveConductor.class, conductor, "replaySessionByIdMap");
        Agent client = context.aeron().conductorAgentInvoker().agent();
        AconnFields.set(client.getClass(), client, "awaitingIdleStrategy", new MemberIdle(() -> {
            loop.ring();
            Thread.yield();
        }));
    }

    /** With so little room the Archive refuses to record a new term's log, or a snapshot. */
    boolean isDiskLow() {
        return context.archiveDir().isDirectory()
                && context.archiveDir().getUsableSpace() <= context.lowStorageSpaceThreshold();
    }

    void close() {
        archive.close();
    }

    /** Any thread may call it. */
    void wake() {
        if (!hasNews) {
            hasNews = true;
            LockSupport.unpark(thread);
        }
    }

    /** A replay keeps its segment from being purged. Any thread may call it. */
    void endReplaysBelow(long recordingId, long position) {
        purgedRecordingId = recordingId;
        endReplaysBelow = position;
        wake();
    }

    @Override
    public void idle(int workCount) {
        cycles++;
        if (endReplaysBelow > 0) {
            endLateReplays();
        }
        if (workCount > 0) {
            loop.ring();
            isRested = false;
        } else {
            idle();
        }
    }

    private void endLateReplays() {
        for (Object each : replays.values()) {
            ReplaySession replay = (ReplaySession) each;
            if (replay.recordingId() == purgedRecordingId && replay.segmentFileBasePosition() < endReplaysBelow) {
                replay.abort("it is behind the purge");
            }
        }
        endReplaysBelow = 0;
    }

    @Override
    public void idle() {
        if (!hasNews) {
            long start = System.nanoTime();
            long nanos = isRested ? PARK_NANOS : FIRST_PARK_NANOS;
            LockSupport.parkNanos(nanos);
            context.conductorDutyCycleTracker().update(start + Math.min(System.nanoTime() - start, nanos));
        }
        isRested = !hasNews;
        hasNews = false;
    }

    @Override
    public void reset() {}
}
