package aconn;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/**
 * A driver and an Archive in new directories, for a program's own tests. {@link aconn.junit.ArchiveExtension} gives
 * each JUnit test one.
 */
public final class PrivateArchive implements AutoCloseable {
    /** No test is likely to choose this stream, whose source only keeps the Archive running. */
    private static final int IDLE_STREAM_ID = Integer.MAX_VALUE;

    private static final List<PrivateArchive> RUNNING = new CopyOnWriteArrayList<>();

    private final Path memory;
    private final Path disk;
    /** The handles on this driver, in the order in which they were opened. The first keeps the Archive running. */
    private final List<Handle> handles = new CopyOnWriteArrayList<>();

    private PrivateArchive(Path memory, Path disk) {
        this.memory = memory;
        this.disk = disk;
    }

    /** @throws ConnectorException if the driver or the Archive cannot start */
    public static PrivateArchive start() {
        PrivateArchive archive;
        try {
            Path disk = Files.createTempDirectory(Library.NAME + "-test-");
            // The library then keeps no note of this directory outside it.
            Files.createFile(disk.resolve(Library.NAME + ".disposable"));
            Path memory = Files.createTempDirectory(Path.of("/dev/shm"), Library.NAME + "-test-");
            archive = new PrivateArchive(memory, disk);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        RUNNING.add(archive);
        try {
            Source.open(archive.source(IDLE_STREAM_ID)
                    .launchEmbeddedArchive(true)
                    .archiveDirectoryName(archive.disk.toString()));
        } catch (RuntimeException e) {
            archive.close();
            throw e;
        }
        return archive;
    }

    /** Notes a handle that has been opened, if its configuration names the driver of one of these. */
    static <H extends Handle> H adopt(H handle, String json) {
        for (PrivateArchive archive : RUNNING) {
            if (json.contains(archive.aeronDirectoryName())) {
                archive.handles.add(handle);
            }
        }
        return handle;
    }

    /** The value of that key for a handle on this driver and Archive, in this process or another. */
    public String aeronDirectoryName() {
        return memory.resolve("driver").toString();
    }

    public Path archiveDirectory() {
        return disk;
    }

    public SourceConfig source(int streamId) {
        return new SourceConfig().aeronDirectoryName(aeronDirectoryName()).streamId(streamId);
    }

    public SinkConfig sink(int streamId) {
        return new SinkConfig().aeronDirectoryName(aeronDirectoryName()).streamId(streamId);
    }

    /** Closes the sources and sinks that are still open on this driver, stops both, and deletes their directories. */
    @Override
    public void close() {
        if (!RUNNING.remove(this)) {
            return;
        }
        List<Handle> opened = new ArrayList<>(handles);
        for (int index = opened.size() - 1; index >= 0; index--) {
            try {
                opened.get(index).close();
            } catch (IllegalStateException | ConnectorException closedOrUndelivered) {
                // What a sink could not deliver goes with the directories anyway.
            }
        }
        delete(memory);
        delete(disk);
    }

    private static void delete(Path directory) {
        try (Stream<Path> files = Files.walk(directory)) {
            for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
                Files.deleteIfExists(file);
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
