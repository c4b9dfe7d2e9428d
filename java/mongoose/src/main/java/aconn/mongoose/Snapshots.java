package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;

/**
 * Takes a processor's snapshots and stores them, one at a time. A snapshot is taken on the processor's thread when that
 * is at a marker of every feed. It is stored from another thread, once each feed has confirmed the mark that it holds,
 * since a restart from it will never give the output before those marks again.
 */
final class Snapshots {
    private static final long TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
    private static final long RETRY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    private static final Duration WAIT_AT_STOP = Duration.ofSeconds(10);

    /** Where snapshots go. */
    interface Storage {
        void store(Snapshot snapshot) throws Exception;

        void release() throws Exception;
    }

    private record Keeper(DataFlow processor, Stateful state, Thread thread) {}

    private record Taken(Snapshot snapshot, Map<Member, Mark> marks) {}

    /** One feed's part. */
    final class Member implements Progress.Watcher {
        private final String feed;
        private final Progress progress;
        private final AtomicBoolean isMarkerWanted = new AtomicBoolean(true);
        private volatile Runnable afterLastSnapshot = () -> {};

        /** The last that the processor has reached, or null. */
        private volatile Mark reached;

        /** Whether the state has events from beyond {@link #reached}. It is the processor's thread's. */
        private boolean isWithinBatch;

        private Member(String feed, Progress progress) {
            this.feed = feed;
            this.progress = progress;
        }

        /** The feed has stopped by then. */
        void setAfterLastSnapshot(Runnable action) {
            afterLastSnapshot = action;
        }

        /** Null until the feed's starting point is stored. */
        String storedToken() {
            return storedTokens.get(feed);
        }

        /**
         * A feed reads nothing until its starting point is stored, or a restart could pick a later recording. Its first
         * marker goes before any event, so that a stop can find the processor's queue.
         */
        boolean mayRead() {
            return storedToken() != null && (reached != null && !isAligning || isHalted());
        }

        /** Whether the feed must queue a marker even if it has read nothing. True once for each request. */
        boolean takeRequestForMarker() {
            return isMarkerWanted.get() && isMarkerWanted.getAndSet(false);
        }

        @Override
        public void beforeEvent(DataFlow processor) {
            if (processor == keeper.processor()) {
                isWithinBatch = true;
            }
        }

        @Override
        public void atMark(List<DataFlow> processors, Mark mark) {
            if (processors.contains(keeper.processor())) {
                isWithinBatch = false;
                reached = mark;
                takeIfDue();
            }
        }

        private boolean hasMoved() {
            Mark mark = reached;
            return mark != null && !mark.token().equals(storedToken());
        }
    }

    private final Storage storage;
    private final long pauseNanos;
    private final Problems problems;
    private final List<Member> members = new CopyOnWriteArrayList<>();

    /** Held by the thread that stores, so that one which is started again waits for the one before it. */
    private final Object storing = new Object();

    private volatile Map<String, String> storedTokens;
    private volatile Keeper keeper = new Keeper(null, null, null);
    private volatile Thread thread;
    private volatile boolean hasFailed;
    private volatile boolean isLastWanted;

    // The storing thread sets isDue, and only while nothing is taken. The processor's thread clears it.
    private volatile boolean isDue;
    private volatile Taken taken;

    /** Busy feeds might never be at markers all at once. So they stop reading until the processor has drained them. */
    private volatile boolean isAligning;

    Snapshots(Storage storage, Map<String, String> storedTokens, long pauseMillis, Problems problems) {
        this.storage = storage;
        this.storedTokens = storedTokens;
        this.problems = problems;
        pauseNanos = TimeUnit.MILLISECONDS.toNanos(pauseMillis);
    }

    Map<String, String> storedTokens() {
        return storedTokens;
    }

    /** Null until {@link #keep}. */
    DataFlow processor() {
        return keeper.processor();
    }

    /** Called on the processor's thread. */
    void keep(DataFlow processor, Stateful state) {
        keeper = new Keeper(processor, state, Thread.currentThread());
    }

    /** True once the server is stopping, and false if only the store is. */
    boolean hasProcessorEnded() {
        return keeper.thread() != null && Progress.hasEnded(keeper.thread());
    }

    Member join(String feed, Progress progress) {
        Member member = new Member(feed, progress);
        members.add(member);
        progress.setWatcher(member);
        return member;
    }

    /** No more snapshots are taken. */
    void halt() {
        hasFailed = true;
    }

    /** Once a feed has missed an event, no token of its own fits the state again. */
    private boolean isHalted() {
        return hasFailed || members.stream().anyMatch(member -> member.progress.obstacle() != null);
    }

    private void takeIfDue() {
        if (!isDue || isHalted() || members.stream().noneMatch(Member::hasMoved)) {
            isAligning = false;
        } else if (members.stream().anyMatch(member -> member.isWithinBatch)) {
            isAligning = true;
        } else {
            take();
            isAligning = false;
        }
    }

    private void take() {
        Map<String, String> tokens = new HashMap<>(storedTokens);
        Map<Member, Mark> marks = new HashMap<>();
        for (Member member : members) {
            if (member.reached != null) {
                tokens.put(member.feed, member.reached.token());
                marks.put(member, member.reached);
            }
        }
        try {
            Taken next = new Taken(new Snapshot(keeper.state().saveState(), tokens), marks);
            synchronized (this) {
                taken = next;
                isDue = false;
            }
        } catch (Throwable e) {
            // Mongoose would try the marker again, and take the processor for broken.
            hasFailed = true;
            problems.report("stores no more snapshots", "saveState failed: " + e);
        }
    }

    synchronized void start() {
        if (thread == null) {
            thread = Thread.ofPlatform().daemon().name("aconn-state").unstarted(this::run);
            thread.start();
        }
    }

    /** Stores a snapshot that is confirmed. Once the processor has ended and its feeds have stopped, it takes a last one. */
    void stop(boolean hasProcessorEnded) {
        Thread ending;
        synchronized (this) {
            isLastWanted = hasProcessorEnded;
            ending = thread;
            thread = null;
        }
        boolean wasInterrupted = Thread.interrupted();
        try {
            if (ending != null && !ending.join(WAIT_AT_STOP)) {
                problems.report("has stopped", "it is still storing a snapshot");
            }
        } catch (InterruptedException e) {
            wasInterrupted = true;
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private void run() {
        synchronized (storing) {
            long storedAt = System.nanoTime() - pauseNanos;
            while (thread == Thread.currentThread()) {
                if (storeIfConfirmed()) {
                    storedAt = System.nanoTime();
                }
                if (System.nanoTime() - storedAt >= pauseNanos || isFeedWaitingToStart()) {
                    askForSnapshot();
                }
                reportObstacles();
                LockSupport.parkNanos(TICK_NANOS);
            }
            if (isLastWanted) {
                storeLast();
            } else {
                storeIfConfirmed();
            }
            try {
                storage.release();
            } catch (Exception e) {
                problems.report("did not close cleanly", e);
            }
        }
    }

    /** The processor's thread has ended, so this one does its part. */
    private void storeLast() {
        isDue = false;
        members.forEach(member -> member.progress.reachMarkersLeftAtStop());
        storeIfConfirmed();
        // The last event may have been another feed's, and then no marker has shown how its handler ended.
        boolean isSound = !isHalted() && !Progress.isBroken(keeper.processor()) && !keeper.thread().isInterrupted();
        boolean hasToken = members.stream().anyMatch(member -> member.reached != null || member.storedToken() != null);
        if (isSound && hasToken && members.stream().noneMatch(member -> member.isWithinBatch)) {
            take();
            storeIfConfirmed();
        }
        members.forEach(member -> member.afterLastSnapshot.run());
    }

    private boolean isFeedWaitingToStart() {
        return members.stream().anyMatch(member -> member.storedToken() == null && member.reached != null);
    }

    private synchronized void askForSnapshot() {
        if (taken == null && !isDue) {
            isDue = true;
            // The feeds may have fallen quiet since the last snapshot was taken.
            if (members.stream().anyMatch(Member::hasMoved)) {
                members.forEach(member -> member.isMarkerWanted.set(true));
            }
        }
    }

    private boolean storeIfConfirmed() {
        Taken next = taken;
        if (next == null || !next.marks().entrySet().stream()
                .allMatch(mark -> mark.getKey().progress.outputs.hasConfirmed(mark.getValue()))) {
            return false;
        }
        try {
            storage.store(next.snapshot());
        } catch (Throwable e) {
            problems.report("keeps trying to store its snapshot", e);
            LockSupport.parkNanos(RETRY_NANOS);
            return false;
        }
        storedTokens = next.snapshot().tokens();
        taken = null;
        return true;
    }

    private void reportObstacles() {
        for (Member member : members) {
            String obstacle = member.progress.obstacle();
            if (obstacle != null && !hasFailed) {
                hasFailed = true;
                problems.report("stores no more snapshots", "in feed " + member.feed + ", " + obstacle);
            }
        }
    }
}
