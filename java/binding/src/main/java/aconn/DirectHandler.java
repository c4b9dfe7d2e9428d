package aconn;

import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * A handler that reads each payload in place through Agrona, as SBE's decoders do. It copies nothing, and makes no
 * garbage. Only programs that use this or {@link DirectSink} need Agrona.
 */
@FunctionalInterface
public interface DirectHandler extends EventHandler {
    /**
     * The payload is the whole of the buffer, which is empty for a notice. The buffer is emptied when this returns, so
     * a decoder that was kept fails Agrona's bounds check.
     */
    void onEvent(Event event, DirectBuffer payload);

    @Override
    default void onEvent(Event event) {
        long address = event.payloadAddress();
        if (event.directBuffer == null) {
            event.directBuffer = new UnsafeBuffer(0, 0);
        }
        UnsafeBuffer payload = (UnsafeBuffer) event.directBuffer;
        payload.wrap(address, event.length());
        try {
            onEvent(event, payload);
        } finally {
            payload.wrap(address, 0);
        }
    }
}
