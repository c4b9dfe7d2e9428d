package aconn.mongoose;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.zip.CRC32C;

/**
 * A {@link StateStore} in one file. It holds a first line that names the format, the number of feeds, each one's name
 * and token, the state, and a CRC-32C of all that. Numbers have four bytes, and each string or array follows its length.
 */
public final class StateFile extends StateStore {
    private static final byte[] FORMAT = "aconn state 1\n".getBytes(UTF_8);

    /** Closing any descriptor of a file drops this process's lock on it, so a second store must not even open it. */
    private static final Set<Path> LOCKED_HERE = ConcurrentHashMap.newKeySet();

    private String path;
    private Path lockPath;
    private FileChannel lock;

    public StateFile() {}

    public String getPath() {
        return path;
    }

    /** Its directory must exist. {@code PATH.tmp} and {@code PATH.lock} are made beside it. */
    public void setPath(String value) {
        path = value;
    }

    /** What a file holds, or null if there is no file. It may be read while a server runs. */
    public static Snapshot read(Path file) throws IOException {
        byte[] bytes;
        try {
            bytes = Files.readAllBytes(file);
        } catch (NoSuchFileException e) {
            return null;
        }
        int end = bytes.length - Integer.BYTES;
        if (end < FORMAT.length || !Arrays.equals(bytes, 0, FORMAT.length, FORMAT, 0, FORMAT.length)) {
            throw new IOException(file + " is not a state file of this release");
        }
        ByteBuffer rest = ByteBuffer.wrap(bytes).position(FORMAT.length);
        if (rest.getInt(end) != checksum(bytes, end)) {
            throw new IOException(file + " is damaged: restore a copy, or delete it to begin again with no state");
        }
        Map<String, String> tokens = new HashMap<>();
        for (int left = rest.getInt(); left > 0; left--) {
            tokens.put(new String(take(rest), UTF_8), new String(take(rest), UTF_8));
        }
        return new Snapshot(take(rest), tokens);
    }

    private static byte[] take(ByteBuffer rest) {
        byte[] field = new byte[rest.getInt()];
        rest.get(field);
        return field;
    }

    private static void put(DataOutputStream out, byte[] field) throws IOException {
        out.writeInt(field.length);
        out.write(field);
    }

    private static int checksum(byte[] bytes, int length) {
        CRC32C crc = new CRC32C();
        crc.update(bytes, 0, length);
        return (int) crc.getValue();
    }

    @Override
    protected Snapshot load() throws IOException {
        return read(lockedFile());
    }

    @Override
    protected void store(Snapshot snapshot) throws IOException {
        ByteArrayOutputStream collected = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(collected);
        out.write(FORMAT);
        out.writeInt(snapshot.tokens().size());
        for (Map.Entry<String, String> feed : snapshot.tokens().entrySet()) {
            put(out, feed.getKey().getBytes(UTF_8));
            put(out, feed.getValue().getBytes(UTF_8));
        }
        put(out, snapshot.state());
        out.writeInt(checksum(collected.toByteArray(), collected.size()));
        Durable.replace(lockedFile(), collected.toByteArray());
    }

    private synchronized Path lockedFile() throws IOException {
        if (path == null) {
            throw new IOException("a StateFile needs a path");
        }
        Path file = Durable.targetOf(Path.of(path).toAbsolutePath());
        if (lock == null && !tryLock(file.getParent().toRealPath().resolve(file.getFileName() + ".lock"))) {
            throw new IOException(file + " is in use by another store or server");
        }
        return file;
    }

    private boolean tryLock(Path wanted) throws IOException {
        if (!LOCKED_HERE.add(wanted)) {
            return false;
        }
        lockPath = wanted;
        boolean isLocked = false;
        try {
            lock = FileChannel.open(wanted, CREATE, WRITE);
            isLocked = lock.tryLock() != null;
            return isLocked;
        } finally {
            if (!isLocked) {
                release();
            }
        }
    }

    @Override
    protected synchronized void release() throws IOException {
        try {
            if (lock != null) {
                lock.close();
            }
        } finally {
            if (lockPath != null) {
                LOCKED_HERE.remove(lockPath);
            }
            lock = null;
            lockPath = null;
        }
    }
}
