package io.aeron.archive;

import static io.aeron.archive.AconnFields.numberReader;
import static io.aeron.archive.AconnFields.reader;
import static io.aeron.archive.AconnLogs.HAS_SILENT_WRITER;
import static io.aeron.archive.AconnLogs.RING_FROM;
import static io.aeron.archive.AconnLogs.WAKE_DRIVER;
import static io.aeron.archive.AconnSleep.BACK_OFF;
import static io.aeron.archive.AconnSleep.KEEP_LOOKING;
import static io.aeron.archive.AconnSleep.LONGEST_MILLIS;

import io.aeron.archive.AconnFields.NumberReader;
import io.aeron.archive.AconnFields.Reader;
import io.aeron.driver.DriverConductor;
import io.aeron.driver.IpcPublication;
import io.aeron.driver.NetworkPublication;
import io.aeron.driver.PublicationImage;
import io.aeron.driver.RetransmitHandler;
import io.aeron.logbuffer.LogBufferDescriptor;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.Position;

/**
 * How long the streams of a Java driver let it sleep. Writers ring it and readers do not, so it backs off while a
 * writer may soon be waiting for a reader. Only the driver's thread may ask.
 */
final class AconnStreams {
    /** Heartbeats, status messages and repeated setups, which are due every 100 ms or more, can be this late. */
    private static final int UDP_MILLIS = Math.min(5, LONGEST_MILLIS);
    /** The most bytes that an IPC writer writes without ringing, and how long it counts as busy after that. */
    private static final int LONGEST_STRIDE = 64 * 1024;

    private static final long BUSY_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

    private final DriverConductor conductor;
    private final List<?> ipcPublications;
    private final List<?> udpPublications;
    private final List<?> images;
    private final Collection<?> commandsOfItsOwn;
    private final Collection<?> logsToDelete;

    private final NumberReader isBusy = numberReader(DriverConductor.class, "asyncClientCommandInFlight");
    private final NumberReader timer = numberReader(DriverConductor.class, "timerCheckDeadlineNs");
    private final Publications ipc = new Publications(IpcPublication.class);
    private final Publications udp = new Publications(NetworkPublication.class);
    private final Reader<RetransmitHandler> retransmitter =
            reader(NetworkPublication.class, "retransmitHandler", RetransmitHandler.class);
    private final NumberReader retransmits = numberReader(RetransmitHandler.class, "activeRetransmitCount");
    private final Reader<Position> received = reader(PublicationImage.class, "hwmPosition", Position.class);
    private final Reader<Position> rebuilt = reader(PublicationImage.class, "rebuildPosition", Position.class);
    private final NumberReader reported = numberReader(PublicationImage.class, "nextSmPosition");
    private final NumberReader reportedWindow = numberReader(PublicationImage.class, "nextSmReceiverWindowLength");

    private long lastStride = System.nanoTime();

    AconnStreams(DriverConductor conductor) {
        this.conductor = conductor;
        ipcPublications = (List<?>) conductors("ipcPublications");
        udpPublications = (List<?>) conductors("networkPublications");
        images = (List<?>) conductors("publicationImages");
        commandsOfItsOwn = (Collection<?>) conductors("driverCmdQueue");
        logsToDelete = (Collection<?>) conductors("endOfLifeResources");
    }

    private Object conductors(String field) {
        return AconnFields.get(DriverConductor.class, conductor, field);
    }

    /** The fields that Aeron's two classes of publication have in common. */
    private record Publications(
            Reader<Position> position, Reader<Position> limit, NumberReader window, Reader<UnsafeBuffer> metadata) {
        Publications(Class<?> type) {
            this(
                    reader(type, "publisherPos", Position.class),
                    reader(type, "publisherLimit", Position.class),
                    numberReader(type, "termWindowLength"),
                    reader(type, "metaDataBuffer", UnsafeBuffer.class));
        }

        boolean isShortOfRoom(Object publication) {
            long room = limit.of(publication).get() - position.of(publication).get();
            return room < window.of(publication) / 2 && LogBufferDescriptor.isConnected(metadata.of(publication));
        }
    }

    /** Asks the writers to ring. Gives how long the driver may sleep for, as {@link AconnSleep#plan} does. */
    int askWriters() {
        long now = System.nanoTime();
        int millis = askIpcWriters(now);
        // Another thread does some commands, and tells nobody when it has finished.
        if (isBusy.of(conductor) != 0 || !commandsOfItsOwn.isEmpty() || !logsToDelete.isEmpty()) {
            millis = Math.min(millis, BACK_OFF);
        }
        for (int index = 0; millis > BACK_OFF && index < images.size(); index++) {
            millis = Math.min(millis, isBehind(images.get(index)) ? BACK_OFF : UDP_MILLIS);
        }
        for (int index = 0; millis > BACK_OFF && index < udpPublications.size(); index++) {
            Object publication = udpPublications.get(index);
            boolean isBehind = udp.isShortOfRoom(publication) || retransmits.of(retransmitter.of(publication)) > 0;
            millis = Math.min(millis, isBehind ? BACK_OFF : Math.min(ask(udp.metadata.of(publication)), UDP_MILLIS));
        }
        long untilTimer = TimeUnit.NANOSECONDS.toMillis(timer.of(conductor) - now);
        return (int) Math.min(millis, Math.max(untilTimer, 0) + 1);
    }

    /** An IPC writer needs the driver only to raise its limit, so it rings only once it has gone a good way. */
    private int askIpcWriters(long now) {
        boolean isShortOfRoom = false;
        for (int index = 0; index < ipcPublications.size(); index++) {
            Object publication = ipcPublications.get(index);
            long position = ipc.position.of(publication).get();
            UnsafeBuffer metadata = ipc.metadata.of(publication);
            if (position >= metadata.getLongVolatile(RING_FROM)) {
                long stride = Math.min(ipc.window.of(publication) / 8, LONGEST_STRIDE);
                metadata.putLongVolatile(RING_FROM, position + stride);
                lastStride = now;
            }
            isShortOfRoom |= ipc.isShortOfRoom(publication);
        }
        // A request that stands slows each write down, so none is made of a busy writer.
        if (now - lastStride < BUSY_NANOS) {
            return isShortOfRoom ? KEEP_LOOKING : BACK_OFF;
        }
        int millis = isShortOfRoom ? BACK_OFF : LONGEST_MILLIS;
        for (int index = 0; millis > BACK_OFF && index < ipcPublications.size(); index++) {
            millis = Math.min(millis, ask(ipc.metadata.of(ipcPublications.get(index))));
        }
        return millis;
    }

    private static int ask(UnsafeBuffer metadata) {
        if (metadata.getIntVolatile(HAS_SILENT_WRITER) != 0) {
            return BACK_OFF;
        }
        // A write that is under way can miss a new request.
        return (AconnLogs.request(metadata, WAKE_DRIVER) & WAKE_DRIVER) == 0 ? 1 : LONGEST_MILLIS;
    }

    /** Whether it has a gap to ask for, or a sender that may soon be waiting for a status message. */
    private boolean isBehind(Object image) {
        long position = received.of(image).get();
        return rebuilt.of(image).get() < position || position - reported.of(image) > reportedWindow.of(image) / 2;
    }
}
