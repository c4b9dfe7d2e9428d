package io.aeron.archive;

import io.aeron.archive.AconnCnc.Occasion;
import io.aeron.driver.DriverConductor;
import io.aeron.driver.DutyCycleTracker;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.status.SystemCounterDescriptor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.invoke.VarHandle;
import java.nio.channels.Selector;
import java.util.List;
import java.util.stream.Stream;
import org.agrona.concurrent.Agent;
import org.agrona.concurrent.CompositeAgent;
import org.agrona.nio.TransportPoller;

/**
 * The idle strategy of the Java driver that the Archive starts. It sleeps on its UDP sockets, and on a doorbell that
 * is like that of {@code aconn driver}, so its clients cannot tell the two apart.
 */
final class AconnDriverSleep extends AconnSleep {
    private final List<DutyCycleTracker> trackers;
    private final AconnCnc cnc;
    private final AconnStreams streams;
    /** Aeron's own, for data and for control messages. */
    private final List<Selector> selectors;

    private long responsePosition;
    private long receivedBytes;

    /** {@code agents} are those of the driver's one thread. */
    AconnDriverSleep(MediaDriver.Context context, Agent agents) {
        super(new AconnSocket("ACONN_DRIVER_SOCKET"));
        trackers = List.of(
                context.conductorDutyCycleTracker(),
                context.senderDutyCycleTracker(),
                context.receiverDutyCycleTracker());
        Agent[] all = (Agent[]) AconnFields.get(CompositeAgent.class, agents, "agents");
        Agent conductor = Stream.of(all).filter(DriverConductor.class::isInstance).findAny().orElseThrow();
        streams = new AconnStreams((DriverConductor) conductor);
        selectors = Stream.of("dataTransportPoller", "controlTransportPoller")
                .map(name -> AconnFields.get(MediaDriver.Context.class, context, name))
                .map(transports -> (Selector) AconnFields.get(TransportPoller.class, transports, "selector"))
                .toList();
        // A second selector on the sockets would keep each one's port bound after Aeron had closed it.
        selectors.forEach(selector -> poller.add((Integer) AconnFields.get(selector.getClass(), selector, "epfd")));
        cnc = new AconnCnc(context.aeronDirectoryName(), socket);
        cnc.openDoorbell();
    }

    @Override
    long afterWork(int workCount) {
        long responses = cnc.responsePosition();
        long received = cnc.counters.getCounterValue(SystemCounterDescriptor.BYTES_RECEIVED.id());
        VarHandle.fullFence();
        if (responses != responsePosition || received != receivedBytes) {
            cnc.wakeClients(Occasion.RESPONSE);
        }
        cnc.wakeClients(Occasion.ROOM);
        responsePosition = responses;
        receivedBytes = received;
        // The sender and the receiver count their bytes as their work.
        return workCount;
    }

    @Override
    int plan() {
        int millis = streams.askWriters();
        return cnc.doAllClientsRing() && !cnc.hasUnreadCommands() ? millis : Math.min(millis, BACK_OFF);
    }

    @Override
    boolean sleep(int millis) {
        try {
            for (int index = 0; index < selectors.size(); index++) {
                // The kernel hears of a selector's new sockets only when it selects, which Aeron does only for many.
                selectors.get(index).selectNow(key -> {});
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        boolean wasWoken = !cnc.fallAsleep() || poller.sleep(millis);
        cnc.wakeUp();
        if (wasWoken) {
            socket.empty();
        }
        return wasWoken;
    }

    @Override
    List<DutyCycleTracker> trackers() {
        return trackers;
    }
}
