import aconn.mongoose.AeronArchiveEventSource;
import aconn.mongoose.AeronEvent;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/**
 * Where a feed's processor meets the task that reads. The handler holds each event until a task has noted it, so the
 * rest wait in Mongoose's queue and in Aeron, as they do for a slow processor.
 */
public final class Inbox {
    /** YAML makes the handler and the mapper, which find their inbox here. */
    private static final List<Inbox> ALL = new CopyOnWriteArrayList<>();

    /** A feed's failure is not an event, so a task that waits looks for one this often. */
    private static final long LOOK_MILLIS = 10;

    final int id;
    private final AtomicLong published = new AtomicLong();
    private long taken;
    private AeronEvent held;
    private boolean mustThrow;
    private boolean isClosed;
    private String token;

    /** Counts what the feed publishes, so that its failure is answered only after those events. */
    public static final class Counter implements Function<Object, Object> {
        private Inbox inbox;

        public Counter() {}

        public void setId(int id) {
            inbox = ALL.get(id);
        }

        @Override
        public Object apply(Object event) {
            inbox.published.incrementAndGet();
            return event;
        }
    }

    /** The processor. */
    public static final class Handler extends ObjectEventHandlerNode {
        private Inbox inbox;

        public Handler() {}

        public void setId(int id) {
            inbox = ALL.get(id);
        }

        @Override
        protected boolean handleEvent(Object event) {
            if (event instanceof AeronEvent wrapped) {
                inbox.hold(wrapped);
            }
            return true;
        }
    }

    Inbox() {
        synchronized (ALL) {
            id = ALL.size();
            ALL.add(this);
        }
    }

    private synchronized void hold(AeronEvent event) {
        held = event;
        notifyAll();
        try {
            while (held != null && !isClosed) {
                wait();
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
        if (mustThrow) {
            throw new IllegalStateException("the handler was told to throw");
        }
    }

    /** Waits for the next event, which the handler then holds until {@link #finish}. */
    synchronized AeronEvent next(AeronArchiveEventSource feed, long millis) throws Failure, InterruptedException {
        long start = System.nanoTime();
        while (held == null || isClosed) {
            String error = feed.getLastError();
            if (isClosed) {
                throw new Failure("CLOSED", "");
            } else if (!error.isEmpty() && taken == published.get()) {
                throw Failure.of(error);
            } else if ((System.nanoTime() - start) / 1_000_000 >= millis) {
                throw new Failure("TIMED_OUT", "");
            }
            wait(LOOK_MILLIS);
        }
        return held;
    }

    synchronized void finish(boolean byThrowing) {
        if (!byThrowing) {
            token = held.token();
        }
        mustThrow = byThrowing;
        held = null;
        taken++;
        notifyAll();
    }

    /** That of the last event which the handler finished, or null. */
    synchronized String token() {
        return token;
    }

    synchronized void close() {
        isClosed = true;
        notifyAll();
    }
}
