package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import com.telamin.mongoose.dispatch.EventToOnEventInvokeStrategy;
import com.telamin.mongoose.dispatch.EventToQueuePublisher;
import com.telamin.mongoose.dispatch.EventToQueuePublisher.NamedQueue;
import com.telamin.mongoose.dispatch.ProcessorContext;
import com.telamin.mongoose.service.CallBackType;
import com.telamin.mongoose.service.EventToInvokeStrategy;
import com.telamin.mongoose.service.error.ErrorReporting;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * How far a feed's handlers have got. A marker follows each batch through every queue, and a processor's thread reaches
 * it only once the handlers have returned. Processors subscribe with this callback type, whose invoker hides markers.
 */
final class Progress implements CallBackType {
    private static final String NAME = "aconnCheckpointed";

    /** After an exception, whichever feed's event caused it, a processor takes events and handles none of them. */
    private static final Set<DataFlow> BROKEN =
            Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    static {
        // Mongoose reports on the processor's thread, while that processor is still the current one.
        ErrorReporting.getReporter().addListener(error -> {
            if (String.valueOf(error.getSource()).startsWith("EventQueueToEventProcessorAgent")) {
                BROKEN.add(ProcessorContext.currentProcessor());
            }
        });
    }

    private record Marker(String token, AtomicInteger queuesLeft) {}

    private final Problems problems;
    private volatile String finished;

    /** Why some event will never be finished, or null. */
    private volatile String obstacle;

    Progress(Problems problems) {
        this.problems = problems;
    }

    @Override
    public String name() {
        return NAME;
    }

    /** The token of the last marker that every processor has reached, or null. */
    String finished() {
        return finished;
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
        Marker marker = new Marker(token, new AtomicInteger(queues.size()));
        queues.forEach(queue -> QueueRoom.queueOf(queue).offer(marker));
    }

    private void reportObstacle() {
        problems.report("stores no more checkpoints", obstacle);
    }

    EventToInvokeStrategy newInvoker() {
        return new Invoker();
    }

    /** One for each queue. */
    private final class Invoker extends EventToOnEventInvokeStrategy {
        @Override
        public void processEvent(Object event) {
            if (!(event instanceof Marker marker)) {
                super.processEvent(event);
                return;
            }
            if (eventProcessorSinks.stream().anyMatch(BROKEN::contains)) {
                obstacle = "a handler has thrown an exception";
            }
            if (obstacle != null) {
                reportObstacle();
            } else if (marker.queuesLeft().decrementAndGet() == 0) {
                finished = marker.token();
            }
        }

        @Override
        protected void dispatchEvent(Object event, DataFlow processor) {
            try {
                super.dispatchEvent(event, processor);
            } catch (Throwable e) {
                // The host may have replaced Mongoose's reporter, and the listener with it.
                BROKEN.add(processor);
                throw e;
            }
        }

        @Override
        public void deregisterProcessor(DataFlow processor) {
            if (eventProcessorSinks.contains(processor)) {
                obstacle = "a processor has left, and will not handle what follows";
            }
            super.deregisterProcessor(processor);
        }
    }
}
