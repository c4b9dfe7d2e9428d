package io.aeron.archive;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermission;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Finds a segment that has been removed while it is written, which Aeron would go on acknowledging. No purge or
 * truncation removes one that is open for writing.
 */
final class AconnSegments {
    /** The name of a file that has been removed goes on with " (deleted)". */
    private static final Pattern NAME = Pattern.compile("\\d+-\\d+\\.rec");

    private Set<Path> suspects = Set.of();

    /** Null if there is none. It takes two calls in a row, since a descriptor can be reused while it is looked at. */
    Path findRemoved(File directory) {
        Set<Path> earlier = suspects;
        suspects = new HashSet<>();
        File[] descriptors = new File("/proc/self/fd").listFiles();
        for (File descriptor : descriptors == null ? new File[0] : descriptors) {
            try {
                inspect(descriptor.toPath(), directory.toPath());
            } catch (IOException error) {
                // The descriptor has been closed.
            }
        }
        return suspects.stream().filter(earlier::contains).findAny().orElse(null);
    }

    private void inspect(Path descriptor, Path directory) throws IOException {
        Matcher name = NAME.matcher(String.valueOf(Files.readSymbolicLink(descriptor).getFileName()));
        if (name.lookingAt() && isForWriting(descriptor)) {
            Path segment = directory.resolve(name.group());
            try {
                if (!Files.isSameFile(descriptor, segment)) {
                    suspects.add(segment);
                }
            } catch (NoSuchFileException error) {
                suspects.add(segment);
            }
        }
    }

    private static boolean isForWriting(Path descriptor) throws IOException {
        return Files.getPosixFilePermissions(descriptor, LinkOption.NOFOLLOW_LINKS)
                .contains(PosixFilePermission.OWNER_WRITE);
    }
}
