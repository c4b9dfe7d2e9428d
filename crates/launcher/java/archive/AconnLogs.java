package io.aeron.archive;

import static io.aeron.archive.AconnSleep.BACK_OFF;
import static io.aeron.archive.AconnSleep.LONGEST_MILLIS;

import io.aeron.CommonContext;
import io.aeron.Image;
import io.aeron.LogBuffers;
import io.aeron.logbuffer.LogBufferDescriptor;
import java.util.ArrayList;
import java.util.List;
import org.agrona.concurrent.AtomicBuffer;

/** Asks the writers of the logs that the Archive reads to wake it. {@code handshake.rs} has the layout. */
final class AconnLogs {
    static final int REQUESTS = LogBufferDescriptor.LOG_META_DATA_LENGTH - 256;

    /** A write that ends before this position leaves the driver asleep. */
    static final int RING_FROM = REQUESTS - 16;

    static final int HAS_SILENT_WRITER = REQUESTS - 8;
    private static final int WRITERS = REQUESTS + 4;
    private static final int SOCKETS = REQUESTS + 8;
    private static final int SOCKET_COUNT = 31;

    // Bits of REQUESTS.
    private static final int WAKE_SOCKETS = 2;
    private static final int FENCING = 4;
    static final int WAKE_DRIVER = 8;

    // Values of WRITERS.
    private static final int SOME_WAKE = 1;
    private static final int ALL_WAKE = 2;

    private final AconnFields.Reader<LogBuffers> buffers =
            AconnFields.reader(Image.class, "logBuffers", LogBuffers.class);
    private final AconnSocket socket;
    private final boolean isWokenForDatagrams;
    /** In the order in which they were last asked. */
    private final List<Log> logs = new ArrayList<>();

    private int askedCount;

    /** With {@code isWokenForDatagrams}, the driver wakes the Archive for what it receives without being asked here. */
    AconnLogs(AconnSocket socket, boolean isWokenForDatagrams) {
        this.socket = socket;
        this.isWokenForDatagrams = isWokenForDatagrams;
    }

    private final class Log {
        final Image image;
        final AtomicBuffer metadata;
        final boolean isReceived;

        Log(Image image) {
            this.image = image;
            metadata = buffers.of(image).metaDataBuffer();
            isReceived = !CommonContext.IPC_CHANNEL.equals(image.sourceIdentity());
        }
    }

    /** Sets a bit of a log's requests, and gives those from before. */
    static int request(AtomicBuffer metadata, int bit) {
        int before = metadata.getIntVolatile(REQUESTS);
        while ((before & bit) == 0 && !metadata.compareAndSetInt(REQUESTS, before, before | bit)) {
            before = metadata.getIntVolatile(REQUESTS);
        }
        return before;
    }

    /** Whether the driver has asked to be rung for a write that ended at {@code position}. */
    static boolean wantsDriver(AtomicBuffer metadata, long position) {
        return (metadata.getIntVolatile(REQUESTS) & WAKE_DRIVER) != 0
                && position >= metadata.getLongVolatile(RING_FROM);
    }

    /** Call it before each round of {@link #ask}. */
    void beginRound() {
        while (logs.size() > askedCount) {
            logs.remove(logs.size() - 1);
        }
        askedCount = 0;
    }

    /** Gives how long the Archive may sleep for all that this image cares. */
    int ask(Image image) {
        // A closed image's log may have been unmapped.
        if (image.isClosed()) {
            return BACK_OFF;
        }
        Log log = follow(askedCount++, image);
        if (log.isReceived && isWokenForDatagrams) {
            return LONGEST_MILLIS;
        }
        int writers = log.metadata.getIntVolatile(WRITERS);
        if (writers != ALL_WAKE && writers != SOME_WAKE) {
            return BACK_OFF;
        }
        boolean isStanding = socket.isIn(log.metadata, SOCKETS, SOCKET_COUNT);
        if (!isStanding && !socket.enter(log.metadata, SOCKETS, SOCKET_COUNT)) {
            return BACK_OFF;
        }
        int before = request(log.metadata, WAKE_SOCKETS);
        // A writer that does not fence can miss a new request, but only with a write that is already under way.
        boolean isSure = (before & FENCING) != 0 || (isStanding && (before & WAKE_SOCKETS) != 0);
        // One of a shared publication's sinks may have `wakeReaders: false`.
        return isSure && writers == ALL_WAKE ? LONGEST_MILLIS : 1;
    }

    private Log follow(int index, Image image) {
        if (index == logs.size()) {
            logs.add(new Log(image));
        } else if (logs.get(index).image != image) {
            logs.set(index, new Log(image));
        }
        return logs.get(index);
    }
}
