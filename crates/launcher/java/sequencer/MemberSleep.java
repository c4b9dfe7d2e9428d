package io.aeron.archive;

import io.aeron.driver.DriverConductor;
import io.aeron.driver.DutyCycleTracker;
import io.aeron.driver.MediaDriver;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.agrona.nio.TransportPoller;

/**
 * How the loop's thread sleeps: on the driver's UDP sockets, and on a socket by which the Archive's thread wakes it.
 */
final class MemberSleep {
    /** The period of the consensus module's timers. */
    private static final int LONGEST_MILLIS = 10;

    /** A sleep is no part of their duty cycles. */
    final List<DutyCycleTracker> trackers = new ArrayList<>();

    private final AconnSocket socket = new AconnSocket("ACONN_DRIVER_SOCKET");
    private final AconnSocket wakersSocket = new AconnSocket("ACONN_WAKING_SOCKET");
    private final AconnKernel.Poller poller = new AconnKernel.Poller();
    private final AconnFields.NumberReader isBusy =
            AconnFields.numberReader(DriverConductor.class, "asyncClientCommandInFlight");
    private final DriverConductor conductor;
    private final List<Selector> selectors;
    private final AtomicBoolean isAsleep = new AtomicBoolean();

    private volatile boolean hasBeenRung;

    MemberSleep(MediaDriver.Context context, DriverConductor conductor) {
        this.conductor = conductor;
        trackers.addAll(List.of(
                context.conductorDutyCycleTracker(),
                context.senderDutyCycleTracker(),
                context.receiverDutyCycleTracker()));
        selectors = Stream.of("dataTransportPoller", "controlTransportPoller")
                .map(name -> AconnFields.get(MediaDriver.Context.class, context, name))
                .map(transports -> (Selector) AconnFields.get(TransportPoller.class, transports, "selector"))
                .toList();
        selectors.forEach(selector -> poller.add((Integer) AconnFields.get(selector.getClass(), selector, "epfd")));
        poller.addArrivals(socket.number);
    }

    /** Ends the sleep, or keeps the next from beginning. Only the Archive's thread may call it. */
    void ring() {
        hasBeenRung = true;
        if (isAsleep.get() && isAsleep.getAndSet(false)) {
            wakersSocket.wake(socket.name);
        }
    }

    /** With {@code isBrief}, it is waiting for something that does not wake it. */
    void sleep(boolean isBrief) {
        try {
            for (int index = 0; index < selectors.size(); index++) {
                // The kernel hears of a selector's new sockets only when it selects, which Aeron does only for many.
                selectors.get(index).selectNow(key -> {});
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        // Another thread resolves the driver's channels, and tells nobody when it has finished.
        int millis = isBrief || isBusy.of(conductor) != 0 ? 1 : LONGEST_MILLIS;
        long start = System.nanoTime();
        isAsleep.set(true);
        if (!hasBeenRung) {
            poller.sleep(millis);
        }
        if (!isAsleep.getAndSet(false)) {
            socket.empty();
        }
        hasBeenRung = false;
        long end = start + Math.min(System.nanoTime() - start, TimeUnit.MILLISECONDS.toNanos(millis));
        for (int index = 0; index < trackers.size(); index++) {
            trackers.get(index).update(end);
        }
    }
}
