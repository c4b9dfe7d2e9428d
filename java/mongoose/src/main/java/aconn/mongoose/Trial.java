package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import com.telamin.fluxtion.runtime.DefaultEventProcessor;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.mongoose.dispatch.EventFlowManager;
import com.telamin.mongoose.dispatch.EventToQueuePublisher;
import com.telamin.mongoose.dispatch.ProcessorContext;
import com.telamin.mongoose.dutycycle.EventQueueToEventProcessor;
import com.telamin.mongoose.service.CallBackType;
import com.telamin.mongoose.service.EventSourceKey;
import com.telamin.mongoose.service.EventSubscriptionKey;
import com.telamin.mongoose.service.error.ErrorEvent;
import com.telamin.mongoose.service.error.ErrorListener;
import com.telamin.mongoose.service.error.ErrorReporter;
import com.telamin.mongoose.service.error.ErrorReporting;
import com.telamin.mongoose.service.extension.AbstractAgentHostedEventSourceService;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.IntStream;

/**
 * Tries {@link QueueRoom} and {@link Progress} on Mongoose's real queues, with a feed and a processor that belong to no
 * server. The calling thread plays both their parts. Each trial throws if something that those rely on does not hold.
 */
final class Trial {
    private static final String NAME = "aconn-trial";
    private static final String POISON = "poison";

    /** The most events that a trial queues, should queues have become very long. */
    private static final int MAX_EVENTS = 1 << 16;

    private final EventFlowManager manager = new EventFlowManager();
    private final ToyFeed feed = new ToyFeed();
    private final List<Object> handled = new ArrayList<>();
    private final DataFlow processor = new DefaultEventProcessor(new ToyHandler());
    private EventQueueToEventProcessor reader;

    /** Held, since the JDK forgets the level of a logger that nothing holds. */
    private Logger readersLog;

    private Trial() {
        feed.setEventFlowManager(manager, NAME);
        processor.init();
    }

    static void ofQueues() throws Exception {
        Trial trial = new Trial();
        EventToQueuePublisher<Object> output = trial.feed.output();
        require(QueueRoom.of(output) == 0, "a feed with no subscriber has no room");
        trial.subscribe(CallBackType.ON_EVENT_CALL_BACK);
        int room = QueueRoom.of(output);
        require(room > 1, "a subscriber's queue has room");
        List<Integer> events = IntStream.range(0, Math.min(room, MAX_EVENTS)).boxed().toList();
        events.forEach(output::publish);
        require(QueueRoom.of(output) == room - events.size(), "each event takes one place in a queue");
        trial.drain();
        require(trial.handled.equals(events), "all events that had room are handled, in order");
        require(QueueRoom.of(output) == room, "a handled event gives its place back");
    }

    static void ofProgress() throws Exception {
        Trial trial = new Trial();
        EventToQueuePublisher<Object> output = trial.feed.output();
        Progress progress = new Progress(obstacle -> {});
        trial.manager.registerEventMapperFactory(progress::newInvoker, progress);
        trial.subscribe(progress);
        output.publish("event");
        progress.mark("token", output);
        require(progress.obstacle() == null, "a queue's name shows how its processors subscribed");
        require(progress.outputs.confirmedToken() == null, "a marker waits in its queue");
        trial.drain();
        require(trial.handled.equals(List.of("event")), "handlers get events, and no marker");
        require("token".equals(progress.outputs.confirmedToken()), "a marker is reached after the events before it");

        // Another feed's event can break a processor, and only Mongoose's report tells of that.
        Trial other = new Trial();
        other.subscribe(CallBackType.ON_EVENT_CALL_BACK);
        other.feed.output().publish(POISON);
        ErrorReporter real = ErrorReporting.getReporter();
        ErrorReporting.setReporter(new Diversion(real, Thread.currentThread()));
        try {
            other.drain();
        } finally {
            ErrorReporting.setReporter(real);
            ProcessorContext.removeCurrentProcessor();
        }
        require(Progress.isBroken(other.processor), "a handler's exception is reported, with its processor");
    }

    private static void require(boolean holds, String what) {
        if (!holds) {
            throw new IllegalStateException("it does not hold that " + what);
        }
    }

    private void subscribe(CallBackType type) throws ReflectiveOperationException {
        readersLog = Logger.getLogger("EventQueueToEventProcessorAgent.%1$s/%1$s/%2$s".formatted(NAME, type.name()));
        readersLog.setLevel(Level.OFF);
        // By reflection, because the package of its second parameter, an Agent, differs between releases of Mongoose.
        for (Method method : EventFlowManager.class.getMethods()) {
            if (method.getName().equals("getMappingAgent") && method.getParameterCount() == 2) {
                Object key = new EventSubscriptionKey<>(new EventSourceKey<>(NAME), type);
                reader = (EventQueueToEventProcessor) method.invoke(manager, key, feed);
                reader.registerProcessor(processor);
                return;
            }
        }
        throw new NoSuchMethodException("EventFlowManager.getMappingAgent");
    }

    private void drain() throws Exception {
        int turns = 0;
        while (reader.doWork() > 0) {
            require(turns++ <= MAX_EVENTS, "a queue can be drained");
        }
    }

    private static final class ToyFeed extends AbstractAgentHostedEventSourceService<Object> {
        ToyFeed() {
            super(NAME);
        }

        EventToQueuePublisher<Object> output() {
            return output;
        }

        @Override
        public int doWork() {
            return 0;
        }
    }

    private final class ToyHandler extends ObjectEventHandlerNode {
        @Override
        protected boolean handleEvent(Object event) {
            if (event.equals(POISON)) {
                // Mongoose pauses and tries again after an exception, but not after an error.
                throw new AssertionError(NAME);
            }
            handled.add(event);
            return true;
        }
    }

    /** Keeps the trial's report from the host's log and listeners, and passes on those of other threads. */
    private record Diversion(ErrorReporter real, Thread trial) implements ErrorReporter {
        @Override
        public void report(ErrorEvent event) {
            if (Thread.currentThread() == trial) {
                Progress.BREAKAGES.onError(event);
            } else {
                real.report(event);
            }
        }

        @Override
        public void addListener(ErrorListener listener) {
            real.addListener(listener);
        }

        @Override
        public void removeListener(ErrorListener listener) {
            real.removeListener(listener);
        }

        @Override
        public List<ErrorEvent> recent(int limit) {
            return real.recent(limit);
        }
    }
}
