package aconn;

import aconn.Abi.EventLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.time.Duration;
import java.util.Objects;

/** Reads one Aeron stream, live or from the Archive. */
public final class Source extends Handle {
    /** The most events in one poll, whatever {@code fragmentLimit} is. */
    private static final int MAX_EVENTS = 1024;

    /**
     * Not final, so that the JIT compiler cannot inline through it. Inlined into a caller's loop, a handler's reads lie
     * deeper than the compiler will follow, and each becomes several calls.
     */
    private static MethodHandle delivery = findDeliver();

    private final Block events = new Block(MAX_EVENTS * EventLayout.SIZE);
    private final Event view = new Event(this);

    /** The events from {@code next} up to {@code count} have been read from the library and not yet delivered. */
    private int next;

    private int count;

    /** How many of the batch a token covers: {@code next}, or one fewer if the handler has just thrown. */
    private int done;

    /** Made when the first token is taken. */
    private Block token;

    private Source(String json) {
        this(create(Native.SOURCE, LogReader.Subject.SOURCE, json));
    }

    Source(long pointer) {
        super(Native.SOURCE, pointer);
    }

    /**
     * Returns once the subscription exists or the recording is found. It never waits for a publisher.
     *
     * @throws ConnectorException with the cause
     */
    public static Source open(SourceConfig config) {
        return open(config.toJson());
    }

    /** As {@link #open(SourceConfig)}, from the JSON object that the C API takes. */
    public static Source open(String json) {
        return PlatformThreads.call(() -> PrivateArchive.adopt(new Source(json), json));
    }

    /** Says that the host is ready. With {@code cacheEventLog}, delivery begins with what was kept. */
    public void startComplete() {
        Gate.Lease lease = gate.enter();
        try {
            unlessFailed(Native.call(Native.START_COMPLETE, pointer, 0, 0, 0));
        } finally {
            gate.leave(lease);
        }
    }

    /** As {@link #poll(EventHandler, int)}, limited only by {@code fragmentLimit}. */
    public int poll(EventHandler handler) {
        return poll(handler, MAX_EVENTS);
    }

    /**
     * Hands up to {@code limit} events to the handler, and returns how many. It never waits, and allocates nothing.
     *
     * <p>If the handler throws, so does this, and the next poll goes on with the following event. Publishers count a
     * batch as unread until the next poll, await or close; a limit of 0 only gives the batch back.
     *
     * @throws ConnectorException once the source has failed for good and every event before that has been delivered
     */
    public int poll(EventHandler handler, int limit) {
        Objects.requireNonNull(handler, "handler");
        if (limit < 0) {
            throw new IllegalArgumentException("the limit is negative: " + limit);
        }
        Gate.Lease lease = gate.enter();
        try {
            if (next == count) {
                int capacity = Math.min(limit, MAX_EVENTS);
                long read = unlessFailed(Native.call(Native.POLL, pointer, events.address, capacity, 0));
                if (read <= 0) {
                    return 0;
                }
                next = 0;
                done = 0;
                count = (int) read;
            }
            return (int) delivery.invokeExact(this, handler, Math.min(limit, count - next));
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        } finally {
            gate.leave(lease);
        }
    }

    private static MethodHandle findDeliver() {
        try {
            MethodType type = MethodType.methodType(int.class, EventHandler.class, int.class);
            return MethodHandles.lookup().findVirtual(Source.class, "deliver", type);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("deliver", e);
        }
    }

    private int deliver(EventHandler handler, int wanted) {
        Event event = view;
        long first = events.address + (long) next * EventLayout.SIZE;
        int delivered = 0;
        int unfinished = 1;
        event.lend();
        try {
            while (delivered < wanted) {
                event.moveTo(first + (long) delivered++ * EventLayout.SIZE);
                handler.onEvent(event);
            }
            unfinished = 0;
            return delivered;
        } finally {
            event.expire();
            next += delivered;
            if (delivered > 0) {
                done = next - unfinished;
            }
        }
    }

    /**
     * A token for {@link SourceConfig#checkpoint}, which resumes just after the last event that a handler finished.
     * Before any poll it is the starting point. If the handler threw, that event is left out until a poll goes on.
     *
     * @throws ConnectorException with {@link Status#INVALID_STATE} in LIVE mode
     * @throws IllegalStateException inside a handler, which has {@link Event#checkpointToken}
     */
    public String checkpointToken() {
        if (view.isLentToThisThread()) {
            throw new IllegalStateException("inside a handler, take the token from the event");
        }
        Gate.Lease lease = gate.enter();
        try {
            return takeToken(done);
        } finally {
            gate.leave(lease);
        }
    }

    /** For the handler's thread, which is inside the gate. */
    String tokenAfter(long record) {
        return takeToken((record - events.address) / EventLayout.SIZE + 1);
    }

    private String takeToken(long eventsDone) {
        if (token == null) {
            token = new Block(Abi.CHECKPOINT_MAX);
        }
        long length = unlessFailed(Native.call(Native.CHECKPOINT, pointer, eventsDone, token.address, token.size));
        return token.ascii((int) length);
    }

    /** Waits until the next poll has an event. False if the time ran out, or the thread is interrupted. */
    public boolean await(Duration timeout) {
        return waitFor(Native.WAIT, timeout);
    }

    /**
     * A file descriptor for an event loop such as Netty's epoll or io_uring. It is readable until a poll finds nothing,
     * and lasts until {@link #close}. Never read or close it.
     */
    public int fileDescriptor() {
        Gate.Lease lease = gate.enter();
        try {
            return (int) unlessFailed(Native.call(Native.FD, pointer, 0, 0, 0));
        } finally {
            gate.leave(lease);
        }
    }

    @Override
    boolean isReady() {
        return next < count;
    }

    /** The totals so far. */
    public SourceMetrics metrics() {
        return SourceMetrics.of(readMetrics(SourceMetrics.FIELDS));
    }
}
