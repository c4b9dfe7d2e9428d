package io.aeron.archive;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;

/**
 * Lets a datagram end the parks of a thread that is backing off. Java sleeps on a socket only for whole milliseconds,
 * and Aeron's own clients need shorter naps. Without this, one of those would slow every flush down.
 */
final class AconnRelay {
    private final AconnKernel.Poller poller = new AconnKernel.Poller();
    private final AtomicBoolean hasWoken = new AtomicBoolean();
    private final Thread relay = new Thread(this::run, "aconn-relay");
    /** Null while it sleeps on the socket itself. */
    private volatile Thread parker;

    AconnRelay(AconnSocket socket) {
        poller.addArrivals(socket.number);
        relay.setDaemon(true);
        relay.start();
    }

    /** Whether the calling thread's parks are to be ended from now on. */
    void setWanted(boolean isWanted) {
        if (isWanted != (parker != null)) {
            parker = isWanted ? Thread.currentThread() : null;
            LockSupport.unpark(relay);
        }
    }

    /** Whether a datagram has come since the last call. */
    boolean hasWoken() {
        return hasWoken.get() && hasWoken.getAndSet(false);
    }

    private void run() {
        while (true) {
            if (parker == null) {
                LockSupport.park();
            } else if (poller.sleep(-1)) {
                hasWoken.set(true);
                LockSupport.unpark(parker);
            }
        }
    }
}
