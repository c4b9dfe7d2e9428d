package io.aeron.archive;

import io.aeron.Counter;
import io.aeron.Image;
import io.aeron.LogBuffers;
import io.aeron.logbuffer.LogBufferDescriptor;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.agrona.concurrent.AtomicBuffer;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.CountersReader;

/** Wakes those who wait for a recording's position to move. {@code recorded.rs} has their half, and the layout. */
final class AconnRecordings {
    private static final int MARK = 32;
    private static final int SOCKETS = 40;
    private static final int SOCKET_COUNT = 8;
    private static final int HAS_CROWD = 104;
    /** The bytes of "aconnP:1". */
    private static final long MARK_MASK = 0x313a506e6e6f6361L;

    /** Linux ends a park about this late. */
    private static final long SHORTEST_PARK_NANOS = 50_000;

    private static final long LONGEST_GATHERING_NANOS = 1_000_000;

    private final AconnFields.Reader<Image> images = AconnFields.reader(RecordingSession.class, "image", Image.class);
    private final AconnFields.Reader<LogBuffers> buffers =
            AconnFields.reader(Image.class, "logBuffers", LogBuffers.class);
    private final AtomicBuffer values;
    private final AconnSocket socket;
    /** In the order of the recorder's sessions. */
    private final List<Recording> recordings = new ArrayList<>();

    /** What the last {@link #wakeWaiters} found. */
    long newBytes;

    int wokenCount;
    /** Null unless many threads were waiting for one recording. */
    private Image crowded;

    AconnRecordings(CountersReader counters, AconnSocket socket) {
        this.values = counters.valuesBuffer();
        this.socket = socket;
    }

    private final class Recording {
        final RecordingSession session;
        final Image image;
        final Counter counter;
        final int offset;
        long position;

        Recording(RecordingSession session) {
            this.session = session;
            image = images.of(session);
            counter = session.recordingPosition();
            offset = CountersReader.counterOffset(counter.id());
            position = image.joinPosition();
            long mark = counter.registrationId() ^ MARK_MASK;
            if (!counter.isClosed() && values.getLong(offset + MARK) != mark) {
                values.setMemory(offset + SOCKETS, HAS_CROWD + Long.BYTES - SOCKETS, (byte) 0);
                values.putLongVolatile(offset + MARK, mark);
            }
        }
    }

    /** Call it after each duty cycle that did work, with the recorder's sessions. */
    void wakeWaiters(List<?> sessions) {
        while (recordings.size() > sessions.size()) {
            recordings.remove(recordings.size() - 1);
        }
        newBytes = 0;
        wokenCount = 0;
        crowded = null;
        // The positions were stored with no fence.
        VarHandle.fullFence();
        for (int index = 0; index < sessions.size(); index++) {
            Recording recording = follow(index, (RecordingSession) sessions.get(index));
            long position = recording.session.recordedPosition();
            if (position > recording.position) {
                newBytes += position - recording.position;
                recording.position = position;
                crowded = values.getAndSetLong(recording.offset + HAS_CROWD, 0) != 0 ? recording.image : crowded;
                wokenCount += socket.wakeAll(values, recording.offset + SOCKETS, SOCKET_COUNT);
            }
        }
    }

    /**
     * Lets a crowd that has just been woken offer again, for as long as it keeps doing so and at most {@code nanos}.
     * Otherwise the first of its messages would have a sync to itself, while the rest waited for the next.
     */
    void gatherCrowd(long nanos) {
        if (crowded == null || crowded.isClosed() || nanos < SHORTEST_PARK_NANOS) {
            return;
        }
        UnsafeBuffer metadata = buffers.of(crowded).metaDataBuffer();
        long deadline = System.nanoTime() + Math.min(nanos, LONGEST_GATHERING_NANOS);
        long tail = LogBufferDescriptor.rawTailVolatile(metadata);
        for (int stillParks = 0; stillParks < 2 && deadline - System.nanoTime() > 0; ) {
            LockSupport.parkNanos(1);
            long before = tail;
            tail = LogBufferDescriptor.rawTailVolatile(metadata);
            stillParks = tail == before ? stillParks + 1 : 0;
        }
    }

    private Recording follow(int index, RecordingSession session) {
        if (index == recordings.size()) {
            recordings.add(new Recording(session));
        } else if (recordings.get(index).session != session) {
            recordings.set(index, new Recording(session));
        }
        return recordings.get(index);
    }

    int count() {
        return recordings.size();
    }

    Image image(int index) {
        return recordings.get(index).image;
    }

    /** Whether it is the position of one of them. */
    boolean has(Counter counter) {
        for (int index = 0; index < recordings.size(); index++) {
            if (recordings.get(index).counter == counter) {
                return true;
            }
        }
        return false;
    }
}
