package aconn;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.CRC32;

/** The native library: where it is loaded from, and where its log goes. */
public final class Library {
    /** The shade plugin takes any literal that begins with the package's name for a class name, and changes it. */
    static final String NAME = " aconn".strip();

    /** The system property that names a library file to load instead of the jar's: {@code aconn.library}. */
    public static final String PATH_PROPERTY = NAME + ".library";

    /** The name of the {@link System.Logger} that gets the library's log: {@code aconn}. */
    public static final String LOGGER_NAME = NAME;

    private static final String FILE_NAME = "libaeron_connector.so";

    private Library() {}

    /** Loads the library, and says how it is called: "Panama" or "JNI". */
    public static String backend() {
        return PlatformThreads.call(() -> Backend.CURRENT.name());
    }

    /** Class loaders that name the same file, or whose jars carry the same build, share one copy of it. */
    static void load() {
        String path = System.getProperty(PATH_PROPERTY, "");
        try {
            if (path.isBlank()) {
                byte[] library = readFromJar();
                CRC32 checksum = new CRC32();
                checksum.update(library);
                Anchors.bind(library.length + " bytes with CRC " + checksum.getValue(), () -> unpackAndLoad(library));
            } else {
                String file = new File(path).getCanonicalPath();
                Anchors.bind(file, () -> System.load(file));
            }
        } catch (IOException e) {
            throw cannotLoad(e);
        }
    }

    private static byte[] readFromJar() throws IOException {
        String name = "native/" + System.getProperty("os.name") + "-" + System.getProperty("os.arch") + "/" + FILE_NAME;
        try (InputStream library = Library.class.getResourceAsStream(name)) {
            if (library == null) {
                throw new IOException("there is no " + name + " beside " + Library.class.getName()
                        + ", so the jar was built for another platform, or repackaged without that file");
            }
            return library.readAllBytes();
        }
    }

    private static void unpackAndLoad(byte[] library) {
        try {
            // Only this user can write in the directory, so nobody can swap the file.
            Path directory = Files.createTempDirectory(NAME);
            Path file = directory.resolve(FILE_NAME).toAbsolutePath();
            try {
                System.load(Files.write(file, library).toString());
            } finally {
                Files.deleteIfExists(file);
                Files.delete(directory);
            }
        } catch (IOException | UnsatisfiedLinkError e) {
            throw cannotLoad(e);
        }
    }

    private static LinkageError cannotLoad(Throwable cause) {
        String advice = "set -D" + PATH_PROPERTY + " to the path of " + FILE_NAME;
        return new LinkageError("cannot load the native library (" + cause + "): " + advice, cause);
    }
}
