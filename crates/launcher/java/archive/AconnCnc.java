package io.aeron.archive;

import io.aeron.AeronCounters;
import io.aeron.CncFileDescriptor;
import java.io.File;
import java.nio.ByteBuffer;
import org.agrona.IoUtil;
import org.agrona.concurrent.AtomicBuffer;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.broadcast.BroadcastBufferDescriptor;
import org.agrona.concurrent.ringbuffer.RingBufferDescriptor;
import org.agrona.concurrent.status.CountersReader;

/**
 * The words of {@code cnc.dat} by which a driver and its clients wake each other, for one thread. The library's {@code
 * doorbell.rs} has the layout. The mapping is its own, so that it outlasts a client or a driver that has closed.
 */
final class AconnCnc {
    /** What a client can ask its driver to wake it for. */
    enum Occasion {
        RESPONSE(32),
        /** A publisher's limit has been raised. */
        ROOM(64);

        private final int firstSlot;

        Occasion(int firstSlot) {
            this.firstSlot = firstSlot;
        }
    }

    // Offsets in the trailer of the commands.
    private static final int DOORBELL_NAME = 0;
    private static final int DOORBELL_STATE = 8;
    private static final int WAKES_CLIENTS = 16;
    private static final int SLOT_COUNT = 4;

    // States of the doorbell.
    private static final int AWAKE = 0;
    private static final int ASLEEP = 1;
    private static final int RUNG = 2;

    /** Where, beside its heartbeat, a client declares that it rings. */
    private static final int DECLARATION = 104;
    /** The bytes of "aconnR:1". */
    private static final long DECLARATION_MASK = 0x313a526e6e6f6361L;

    private static final int NONE = -1;

    final CountersReader counters;

    private final AconnSocket socket;
    private final AtomicBuffer commandTrailer;
    private final AtomicBuffer responseTrailer;
    /** The heartbeat of a client that does not ring. */
    private int silentClient = NONE;

    private long responsesAtScan = NONE;

    AconnCnc(String directory, AconnSocket socket) {
        this.socket = socket;
        ByteBuffer file = IoUtil.mapExistingFile(new File(directory, CncFileDescriptor.CNC_FILE), "cnc.dat");
        UnsafeBuffer header = CncFileDescriptor.createMetaDataBuffer(file);
        commandTrailer = end(CncFileDescriptor.createToDriverBuffer(file, header), RingBufferDescriptor.TRAILER_LENGTH);
        responseTrailer =
                end(CncFileDescriptor.createToClientsBuffer(file, header), BroadcastBufferDescriptor.TRAILER_LENGTH);
        counters = new CountersReader(
                CncFileDescriptor.createCountersMetaDataBuffer(file, header),
                CncFileDescriptor.createCountersValuesBuffer(file, header));
    }

    private static AtomicBuffer end(UnsafeBuffer buffer, int length) {
        return new UnsafeBuffer(buffer, buffer.capacity() - length, length);
    }

    /** It grows with each command of any client. */
    long commandPosition() {
        return commandTrailer.getLongVolatile(RingBufferDescriptor.TAIL_POSITION_OFFSET);
    }

    boolean hasUnreadCommands() {
        return commandTrailer.getLongVolatile(RingBufferDescriptor.HEAD_POSITION_OFFSET) != commandPosition();
    }

    long responsePosition() {
        return responseTrailer.getLongVolatile(BroadcastBufferDescriptor.TAIL_COUNTER_OFFSET);
    }

    /** False while the driver has a client of Aeron's, of an older release, or in another network namespace. */
    boolean doAllClientsRing() {
        // A new client is answered, so while there is no response there is none.
        long responses = responsePosition();
        if (silentClient == NONE ? responses != responsesAtScan : !isSilentClient(silentClient)) {
            responsesAtScan = responses;
            silentClient = findHeartbeat(NONE);
        }
        return silentClient == NONE;
    }

    /** That of the client, or with {@link #NONE} of any client that does not ring. */
    private int findHeartbeat(long clientId) {
        for (int id = 0; id <= counters.maxCounterId(); id++) {
            if (counters.getCounterState(id) == CountersReader.RECORD_UNUSED) {
                break;
            } else if (isSilentClient(id) && (clientId == NONE || counters.getCounterRegistrationId(id) == clientId)) {
                return id;
            }
        }
        return NONE;
    }

    private boolean isSilentClient(int id) {
        return counters.getCounterState(id) == CountersReader.RECORD_ALLOCATED
                && counters.getCounterTypeId(id) == AeronCounters.DRIVER_HEARTBEAT_TYPE_ID
                && counters.valuesBuffer().getLongVolatile(CountersReader.counterOffset(id) + DECLARATION)
                        != (counters.getCounterRegistrationId(id) ^ DECLARATION_MASK);
    }

    // A client's half.

    /** Promises to ring the driver. False, with no promise, if it has no doorbell that can be reached from here. */
    boolean declareRinging(long clientId) {
        long name = commandTrailer.getLongVolatile(DOORBELL_NAME);
        int heartbeat = findHeartbeat(clientId);
        if (name == 0 || heartbeat == NONE || !socket.wake(name)) {
            return false;
        }
        int offset = CountersReader.counterOffset(heartbeat) + DECLARATION;
        counters.valuesBuffer().putLongVolatile(offset, clientId ^ DECLARATION_MASK);
        return true;
    }

    void ringDriver() {
        long name = commandTrailer.getLongVolatile(DOORBELL_NAME);
        if (name != 0 && commandTrailer.getAndSetInt(DOORBELL_STATE, RUNG) == ASLEEP) {
            socket.wake(name);
        }
    }

    /** False if the driver will not wake this client. */
    boolean askDriver(Occasion occasion) {
        return commandTrailer.getIntVolatile(WAKES_CLIENTS) == 1
                && socket.enter(commandTrailer, occasion.firstSlot, SLOT_COUNT);
    }

    // The driver's half.

    void openDoorbell() {
        commandTrailer.putIntVolatile(WAKES_CLIENTS, 1);
        commandTrailer.putLongVolatile(DOORBELL_NAME, socket.name);
    }

    /** False if the doorbell has been rung since {@link #wakeUp}. Call that afterwards in either case. */
    boolean fallAsleep() {
        return commandTrailer.compareAndSetInt(DOORBELL_STATE, AWAKE, ASLEEP);
    }

    void wakeUp() {
        commandTrailer.getAndSetInt(DOORBELL_STATE, AWAKE);
    }

    /** There must be a fence between the occasion and this. */
    void wakeClients(Occasion occasion) {
        socket.wakeAll(commandTrailer, occasion.firstSlot, SLOT_COUNT);
    }
}
