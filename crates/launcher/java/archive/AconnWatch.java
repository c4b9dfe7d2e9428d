package io.aeron.archive;

import static io.aeron.archive.AconnFailure.FAILED;
import static io.aeron.archive.AconnFailure.UNREACHABLE;
import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnFailure.words;

import io.aeron.AeronCounters;
import io.aeron.CncFileDescriptor;
import io.aeron.Counter;
import io.aeron.exceptions.ClientTimeoutException;
import io.aeron.exceptions.ConductorServiceTimeoutException;
import io.aeron.exceptions.DriverTimeoutException;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.agrona.ErrorHandler;
import org.agrona.concurrent.AgentTerminationException;
import org.agrona.concurrent.EpochClock;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.CountersReader;

/** Decides whether the Archive still serves. Aeron's threads report their errors, and one other thread checks. */
final class AconnWatch implements ErrorHandler {
    static final String CATALOGUE = "archive.catalog";
    static final long PERIOD_MILLIS = 200;

    /** How long a disk or shared memory may stay full. */
    private static final long PATIENCE_MILLIS = 10_000;
    /** With less room than this, neither a write to a recording nor a new session fits. */
    private static final long FULL_BYTES = 1 << 20;
    /** The type of the counter in which {@code aconn stat} finds the free disk. */
    private static final int FREE_DISK_TYPE_ID = 4214;

    private final Archive.Context context;
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private final AtomicReference<AconnFailure> fatal = new AtomicReference<>();
    /** The first error that ends the Archive's client of the driver. */
    private final AtomicReference<Throwable> ending = new AtomicReference<>();

    /** It stays set until there is room for new recordings. */
    private volatile boolean hasDiskFilled;
    /** One that starts on a full disk runs on, since only a running Archive can be purged. */
    private boolean hasHadRoom;

    private boolean isDiskLow;
    private Counter freeDisk;
    private EpochClock conductorClock;
    private long lastActivity;
    private boolean isMemoryFull;
    private long lastRecorded;
    private Identity catalogue;
    private Identity cnc;
    private final AconnSegments segments = new AconnSegments();
    private final Spell stuck = new Spell();
    private final Spell withoutDriverFiles = new Spell();
    private final Spell diskFull = new Spell();
    private final Spell memoryFull = new Spell();

    AconnWatch(Archive.Context context) {
        this.context = context;
    }

    /** How long a condition has held. It counts checks, so a pause of the whole process adds nothing. */
    static final class Spell {
        private long millis;

        boolean exceeds(long limitMillis, boolean holds) {
            millis = holds ? millis + PERIOD_MILLIS : 0;
            return millis > limitMillis;
        }
    }

    /** A file that Aeron has mapped, and would go on writing to after it was removed. */
    private record Identity(File file, Object key) {
        static Identity of(File file) throws IOException {
            return new Identity(file, Files.readAttributes(file.toPath(), BasicFileAttributes.class).fileKey());
        }

        boolean isGone() {
            try {
                return !of(file).key.equals(key);
            } catch (IOException error) {
                return true;
            }
        }
    }

    Thread newThread(Runnable agent) {
        Thread thread = new Thread(agent);
        threads.add(thread);
        return thread;
    }

    /** Call it before the conductor runs, since the Archive's client of the driver has no lock. */
    void follow(ArchiveConductor conductor) {
        conductorClock = (EpochClock) AconnFields.get(ArchiveConductor.class, conductor, "cachedEpochClock");
        String text = "aconn archive free_disk_bytes " + context.archiveDir().getAbsolutePath();
        UnsafeBuffer label = new UnsafeBuffer(text.getBytes(StandardCharsets.UTF_8));
        int length = Math.min(label.capacity(), CountersReader.MAX_LABEL_LENGTH);
        freeDisk = context.aeron().addCounter(FREE_DISK_TYPE_ID, null, 0, 0, label, 0, length);
        freeDisk.set(context.archiveDir().getUsableSpace());
    }

    /** Call it once the Archive has been launched. */
    void begin() throws IOException {
        catalogue = Identity.of(new File(context.archiveDir(), CATALOGUE));
        cnc = Identity.of(new File(context.aeronDirectoryName(), CncFileDescriptor.CNC_FILE));
        hasHadRoom = context.archiveDir().getUsableSpace() >= FULL_BYTES;
    }

    boolean hasItsDriversFiles() {
        return !cnc.isGone();
    }

    /** A fault does not say which mapped file it was in. */
    static AconnFailure memoryFault() {
        for (String property : List.of("aeron.dir", "aeron.archive.dir", "aeron.archive.mark.file.dir")) {
            File directory = new File(System.getProperty(property, ""));
            if (directory.isDirectory() && directory.getUsableSpace() < FULL_BYTES) {
                String kind = property.equals("aeron.dir") ? "the shared memory of " : "the disk of ";
                return new AconnFailure(FAILED, kind + directory + " is full. Make room there: a start needs some MiB");
            }
        }
        return new AconnFailure(
                FAILED, "a mapped file could not be written, so shared memory or the disk is full. Make room");
    }

    @Override
    public void onError(Throwable error) {
        if (error instanceof AgentTerminationException
                || error instanceof ConductorServiceTimeoutException
                || error instanceof ClientTimeoutException
                || error instanceof DriverTimeoutException) {
            ending.compareAndSet(null, error);
        }
        for (Throwable cause = error; cause != null; cause = cause.getCause()) {
            if (cause instanceof InternalError) {
                fatal.compareAndSet(null, memoryFault());
            } else if (cause instanceof VirtualMachineError) {
                fatal.compareAndSet(null, new AconnFailure(FAILED, "Java failed: " + cause));
            } else if (cause instanceof IOException && isFromWriting(cause)) {
                onWriteFailure(cause);
            }
        }
    }

    private static boolean isFromWriting(Throwable error) {
        List<String> writers = List.of(RecordingWriter.class.getName(), Catalog.class.getName());
        return Arrays.stream(error.getStackTrace()).anyMatch(frame -> writers.contains(frame.getClassName()));
    }

    private void onWriteFailure(Throwable error) {
        if (context.archiveDir().getUsableSpace() <= Math.max(FULL_BYTES, context.lowStorageSpaceThreshold())) {
            hasDiskFilled = true;
        } else {
            String reason = "it cannot write in " + context.archiveDir() + ": " + words(error);
            fatal.compareAndSet(null, new AconnFailure(FAILED, reason));
        }
    }

    /** Null while it serves. Call it every {@link #PERIOD_MILLIS}. */
    AconnFailure check() {
        Path segment = segments.findRemoved(context.archiveDir());
        if (catalogue.isGone()) {
            return new AconnFailure(FAILED, catalogue.file + " has been removed or replaced");
        } else if (segment != null) {
            return new AconnFailure(FAILED, segment + " has been removed or replaced while it was being recorded");
        } else if (fatal.get() != null) {
            return fatal.get();
        } else if (context.aeron().isClosed() || hasLostThread()) {
            return explainEnding();
        } else if (withoutDriverFiles.exceeds(context.aeron().context().driverTimeoutMs(), cnc.isGone())) {
            return new AconnFailure(UNREACHABLE, "its media driver's " + cnc.file + " has been removed or replaced");
        } else if (isStuck()) {
            return new AconnFailure(FAILED, "its thread is stuck. Check the disk of " + context.archiveDir());
        } else if (hasDiskStayedFull()) {
            String advice = "Make room, or start it again and run aconn purge";
            return new AconnFailure(FAILED, "the disk of " + context.archiveDir() + " is full. " + advice);
        } else if (hasMemoryStayedFull()) {
            return new AconnFailure(
                    FAILED, "the shared memory of " + context.aeronDirectoryName() + " is full. Make room there");
        }
        return null;
    }

    /** A thread that has been made may have yet to start. */
    private boolean hasLostThread() {
        return threads.stream().anyMatch(thread -> thread.getState() == Thread.State.TERMINATED);
    }

    private AconnFailure explainEnding() {
        Throwable error = ending.get();
        if (error instanceof ConductorServiceTimeoutException || error instanceof ClientTimeoutException) {
            return new AconnFailure(
                    UNREACHABLE, "it was paused or starved for longer than its media driver allows. Start it again");
        } else if (error != null) {
            return new AconnFailure(
                    UNREACHABLE, "its media driver has shut down, died or been paused (" + words(error) + ")");
        }
        return new AconnFailure(FAILED, "one of its threads has died");
    }

    /** The conductor copies the clock in each cycle. Its mark file would not do: that waits for a clock set back. */
    private boolean isStuck() {
        long before = lastActivity;
        lastActivity = conductorClock.time();
        long allowed = TimeUnit.NANOSECONDS.toMillis(context.aeron().context().interServiceTimeoutNs());
        return stuck.exceeds(Math.max(allowed, PATIENCE_MILLIS), lastActivity == before);
    }

    private boolean hasDiskStayedFull() {
        long free = context.archiveDir().getUsableSpace();
        if (!freeDisk.isClosed()) {
            freeDisk.set(free);
        }
        boolean wasLow = isDiskLow;
        isDiskLow = free <= context.lowStorageSpaceThreshold();
        if (isDiskLow && !wasLow) {
            say("the disk of " + context.archiveDir() + " has " + free + " bytes free, so new recordings are refused");
        }
        if (!isDiskLow && free >= FULL_BYTES) {
            hasHadRoom = true;
            hasDiskFilled = false;
        } else if (hasHadRoom && free < FULL_BYTES) {
            hasDiskFilled = true;
        }
        return diskFull.exceeds(PATIENCE_MILLIS, hasDiskFilled);
    }

    /** Recordings that have begun need no more memory, so it runs on for as long as one of them advances. */
    private boolean hasMemoryStayedFull() {
        boolean wasFull = isMemoryFull;
        isMemoryFull = !cnc.isGone() && cnc.file.getUsableSpace() < FULL_BYTES;
        if (isMemoryFull && !wasFull) {
            say("the shared memory of " + context.aeronDirectoryName() + " is full, so new sinks and replays fail");
        }
        long before = lastRecorded;
        lastRecorded = isMemoryFull ? sumOfRecordedPositions() : 0;
        return memoryFull.exceeds(PATIENCE_MILLIS, isMemoryFull && lastRecorded <= before);
    }

    private long sumOfRecordedPositions() {
        long sum = 0;
        CountersReader counters = context.aeron().countersReader();
        for (int id = 0; id <= counters.maxCounterId(); id++) {
            int state = counters.getCounterState(id);
            if (state == CountersReader.RECORD_UNUSED) {
                break;
            } else if (state == CountersReader.RECORD_ALLOCATED
                    && counters.getCounterTypeId(id) == AeronCounters.ARCHIVE_RECORDING_POSITION_TYPE_ID
                    && counters.getCounterOwnerId(id) == context.aeron().clientId()) {
                sum += counters.getCounterValue(id);
            }
        }
        return sum;
    }
}
