package aconn;

import java.io.IOException;
import java.io.InputStream;
import java.lang.System.Logger.Level;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** The native library: where it is loaded from, and where its log goes. */
public final class Library {
    /** The system property that names a library file to load instead of the jar's. */
    public static final String PATH_PROPERTY = "aconn.library";

    /** The name of the {@link System.Logger} that gets the library's log. */
    public static final String LOGGER_NAME = "aconn";

    private static final String FILE_NAME = "libaeron_connector.so";

    private Library() {}

    /** Loads the library, and says how it is called: "Panama" or "JNI". */
    public static String backend() {
        return Backend.CURRENT.name();
    }

    static void load() {
        String path = System.getProperty(PATH_PROPERTY, "");
        if (path.isBlank()) {
            loadFromJar();
        } else {
            System.load(Path.of(path).toAbsolutePath().toString());
        }
        // The library compares the versions too, but one from before ABI 1.2 does not.
        int major = Jni.abiVersion() >>> 16;
        int minor = Jni.abiVersion() & 0xffff;
        if (major != Abi.ABI_MAJOR || minor != Abi.ABI_MINOR) {
            throw new UnsatisfiedLinkError("the aconn jar has ABI version %d.%d and its native library has %d.%d"
                    .formatted(Abi.ABI_MAJOR, Abi.ABI_MINOR, major, minor)
                    + ": take both from one release, or leave out -D" + PATH_PROPERTY);
        }
        Thread forwarder = new Thread(Library::forwardLog, "aconn-log");
        forwarder.setDaemon(true);
        forwarder.start();
    }

    private static void loadFromJar() {
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        String advice = ": set -D" + PATH_PROPERTY + " to the path of " + FILE_NAME;
        try (InputStream library = Library.class.getResourceAsStream("native/" + platform + "/" + FILE_NAME)) {
            if (library == null) {
                throw new UnsatisfiedLinkError("it has none for " + platform);
            }
            // Only this user can write in the directory, so nobody can swap the file.
            Path directory = Files.createTempDirectory("aconn");
            Path file = directory.resolve(FILE_NAME).toAbsolutePath();
            try {
                Files.copy(library, file);
                System.load(file.toString());
            } finally {
                Files.deleteIfExists(file);
                Files.delete(directory);
            }
        } catch (IOException | UnsatisfiedLinkError e) {
            throw new LinkageError("cannot load the jar's native library (" + e + ")" + advice, e);
        }
    }

    private static void forwardLog() {
        System.Logger logger = System.getLogger(LOGGER_NAME);
        for (byte[] line; (line = Jni.nextLogLine()) != null; ) {
            Level level = switch (line[0]) {
                case Abi.LOG_ERROR -> Level.ERROR;
                case Abi.LOG_WARN -> Level.WARNING;
                case Abi.LOG_INFO -> Level.INFO;
                default -> Level.DEBUG;
            };
            String text = new String(line, 1, line.length - 1, StandardCharsets.UTF_8);
            try {
                logger.log(level, text);
            } catch (RuntimeException e) {
                System.err.println("aconn " + level + ": " + text + " (the logger failed: " + e + ")");
            }
        }
    }
}
