package aconn.mongoose;

import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.input.SubscriptionManager;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.MessageSink;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** A slow processor: it stalls for longer than Mongoose waits on a full queue. */
public final class Forward extends ObjectEventHandlerNode {
    /** Gets the prefix, a space and the text, and may hold the handler up or throw. */
    static volatile Consumer<String> before = text -> {};

    static volatile Consumer<SubscriptionManager> onStart = subscriptions -> {};

    private MessageSink<Object> sink;
    private String prefix = "";
    private int handled;

    public void setPrefix(String value) {
        prefix = value;
    }

    @ServiceRegistered
    public void sinkRegistered(MessageSink<Object> registered, String name) {
        sink = registered;
    }

    @Override
    public void start() {
        onStart.accept(getContext().getSubscriptionManager());
    }

    @Override
    protected boolean handleEvent(Object event) {
        if (++handled % 1000 == 0) {
            LockSupport.parkNanos(50_000_000);
        }
        if (event instanceof String text) {
            before.accept(prefix + " " + text);
            sink.accept(prefix + text);
        } else if (event instanceof byte[] bytes) {
            sink.accept(bytes);
        } else if (event.getClass().getName().startsWith("aconn.")) {
            sink.accept("not for handlers: " + event);
        }
        return true;
    }
}
