package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import aconn.mongoose.AeronMessage;
import aconn.mongoose.StateFile;
import aconn.mongoose.Stateful;
import com.telamin.fluxtion.runtime.annotations.runtime.ServiceRegistered;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.fluxtion.runtime.output.MessageSink;
import java.util.Map;
import java.util.TreeMap;

/** Adds up trades such as "ACME 100", and sends each symbol's new total. */
public final class Totals extends ObjectEventHandlerNode implements Stateful {
    private final Map<String, Long> totals = new TreeMap<>();
    private long sentCount;
    private MessageSink<AeronMessage> sink;

    @ServiceRegistered("totals-state")
    public void storeRegistered(StateFile store) {
        store.keep(this);
    }

    @ServiceRegistered("totals")
    public void sinkRegistered(MessageSink<AeronMessage> registered) {
        sink = registered;
    }

    @Override
    protected boolean handleEvent(Object event) {
        if (event instanceof String trade && trade.matches("\\w+ -?\\d{1,9}")) {
            String[] words = trade.split(" ");
            long total = totals.merge(words[0], Long.parseLong(words[1]), Long::sum);
            sink.accept(new AeronMessage(words[0] + " " + total, ++sentCount));
        }
        return true;
    }

    @Override
    public byte[] saveState() {
        StringBuilder text = new StringBuilder().append(sentCount);
        totals.forEach((symbol, total) -> text.append(" " + symbol + " " + total));
        return text.toString().getBytes(UTF_8);
    }

    @Override
    public void restoreState(byte[] state) {
        String[] words = new String(state, UTF_8).split(" ");
        sentCount = Long.parseLong(words[0]);
        for (int index = 1; index < words.length; index += 2) {
            totals.put(words[index], Long.parseLong(words[index + 1]));
        }
    }
}
