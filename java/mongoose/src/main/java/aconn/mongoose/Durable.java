package aconn.mongoose;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.TRUNCATE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** Writes files so that a crash or a power cut leaves the old contents or the new. */
final class Durable {
    /** As in Linux. */
    private static final int MAX_LINKS = 40;

    private Durable() {}

    /** The file that an absolute path leads to, which need not exist. A rename would replace a link, and not that. */
    static Path targetOf(Path path) throws IOException {
        Path target = path;
        for (int links = 0; Files.isSymbolicLink(target); links++) {
            if (links == MAX_LINKS) {
                throw new IOException(path + " leads through too many symbolic links");
            }
            target = target.resolveSibling(Files.readSymbolicLink(target));
        }
        return target;
    }

    /** The path is absolute. */
    static void replace(Path pathOrLink, byte[] contents) throws IOException {
        Path path = targetOf(pathOrLink);
        Path draft = Path.of(path + ".tmp");
        try (FileChannel directory = FileChannel.open(path.getParent())) {
            try (FileChannel file = FileChannel.open(draft, CREATE, TRUNCATE_EXISTING, WRITE)) {
                for (ByteBuffer rest = ByteBuffer.wrap(contents); rest.hasRemaining();) {
                    file.write(rest);
                }
                file.force(true);
            }
            Files.move(draft, path, StandardCopyOption.ATOMIC_MOVE);
            directory.force(true);
        }
    }
}
