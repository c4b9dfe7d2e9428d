package aconn.mongoose;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.MessageSink;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;

/** A processor whose state is every message that it has had. It passes each on, if there is a sink. */
public final class Tally extends ObjectEventHandlerNode implements Stateful {
    /** Gets each message, and "save" and "restore". It may hold the processor up, or throw. */
    static volatile Consumer<String> before = step -> {};

    private final ConcurrentLinkedQueue<String> messages = new ConcurrentLinkedQueue<>();
    private String store = "";
    private List<String> feeds = List.of();
    private MessageSink<Object> sink;

    public void setStore(String value) {
        store = value;
    }

    public void setFeeds(List<String> value) {
        feeds = value;
    }

    static List<String> messagesOf(byte[] state) {
        return new String(state, UTF_8).lines().toList();
    }

    @ServiceRegistered
    public void storeRegistered(StateStore registered, String name) {
        if (name.equals(store)) {
            registered.keep(this);
        }
    }

    @ServiceRegistered
    public void sinkRegistered(MessageSink<Object> registered, String name) {
        sink = registered;
    }

    @Override
    public void start() {
        feeds.forEach(getContext().getSubscriptionManager()::subscribeToNamedFeed);
    }

    @Override
    protected boolean handleEvent(Object event) {
        if (event instanceof String text) {
            messages.add(text);
            before.accept(text);
            if (sink != null) {
                sink.accept(text);
            }
        }
        return true;
    }

    @Override
    public byte[] saveState() {
        before.accept("save");
        return String.join("\n", messages).getBytes(UTF_8);
    }

    @Override
    public void restoreState(byte[] state) {
        before.accept("restore");
        messages.addAll(messagesOf(state));
    }
}
