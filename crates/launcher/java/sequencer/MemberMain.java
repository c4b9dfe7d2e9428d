package io.aeron.archive;

import static io.aeron.archive.AconnFailure.FAILED;
import static io.aeron.archive.AconnFailure.USAGE;
import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnWatch.PERIOD_MILLIS;
import static io.aeron.archive.MemberSettings.ID;

import io.aeron.CommonContext;
import io.aeron.archive.MemberStatus.Role;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.agrona.IoUtil;

/**
 * The main class of {@code aconn sequencer}. It starts a member's three threads, which are {@link MemberLoop},
 * {@link MemberArchive} and {@link MemberKeeper}. It then says what the member's role is, and ends the process when the
 * member can no longer serve. These classes are in Aeron's package since they share the code of {@code aconn archive}.
 */
public final class MemberMain {
    /** Some of Aeron's waits have no timeout, and the member that one is for may itself have stopped. */
    private static final long STOP_MILLIS = 5_000;

    private static final long STUCK_MILLIS = 30_000;
    /** How long a start on a full disk has for a purge to make room. */
    private static final long PURGE_MILLIS = 10_000;
    /** For so long a member must be seen to be astray, since a status can be a little old. */
    private static final long ASTRAY_MILLIS = 1_000;
    /** A first election that is shorter than this is not worth a line. */
    private static final long SILENT_ELECTION_MILLIS = 4_000;

    private final CountDownLatch stopRequest = new CountDownLatch(1);
    private final AtomicReference<Throwable> escaped = new AtomicReference<>();
    private final MemberState state = new MemberState();
    private final MemberArchive archive = new MemberArchive();
    private final MemberErrors errors = new MemberErrors(archive.watch);
    private final MemberDriver driver = new MemberDriver(archive, errors);
    private final MemberLoop loop = new MemberLoop(driver, archive, state, errors);

    private final AconnWatch.Spell loopStuck = new AconnWatch.Spell();
    private final AconnWatch.Spell archiveStuck = new AconnWatch.Spell();
    private final AconnWatch.Spell diskLow = new AconnWatch.Spell();
    private final AconnWatch.Spell behindPurge = new AconnWatch.Spell();
    private final AconnWatch.Spell amongStrangers = new AconnWatch.Spell();
    private final AconnWatch.Spell inFirstElection = new AconnWatch.Spell();

    private long loopCycles;
    private long archiveCycles;
    private boolean isReady;
    private String lastRole;

    private MemberMain() throws IOException {}

    public static void main(String[] arguments) {
        int exitCode = FAILED;
        try {
            AconnLauncher.requireOwnAeron();
            exitCode = new MemberMain().run();
        } catch (Throwable error) {
            AconnFailure failure = AconnLauncher.explainStart(error);
            say("cannot start member " + ID + ": " + failure.getMessage());
            exitCode = failure.exitCode;
            // The tool has locked it, and has found nothing there but the files of a dead driver.
            removeDriversFiles();
        } finally {
            // An exit would wait for the shutdown hook, which waits for this thread.
            Runtime.getRuntime().halt(exitCode);
        }
    }

    /** They would hold shared memory until the next start, which may never come. */
    private static void removeDriversFiles() {
        IoUtil.delete(new File(CommonContext.getAeronDirectoryName()), true);
    }

    private int run() throws IOException, InterruptedException {
        AconnLauncher.onSignal(stopRequest);
        Thread looper = start("aconn-loop", loop);
        archive.launch(driver.sleep, driver.memory);
        archive.watch.begin();
        AconnLauncher.releaseStartLock();
        start("aconn-keeper", new MemberKeeper(state, archive));

        while (!stopRequest.await(PERIOD_MILLIS, TimeUnit.MILLISECONDS)) {
            AconnFailure failure = check();
            if (failure != null) {
                // Its next start recovers as from a kill, and the others go on without it.
                say("member " + ID + " has stopped: " + failure.getMessage());
                if (archive.watch.hasItsDriversFiles()) {
                    removeDriversFiles();
                }
                return failure.exitCode;
            }
            errors.sayNew();
            sayRole();
        }
        state.isAskedToStop = true;
        looper.join(STOP_MILLIS);
        if (looper.isAlive()) {
            // All that it has acknowledged is in its files, so it can end as a killed member does.
            say("member " + ID + " stops without waiting for " + waitOf(looper) + ". Its next start recovers the log");
            if (archive.watch.hasItsDriversFiles()) {
                removeDriversFiles();
            }
        }
        return 0;
    }

    /** The innermost of Aeron's cluster methods that the thread is in. */
    private static String waitOf(Thread thread) {
        return Arrays.stream(thread.getStackTrace())
                .filter(frame -> frame.getClassName().startsWith("io.aeron.cluster."))
                .map(StackTraceElement::getMethodName)
                .filter(name -> !name.equals("idle"))
                .findFirst()
                .orElse("its Archive or its driver");
    }

    private Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setUncaughtExceptionHandler((dead, error) -> escaped.compareAndSet(null, error));
        thread.start();
        return thread;
    }

    private void sayRole() {
        MemberStatus own = state.own;
        if (own == null) {
            return;
        } else if (!isReady && !own.role().serves()) {
            sayFirstElection(own);
            return;
        }
        String role = own.role().serves()
                ? (own.role() == Role.LEADER ? "leads" : "follows") + " in term " + own.termId()
                : "is in an election";
        if (!isReady) {
            say("the sequencer is ready: member " + ID + " " + role + ", at "
                    + MemberSettings.MEMBERS.get(ID).ingressEndpoint()
                    + ", log in " + MemberSettings.CLUSTER_DIRECTORY.getParent() + ", media driver in "
                    + driver.context.aeronDirectoryName());
            AconnLauncher.tellSystemd();
            isReady = true;
        } else if (!role.equals(lastRole)) {
            say("member " + ID + " " + role);
        }
        lastRole = role;
    }

    /** Without this, its last line would be what it waited for before it was admitted. */
    private void sayFirstElection(MemberStatus own) {
        if (!inFirstElection.exceeds(SILENT_ELECTION_MILLIS, own.role() != Role.WAITING)) {
            return;
        }
        String wait = state.present().stream()
                .filter(other -> other.role() == Role.LEADER)
                .map(leader -> "is catching up with member " + leader.id())
                .findAny()
                .orElse("is waiting for a leader to be elected");
        if (!wait.equals(lastRole)) {
            say("member " + ID + " " + wait);
        }
        lastRole = wait;
    }

    /** Null while it can serve. */
    private AconnFailure check() {
        AconnFailure ofArchive = archive.watch.check();
        File disk = archive.context.archiveDir();
        if (diskLow.exceeds(state.isAdmitted ? 0 : PURGE_MILLIS, archive.isDiskLow())) {
            return new AconnFailure(
                    FAILED,
                    "the disk of " + disk + " is full, with " + disk.getUsableSpace() + " bytes free. "
                            + "Make room, or start it with a lower --max-size or --max-age");
        } else if (escaped.get() != null) {
            return AconnLauncher.explainStart(escaped.get());
        } else if (loop.endedPart != null) {
            return new AconnFailure(FAILED, "its " + loop.endedPart + " has ended: " + errors.lastInWords());
        } else if (ofArchive != null) {
            return ofArchive;
        } else if (!archive.watch.hasItsDriversFiles()) {
            return removed(driver.context.aeronDirectory());
        } else if (state.isAdmitted && !state.hasItsFiles()) {
            return removed(MemberSettings.CLUSTER_DIRECTORY);
        } else if (isStuck()) {
            return new AconnFailure(FAILED, "one of its threads is stuck. Check the disk of " + disk);
        } else if (amongStrangers.exceeds(ASTRAY_MILLIS, isAmongStrangers())) {
            return new AconnFailure(
                    USAGE,
                    "its directory belongs to another cluster than the other members' do. Check --dir and --members. "
                            + "To give up what it holds, empty it");
        } else if (behindPurge.exceeds(ASTRAY_MILLIS, isBehindPurge())) {
            return AconnFailure.unusable("it is behind the purge: the leader no longer has the log that it lacks");
        }
        return null;
    }

    private static AconnFailure removed(File directory) {
        return new AconnFailure(FAILED, "the files in " + directory + " have been removed");
    }

    private boolean isStuck() {
        boolean isStuck = loopStuck.exceeds(STUCK_MILLIS, loopCycles == loop.cycles)
                | archiveStuck.exceeds(STUCK_MILLIS, archiveCycles == archive.cycles);
        loopCycles = loop.cycles;
        archiveCycles = archive.cycles;
        return isStuck;
    }

    /** A member that has been admitted has met one of its own cluster, so no stranger's word ends it. */
    private boolean isAmongStrangers() {
        var strangers = state.presentOfOtherClusters();
        return !state.isAdmitted
                && strangers.size() == 2
                && strangers.get(0).clusterId() == strangers.get(1).clusterId();
    }

    private boolean isBehindPurge() {
        MemberStatus own = state.own;
        return own != null
                && own.role() == Role.ELECTING
                && state.present().stream()
                        .filter(other -> other.role() == Role.LEADER || other.role() == Role.ELECTED)
                        .anyMatch(leader -> leader.clusterId() == own.clusterId()
                                && own.logEnd().position() < leader.kept().logStart());
    }
}
