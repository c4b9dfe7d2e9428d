package aconn.mongoose;

import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.MessageSink;
import java.util.concurrent.locks.LockSupport;

/** A slow processor: it stalls for longer than Mongoose waits on a full queue. */
public final class Forward extends ObjectEventHandlerNode {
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
    protected boolean handleEvent(Object event) {
        if (++handled % 1000 == 0) {
            LockSupport.parkNanos(50_000_000);
        }
        if (event instanceof String text) {
            sink.accept(prefix + text);
        } else if (event instanceof byte[] bytes) {
            sink.accept(bytes);
        } else if (event instanceof AeronEvent wrapped) {
            sink.accept(wrapped.kind() + " " + wrapped.payload() + " " + wrapped.checkpoint());
        }
        return true;
    }
}
