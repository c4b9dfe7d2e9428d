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

    /** Stands for another release of the library, with its anchor. */
    private static final String ANCHOR = """
            public class LoadedAeronConnector0 {
                public static String origin;
                public static int abiVersion() { return %d; }
            }""";

    /** Stands for a jar from before ABI 1.2. */
    private static final String OLD_JAR = """
            package aconn;
            class Jni { static native int abiVersion(); }
            class VersionTest {
                static class Program {
                    public static void main(String[] arguments) { System.load("%s"); Jni.abiVersion(); }
                }
            }""";

    @ParameterizedTest
    @CsvSource({"1, 99", "2, 2"})
    void theJarRefusesALibraryOfAnotherVersion(int major, int minor) throws IOException, InterruptedException {
        compile("LoadedAeronConnector0", ANCHOR.formatted(major << 16 | minor));
        assertRefused(List.of("-Xbootclasspath/a:" + directory, emptyLibrary()), OURS, major + "." + minor);
    }

    @Test
    void theJarRefusesALibraryThatDefinesNoAnchor() throws IOException, InterruptedException {
        assertRefused(List.of(emptyLibrary()), OURS, "1.1 or earlier");
    }

    @Test
    void theLibraryRefusesAJarThatLooksForNoAnchor() throws IOException, InterruptedException {
        compile("Jni", OLD_JAR.formatted(Library.class.getResource(ClassLoaderTest.RESOURCE).getPath()));
        assertRefused(List.of("-cp", directory.toString()), "1.1 or earlier", OURS);
    }

    /** The option that loads a library with nothing in it. */
    private String emptyLibrary() throws IOException, InterruptedException {
        Path library = directory.resolve("other.so");
        Process compiler = new ProcessBuilder("cc", "-shared", "-o", library.toString(), "-xc", "/dev/null")
                .redirectErrorStream(true)
                .start();
        assertEquals("", new String(compiler.getInputStream().readAllBytes(), UTF_8));
        assertEquals(0, compiler.waitFor());
        return "-D" + Library.PATH_PROPERTY + "=" + library;
    }

    private void compile(String name, String text) throws IOException {
        Path source = Files.writeString(directory.resolve(name + ".java"), text);
        assertEquals(0, ToolProvider.getSystemJavaCompiler()
                .run(null, null, null, "-proc:none", "-d", directory.toString(), source.toString()));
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
