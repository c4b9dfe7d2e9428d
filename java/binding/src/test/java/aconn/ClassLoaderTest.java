package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Jvm;
import aconn.testing.Logs;
import aconn.testing.Site;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.logging.Level;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Deployments in one JVM, each with its own copy of the binding's classes, as in an application server. */
class ClassLoaderTest {
    private static final String FILE_NAME = "libaeron_connector.so";
    static final String RESOURCE =
            "native/" + System.getProperty("os.name") + "-" + System.getProperty("os.arch") + "/" + FILE_NAME;

    /** Uses all that starts a thread or a hook, and closes what it opened. */
    public static final class Deployment implements Callable<String> {
        private final Pair pair = new Pair(config -> config.name("deployment " + System.identityHashCode(this)));

        public Deployment() {}

        @Override
        public String call() throws IOException {
            try (pair; Logs logs = new Logs()) {
                assertThrows(ConnectorException.class, () -> Sink.open(new SinkConfig().streamId(0)));
                assertThrows(ConnectorException.class, () -> pair.sink.offer(new byte[1 << 20]));
                String name = "deployment " + System.identityHashCode(this);
                logs.await(Level.WARNING, name);
                // A server tells by this which deployment's log a line belongs in.
                assertEquals(getClass().getClassLoader(), logs.contextLoaderOf(name));
                CompletableFuture<Long> send = pair.sink.send("ran");
                String text = pair.take(1, Event::text).get(0);
                send.join();
                return text;
            }
        }
    }

    static final class Server {
        public static void main(String[] arguments) throws IOException {
            // The second wave comes after the loader that first loaded the library has gone.
            for (int count : new int[] {10, 1}) {
                List<WeakReference<ClassLoader>> loaders = deployTogether(count);
                Await.until("the threads to end", () -> Thread.getAllStackTraces().keySet().stream()
                        .noneMatch(thread -> thread.getName().startsWith("aconn")));
                Await.until("the loaders to be collected", () -> {
                    System.gc();
                    return loaders.stream().allMatch(loader -> loader.refersTo(null));
                });
            }
            try (Stream<String> mappings = Files.lines(Path.of("/proc/self/maps"))) {
                assertEquals(1, mappings.filter(line -> line.contains(FILE_NAME) && line.contains(" r-xp ")).count());
            }
            try (Stream<Path> left = Files.list(Path.of(System.getProperty("java.io.tmpdir")))) {
                assertEquals(List.of(), left.toList());
            }
        }

        private static List<WeakReference<ClassLoader>> deployTogether(int count) throws IOException {
            List<URL> path = new ArrayList<>();
            for (String entry : System.getProperty("java.class.path").split(":")) {
                path.add(Path.of(entry).toUri().toURL());
            }
            ClassLoader parent = ClassLoader.getPlatformClassLoader();
            List<URLClassLoader> loaders =
                    Stream.generate(() -> new URLClassLoader(path.toArray(URL[]::new), parent)).limit(count).toList();
            List<CompletableFuture<Callable<?>>> starts =
                    loaders.stream().map(loader -> Threads.PLATFORM.<Callable<?>>start(() -> start(loader))).toList();
            for (Callable<?> deployment : starts.stream().map(CompletableFuture::join).toList()) {
                try {
                    assertEquals("ran", deployment.call());
                } catch (Exception e) {
                    throw new AssertionError(e);
                }
            }
            for (URLClassLoader loader : loaders) {
                loader.close();
            }
            return loaders.stream().map(WeakReference<ClassLoader>::new).toList();
        }

        private static Callable<?> start(ClassLoader loader) {
            Thread.currentThread().setContextClassLoader(loader);
            try {
                return (Callable<?>) loader.loadClass(Deployment.class.getName()).getConstructor().newInstance();
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void tenRunAndLeaveNothingButOneCopyOfTheLibrary(boolean namesTheFile, @TempDir Path directory) throws Exception {
        Path library = Path.of(Library.class.getResource(RESOURCE).toURI());
        List<String> options = List.of(
                "-D" + Library.PATH_PROPERTY + "=" + (namesTheFile ? library : ""),
                "-Djava.io.tmpdir=" + Files.createDirectory(directory.resolve("tmp")),
                "-Daconn.root=" + Site.ROOT,
                "-XX:+UseSerialGC");
        Path log = directory.resolve("log");
        Process server = Jvm.start(log, options, Server.class);
        try {
            assertTrue(server.waitFor(2 * Await.PATIENCE.toSeconds(), TimeUnit.SECONDS));
        } finally {
            server.destroyForcibly();
        }
        assertEquals(0, server.exitValue(), Files.readString(log));
    }
}
