package aconn.mongoose;

/**
 * A processor whose state a {@link StateStore} keeps. Both methods are called on the processor's own thread, except
 * that the last snapshot is taken once the server's stop has ended that thread.
 */
public interface Stateful {
    /** The state as it is now, in an array that the processor will not change. It is called between two events. */
    byte[] saveState() throws Exception;

    /** Takes on what {@link #saveState} once gave. It is called before any event, and only if something is stored. */
    void restoreState(byte[] state) throws Exception;
}
