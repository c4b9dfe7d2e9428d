package aconn;

/** Takes a poll's events, in order. */
@FunctionalInterface
public interface EventHandler {
    /** The event is valid only during this call, and only on this thread. */
    void onEvent(Event event);
}
