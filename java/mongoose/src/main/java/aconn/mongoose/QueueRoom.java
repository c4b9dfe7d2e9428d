package aconn.mongoose;

import com.telamin.mongoose.dispatch.EventToQueuePublisher;
import com.telamin.mongoose.dispatch.EventToQueuePublisher.NamedQueue;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.Queue;

/** How much a feed may publish. Mongoose drops an event that finds a queue full, or no queue at all. */
final class QueueRoom {
    // By reflection, because the queue's package differs between releases of Mongoose.
    private static final MethodHandle QUEUE;
    private static final MethodHandle REMAINING_CAPACITY;

    static {
        try {
            MethodHandles.Lookup lookup = MethodHandles.lookup();
            Method queue = NamedQueue.class.getMethod("targetQueue");
            MethodHandle room =
                    lookup.findVirtual(queue.getReturnType(), "remainingCapacity", MethodType.methodType(int.class));
            QUEUE = lookup.unreflect(queue).asType(MethodType.methodType(Queue.class, NamedQueue.class));
            REMAINING_CAPACITY = MethodHandles.filterReturnValue(lookup.unreflect(queue), room);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("this release of Mongoose does not show how full its queues are", e);
        }
    }

    private QueueRoom() {}

    @SuppressWarnings("unchecked")
    static Queue<Object> queueOf(NamedQueue queue) {
        try {
            return (Queue<Object>) QUEUE.invokeExact(queue);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }

    static int of(EventToQueuePublisher<?> output) {
        int least = -1;
        for (NamedQueue queue : output.getTargetQueues()) {
            try {
                int room = (int) REMAINING_CAPACITY.invokeExact(queue);
                least = least < 0 ? room : Math.min(least, room);
            } catch (Throwable e) {
                throw new IllegalStateException(e);
            }
        }
        return Math.max(least, 0);
    }
}
