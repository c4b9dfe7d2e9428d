package aconn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Jvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A jar and a library of different versions refuse each other, whichever is the newer. */
class VersionTest {
    private static final String OURS = Abi.ABI_MAJOR + "." + Abi.ABI_MINOR;

    @TempDir
    Path directory;

    static final class Program {
        public static void main(String[] arguments) {
            Sink.open(new SinkConfig().launchEmbeddedDriver(true)).close();
        }
    }

    @ParameterizedTest
    @CsvSource({"1, 1", "1, 99", "2, 2"})
    void theJarRefusesALibraryOfAnotherVersion(int major, int minor) throws IOException, InterruptedException {
        Path library = directory.resolve("other.so");
        Path source = Files.writeString(
                directory.resolve("other.c"),
                "int Java_aconn_Jni_abiVersion(void *env, void *type) { return %d; }".formatted(major << 16 | minor));
        Process compiler = new ProcessBuilder("cc", "-shared", "-fPIC", "-o", library.toString(), source.toString())
                .redirectErrorStream(true)
                .start();
        assertEquals("", new String(compiler.getInputStream().readAllBytes(), UTF_8));
        assertEquals(0, compiler.waitFor());

        assertRefused(List.of("-D" + Library.PATH_PROPERTY + "=" + library), OURS, major + "." + minor);
    }

    @ParameterizedTest
    @CsvSource({"1, 0", "1, 99", "2, 2"})
    void theLibraryRefusesAJarOfAnotherVersion(int major, int minor) throws IOException, InterruptedException {
        assertRefused(jarWith("ABI_MAJOR = " + major + ", ABI_MINOR = " + minor), major + "." + minor, OURS);
    }

    @Test
    void theLibraryRefusesAJarThatStatesNoMinorVersion() throws IOException, InterruptedException {
        assertRefused(jarWith("ABI_MAJOR = 1"), "1.1 or earlier", OURS);
    }

    /** The options for a JVM whose class {@code Abi} has these constants. Only the library reads them from there. */
    private List<String> jarWith(String constants) throws IOException {
        Path source = Files.writeString(
                directory.resolve("Abi.java"), "package aconn; class Abi { static final int " + constants + "; }");
        assertEquals(0, ToolProvider.getSystemJavaCompiler()
                .run(null, null, null, "-proc:none", "-d", directory.toString(), source.toString()));
        return List.of("-cp", directory + ":" + System.getProperty("java.class.path"));
    }

    private void assertRefused(List<String> options, String jar, String library)
            throws IOException, InterruptedException {
        Path log = directory.resolve("log");
        Process program = Jvm.start(log, options, Program.class);
        try {
            assertTrue(program.waitFor(Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
        } finally {
            program.destroyForcibly();
        }
        String output = Files.readString(log);
        String expected = "UnsatisfiedLinkError: the aconn jar has ABI version %s and its native library has %s";
        assertTrue(output.contains(expected.formatted(jar, library)), output);
        assertEquals(1, program.exitValue());
    }
}
