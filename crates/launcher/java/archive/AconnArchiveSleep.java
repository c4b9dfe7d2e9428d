package io.aeron.archive;

import io.aeron.Aeron;
import io.aeron.Counter;
import io.aeron.Subscription;
import io.aeron.archive.AconnCnc.Occasion;
import io.aeron.archive.AconnSessions.Need;
import io.aeron.driver.DutyCycleTracker;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.concurrent.Agent;
import org.agrona.concurrent.IdleStrategy;

/** The idle strategy of the Archive's thread. It also wakes those who wait for the Archive: its driver, and flushes. */
final class AconnArchiveSleep extends AconnSleep {
    private final Archive.Context context;
    private final List<DutyCycleTracker> trackers;
    private final AconnCnc cnc;
    private final AconnSessions sessions;
    private final AconnRecordings recordings;
    private final AconnLogs logs;
    private final AconnRelay relay;
    private final Total replayedBytes;
    private final Total writeNanos;

    private boolean hasDeclared;
    private long nextDeclaration = System.nanoTime();
    private boolean hasDatagrams;
    private long commandPosition;

    /** With {@code hasSleepingDriver}, the driver is in this process and has an {@link AconnDriverSleep}. */
    AconnArchiveSleep(ArchiveConductor conductor, boolean hasSleepingDriver) {
        super(new AconnSocket("ACONN_ARCHIVE_SOCKET"));
        context = conductor.context();
        trackers = List.of(context.conductorDutyCycleTracker());
        Aeron aeron = context.aeron();
        cnc = new AconnCnc(aeron.context().aeronDirectoryName(), socket);
        sessions = new AconnSessions(conductor);
        // Datagrams that hosts leave unread count against their sender, and must not keep the driver from being rung.
        recordings = new AconnRecordings(cnc.counters, new AconnSocket("ACONN_WAKING_SOCKET"));
        logs = new AconnLogs(socket, hasSleepingDriver);
        relay = new AconnRelay(socket);
        replayedBytes = new Total(context.totalReadBytesCounter());
        writeNanos = new Total(context.totalWriteTimeCounter());
        Agent client = aeron.conductorAgentInvoker().agent();
        AconnFields.set(client.getClass(), client, "awaitingIdleStrategy", new AwaitingDriver());
    }

    /** One of the Archive's own counters. */
    private static final class Total {
        private final Counter counter;
        private long seen;

        Total(Counter counter) {
            this.counter = counter;
        }

        long growth() {
            long before = seen;
            seen = counter.isClosed() ? seen : counter.get();
            return seen - before;
        }
    }

    /** The Archive waits for the answers to some commands within a duty cycle. */
    private final class AwaitingDriver implements IdleStrategy {
        @Override
        public void idle(int workCount) {
            idle();
        }

        @Override
        public void idle() {
            Thread.yield();
        }

        /** Each wait begins with this. */
        @Override
        public void reset() {
            cnc.ringDriver();
        }
    }

    @Override
    long afterWork(int workCount) {
        recordings.wakeWaiters(sessions.recordings());
        long newlyReplayed = replayedBytes.growth();
        // Recording counts its bytes as its work. Any other work may have been a response.
        if (hasNewCommands() || newlyReplayed > 0 || (workCount != recordings.newBytes && sessions.needDriver())) {
            cnc.ringDriver();
        }
        recordings.gatherCrowd(writeNanos.growth());
        return recordings.wokenCount > 0 ? -1 : recordings.newBytes + newlyReplayed;
    }

    /** They may be another client's, which costs only a needless ring. */
    private boolean hasNewCommands() {
        long before = commandPosition;
        commandPosition = cnc.commandPosition();
        return commandPosition != before && cnc.hasUnreadCommands();
    }

    @Override
    int plan() {
        // A session that ends gives commands, and may count no work.
        if (hasNewCommands()) {
            cnc.ringDriver();
        }
        if (relay.hasWoken() | hasDatagrams) {
            hasDatagrams = false;
            socket.empty();
        }
        if (!hasDeclared && System.nanoTime() - nextDeclaration >= 0) {
            hasDeclared = cnc.declareRinging(context.aeron().clientId());
            nextDeclaration = System.nanoTime() + TimeUnit.SECONDS.toNanos(1);
        }
        int millis = sessions.millisUntilPing(askWriters());
        Need need = sessions.need(recordings);
        boolean isServed = hasDeclared
                && cnc.askDriver(Occasion.RESPONSE)
                && (need == Need.MESSAGE || (need == Need.ROOM && cnc.askDriver(Occasion.ROOM)));
        millis = isServed && cnc.doAllClientsRing() ? millis : BACK_OFF;
        relay.setWanted(millis == BACK_OFF && recordings.count() > 0);
        return millis;
    }

    private int askWriters() {
        int millis = LONGEST_MILLIS;
        logs.beginRound();
        for (int index = 0; index < sessions.controlSubscriptions.size(); index++) {
            Subscription subscription = sessions.controlSubscriptions.get(index);
            for (int image = 0; image < subscription.imageCount(); image++) {
                millis = Math.min(millis, logs.ask(subscription.imageAtIndex(image)));
            }
        }
        for (int index = 0; index < recordings.count(); index++) {
            millis = Math.min(millis, logs.ask(recordings.image(index)));
        }
        return millis;
    }

    @Override
    boolean sleep(int millis) {
        hasDatagrams = poller.sleep(millis);
        return hasDatagrams;
    }

    @Override
    List<DutyCycleTracker> trackers() {
        return trackers;
    }
}
