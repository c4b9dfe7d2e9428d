package io.aeron.archive;

import io.aeron.driver.DriverConductor;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.buffer.LogFactory;
import io.aeron.driver.buffer.RawLog;
import io.aeron.driver.status.SystemCounterDescriptor;
import io.aeron.exceptions.StorageSpaceException;
import io.aeron.logbuffer.LogBufferDescriptor;
import java.io.File;
import org.agrona.concurrent.status.AtomicCounter;

/**
 * Makes the driver's log buffers, and keeps clients from taking the shared memory that an election or a catch-up needs.
 */
final class MemberMemory implements LogFactory {
    /** Aeron's default. Clients choose their own term lengths, of up to 1 GiB. */
    private static final int LONGEST_TERM = Math.max(16 << 20, MemberSettings.LOG_TERM_LENGTH);
    /** Requests, answers and snapshots have shorter terms than this. */
    private static final int LONG_TERM = 1 << 20;
    /** Room for a new term's log, for a replay of the old one, and for another member's catch-up. */
    private static final long RESERVE =
            MemberSettings.OTHERS.isEmpty() ? 0 : 3 * bytesOf(MemberSettings.LOG_TERM_LENGTH);

    /** Clients' ports are closed in an election, so the buffers that are made then are the member's own. */
    boolean isElecting = true;

    private final LogFactory files;
    private final File directory;
    private final AtomicCounter mappedBytes;
    private final long roomAtStart;

    MemberMemory(MediaDriver.Context context, DriverConductor conductor) {
        files = (LogFactory) AconnFields.get(DriverConductor.class, conductor, "logFactory");
        directory = context.aeronDirectory();
        mappedBytes = context.systemCounters().get(SystemCounterDescriptor.BYTES_CURRENTLY_MAPPED);
        roomAtStart = directory.getUsableSpace() + mappedBytes.get();
        AconnFields.set(DriverConductor.class, conductor, "logFactory", this);
    }

    private static long bytesOf(int termLength) {
        return (long) LogBufferDescriptor.PARTITION_COUNT * termLength;
    }

    /** Any thread may ask. A sparse buffer counts in full, since its client can fill it. */
    boolean hasRoomForClient(int termLength) {
        return Math.min(roomAtStart - mappedBytes.get(), directory.getUsableSpace()) >= bytesOf(termLength) + RESERVE;
    }

    @Override
    public RawLog newPublication(long correlationId, int termLength, boolean isSparse) {
        if (termLength > LONGEST_TERM) {
            throw new StorageSpaceException("a client was refused, since it asked for terms of over 16 MiB");
        }
        return files.newPublication(correlationId, termLength, isSparse(termLength));
    }

    @Override
    public RawLog newImage(long correlationId, int termLength, boolean isSparse) {
        if (termLength > LONGEST_TERM) {
            throw new StorageSpaceException("a client was refused, since it has terms of over 16 MiB");
        } else if (isSparse(termLength) && !hasRoomForClient(termLength)) {
            throw new StorageSpaceException(
                    "a sink was refused, since the shared memory of " + directory + " is short");
        }
        return files.newImage(correlationId, termLength, isSparse(termLength));
    }

    /** Filling a long buffer in advance would hold every sink up whenever a client connected. */
    private boolean isSparse(int termLength) {
        return termLength >= LONG_TERM && !isElecting;
    }

    @Override
    public void close() {
        files.close();
    }
}
