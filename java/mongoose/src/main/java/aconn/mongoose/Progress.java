package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import com.telamin.mongoose.dispatch.EventToOnEventInvokeStrategy;
import com.telamin.mongoose.dispatch.EventToQueuePublisher;
import com.telamin.mongoose.dispatch.EventToQueuePublisher.NamedQueue;
import com.telamin.mongoose.dispatch.ProcessorContext;
import com.telamin.mongoose.service.CallBackType;
import com.telamin.mongoose.service.EventToInvokeStrategy;
import com.telamin.mongoose.service.error.ErrorEvent;
import com.telamin.mongoose.service.error.ErrorListener;
import com.telamin.mongoose.service.error.ErrorReporting;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;

/**
 * How far a feed's handlers have got. A marker follows each batch through every queue, and a processor's thread reaches
 * it only once the handlers have returned. Processors subscribe with this callback type, whose invoker hides markers.
 * A marker's token then waits in {@link Outputs} for the sinks.
 */
final class Progress implements CallBackType {
    private static final String NAME = "aconnCheckpointed";

    /** Mongoose's stop waits for a processor's last turn, but may go on a moment before its thread has ended. */
    private static final Duration WAIT_FOR_END = Duration.ofMillis(100);

    /** After an exception, whichever feed's event caused it, a processor takes events and handles none of them. */
    private static final Set<DataFlow> BROKEN =
            Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    /** Those of the feed whose event this thread is handling. */
    private static final ThreadLocal<Outputs> HANDLING = new ThreadLocal<>();

    /** Spares the sinks of a JVM with no such feed the look at {@link #HANDLING}. */
    private static volatile boolean exists;

    /** Mongoose reports on the processor's thread, while that processor is still the current one. */
    static final ErrorListener BREAKAGES = error -> {
        if (String.valueOf(error.getSource()).startsWith("EventQueueToEventProcessorAgent")) {
            BROKEN.add(ProcessorContext.currentProcessor());
        }
    };

    /** Told, on each processor's thread, where in the feed that is. */
    interface Watcher {
        void beforeEvent(DataFlow processor);

        /** These processors, which share a queue, have handled every event before the mark and none after it. */
        void atMark(List<DataFlow> processors, Mark mark);
    }

    private record Marker(Mark mark, AtomicInteger queuesLeft, Queue<Object> queue) {}

    final Outputs outputs = new Outputs(cause -> hold("a sink reported: " + cause));
    private final Consumer<String> onObstacle;
    private final List<Invoker> invokers = new CopyOnWriteArrayList<>();
    private volatile Watcher watcher;

    /** The queues' producer's. */
    private long markCount;

    /** Why some event will never be finished, or null. No marker is queued after that. */
    private volatile String obstacle;

    Progress(Consumer<String> onObstacle) {
        this.onObstacle = onObstacle;
        exists = true;
        ErrorReporting.getReporter().addListener(BREAKAGES);
    }

    static boolean isBroken(DataFlow processor) {
        return BROKEN.contains(processor);
    }

    void setWatcher(Watcher value) {
        watcher = value;
    }

    String obstacle() {
        return obstacle;
    }

    @Override
    public String name() {
        return NAME;
    }

    /** Null unless this thread is in a handler, with an event of a feed that stores a token. */
    static Outputs outputsOfThisThread() {
        return exists ? HANDLING.get() : null;
    }

    /** Keeps the token before an event that was not handled, until the server restarts. */
    void hold(String cause) {
        if (obstacle == null) {
            obstacle = cause;
        }
        reportObstacle();
    }

    /** For the queues' producer, which has left room for one more in each. */
    void mark(String token, EventToQueuePublisher<?> output) {
        List<NamedQueue> queues = List.copyOf(output.getTargetQueues());
        for (NamedQueue queue : queues) {
            if (!queue.name().contains(NAME)) {
                obstacle = queue.name() + " subscribed with a key of its own, instead of by the feed's name";
            }
        }
        if (obstacle != null) {
            reportObstacle();
            return;
        }
        Mark mark = new Mark(token, ++markCount);
        AtomicInteger queuesLeft = new AtomicInteger(queues.size());
        for (NamedQueue named : queues) {
            Queue<Object> queue = QueueRoom.queueOf(named);
            queue.offer(new Marker(mark, queuesLeft, queue));
        }
    }

    /** A processor's thread may have ended between a batch and its marker. One thread at a time may call this. */
    void reachMarkersLeftAtStop() {
        invokers.forEach(Invoker::reachMarkersLeft);
    }

    /** If so, the caller sees all that this processor's thread wrote. */
    static boolean hasEnded(Thread thread) {
        try {
            return thread.join(WAIT_FOR_END);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return !thread.isAlive();
        }
    }

    private void reportObstacle() {
        onObstacle.accept(obstacle);
    }

    EventToInvokeStrategy newInvoker() {
        Invoker invoker = new Invoker();
        invokers.add(invoker);
        return invoker;
    }

    /** One for each queue. */
    private final class Invoker extends EventToOnEventInvokeStrategy {
        /** Whether an event of this queue was left unhandled. Later markers in it then count for nothing. */
        private volatile boolean hasMissedEvent;

        // Both are null until the first marker, since Mongoose tells an invoker of neither.
        private Queue<Object> queue;
        private volatile Thread thread;

        @Override
        public void processEvent(Object event) {
            if (event instanceof Marker marker) {
                queue = marker.queue();
                thread = Thread.currentThread();
                reach(marker);
                return;
            }
            HANDLING.set(outputs);
            try {
                super.processEvent(event);
            } finally {
                HANDLING.set(null);
            }
        }

        private void reachMarkersLeft() {
            if (thread != null && hasEnded(thread)) {
                while (queue.peek() instanceof Marker marker) {
                    queue.remove();
                    reach(marker);
                }
            }
        }

        private void reach(Marker marker) {
            if (eventProcessorSinks.stream().anyMatch(Progress::isBroken)) {
                hasMissedEvent = true;
                hold("a handler has thrown an exception");
            }
            // Mongoose interrupts a processor to stop it, and a handler may have returned early for that.
            if (thread.isInterrupted()) {
                hasMissedEvent = true;
                obstacle = "a processor was interrupted";
            }
            if (hasMissedEvent) {
                return;
            }
            if (marker.queuesLeft().decrementAndGet() == 0) {
                outputs.noteHandled(marker.mark());
            }
            if (watcher != null) {
                watcher.atMark(eventProcessorSinks, marker.mark());
            }
        }

        @Override
        protected void dispatchEvent(Object event, DataFlow processor) {
            if (watcher != null) {
                watcher.beforeEvent(processor);
            }
            try {
                super.dispatchEvent(event, processor);
            } catch (Throwable e) {
                // The host may have replaced Mongoose's reporter, and the listener with it.
                BROKEN.add(processor);
                if (eventProcessorSinks.size() == 1) {
                    throw e;
                }
                // Given the exception, Mongoose would give the queue's other processors this event twice, or never.
                ErrorReporting.report(NAME, "a handler has thrown an exception", e, ErrorEvent.Severity.ERROR);
            }
        }

        @Override
        public void deregisterProcessor(DataFlow processor) {
            if (eventProcessorSinks.contains(processor)) {
                hasMissedEvent = true;
                obstacle = "a processor has left, and will not handle what follows";
            }
            super.deregisterProcessor(processor);
        }
    }
}
