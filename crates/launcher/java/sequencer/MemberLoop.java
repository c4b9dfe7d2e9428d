package io.aeron.archive;

import io.aeron.archive.MemberStatus.Role;
import java.util.concurrent.TimeUnit;
import org.agrona.ErrorHandler;

/**
 * The thread that runs a member's driver, consensus module and service in turn. A message thus passes from the network
 * to the log, and from the commit to its answer, with no other thread to wake but the Archive's.
 */
final class MemberLoop implements Runnable {
    private static final long TELLING_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
    /** While it starts or elects, others are waiting for its news. */
    private static final long URGENT_TELLING_NANOS = TimeUnit.MILLISECONDS.toNanos(50);
    /** Long enough for the end of a leader's log to be sent, on which its followers elect another at once. */
    private static final long FAREWELL_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

    /** It grows with each duty cycle. */
    volatile long cycles;
    /** The name of the part that has stopped by itself, or null. */
    volatile String endedPart;

    private final MemberDriver driver;
    private final MemberArchive archive;
    private final MemberState state;
    private final ErrorHandler errors;

    private MemberGossip gossip;
    private MemberConsensus consensus;
    private Role toldRole = Role.WAITING;
    private long nextTellingNanos = System.nanoTime();

    MemberLoop(MemberDriver driver, MemberArchive archive, MemberState state, ErrorHandler errors) {
        this.driver = driver;
        this.archive = archive;
        this.state = state;
        this.errors = errors;
    }

    @Override
    public void run() {
        gossip = new MemberGossip(driver.connect("aconn-member", errors), state);
        boolean hasJustWorked = false;
        while (!state.isAskedToStop && endedPart == null) {
            if (doWork() > 0) {
                hasJustWorked = true;
                archive.wake();
            } else if (hasJustWorked) {
                // The driver's conductor can leave work for its receiver, and count none.
                hasJustWorked = false;
            } else {
                driver.sleep.sleep(state.storedLogEnd == null);
            }
            cycles++;
        }
        if (state.isAskedToStop) {
            close();
        }
    }

    private int doWork() {
        int workCount = driver.doWork() + gossip.poll();
        if (consensus == null && state.isAdmitted) {
            // The start takes a while, and the others may be waiting to hear that this member has founded the cluster.
            gossip.tell(null);
            driver.doWork();
            consensus = new MemberConsensus(driver, state, archive.context.segmentFileLength(), errors);
        }
        if (consensus != null) {
            workCount += consensus.doWork();
            endedPart = consensus.endedPart();
        }
        Role role = consensus == null ? Role.WAITING : consensus.role();
        long now = System.nanoTime();
        if (endedPart == null && (role != toldRole || now - nextTellingNanos >= 0)) {
            if (consensus != null) {
                consensus.tend();
            }
            gossip.tell(consensus);
            toldRole = role;
            nextTellingNanos = now + (role.serves() ? TELLING_NANOS : URGENT_TELLING_NANOS);
            endedPart = driver.hasEnded() ? "media driver" : null;
            workCount++;
        }
        return workCount;
    }

    private void close() {
        if (consensus != null) {
            consensus.close();
        }
        // The Archive needs the driver as it closes.
        Thread closer = new Thread(archive::close);
        closer.start();
        long end = System.nanoTime() + FAREWELL_NANOS;
        while (closer.isAlive() || end - System.nanoTime() > 0) {
            driver.await(0);
        }
        driver.close();
    }
}
