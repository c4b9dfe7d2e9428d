package example;

import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.MessageSink;
import java.util.Locale;

/** A processor that sends the feed's text to the sink in capitals. */
public final class Shout extends ObjectEventHandlerNode {
    private MessageSink<String> sink;

    @ServiceRegistered
    public void sinkRegistered(MessageSink<String> registered, String name) {
        sink = registered;
    }

    @Override
    protected boolean handleEvent(Object event) {
        if (event instanceof String text) {
            sink.accept(text.toUpperCase(Locale.ROOT));
        }
        return true;
    }
}
