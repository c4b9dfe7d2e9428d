package aconn.mongoose;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Site;
import com.telamin.mongoose.MongooseServer;
import com.telamin.mongoose.service.error.ErrorReporting;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Other releases of Mongoose are made from the real one, by swapping two names in its classes as they load. */
class InternalsTest {
    /** Loads Mongoose, its Agrona and the plugin afresh. The binding, and so the native library, is shared. */
    private static final class OtherRelease extends ClassLoader {
        private final String within;
        private final String one;
        private final String other;

        OtherRelease(String within, String one, String other) {
            super(InternalsTest.class.getClassLoader());
            this.within = within;
            this.one = constant(one);
            this.other = constant(other);
        }

        /** As a class file holds it, after its length. */
        private static String constant(String text) {
            return "\1\0" + (char) text.length() + text;
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (List.of("com.telamin.", "com.fluxtion.", "aconn.mongoose.").stream().noneMatch(name::startsWith)) {
                return super.loadClass(name, resolve);
            }
            synchronized (getClassLoadingLock(name)) {
                Class<?> loaded = findLoadedClass(name);
                return loaded == null ? define(name) : loaded;
            }
        }

        private Class<?> define(String name) throws ClassNotFoundException {
            try (InputStream file = getParent().getResourceAsStream(name.replace('.', '/') + ".class")) {
                if (file == null) {
                    throw new ClassNotFoundException(name);
                }
                String code = new String(file.readAllBytes(), ISO_8859_1);
                if (name.startsWith(within)) {
                    code = code.replace(one, "\uffff").replace(other, one).replace("\uffff", other);
                }
                return defineClass(name, code.getBytes(ISO_8859_1), 0, code.length());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        @Override
        public InputStream getResourceAsStream(String name) {
            return name.endsWith("com.telamin/mongoose/pom.properties")
                    ? new ByteArrayInputStream("version=9.9.9".getBytes(ISO_8859_1))
                    : super.getResourceAsStream(name);
        }
    }

    /** Boots a server, and gives the errors of its two feeds. */
    public static final class Boot implements Function<String, List<String>> {
        public Boot() {}

        @Override
        public List<String> apply(String yaml) {
            MongooseServer server = MongooseServer.bootServer(new StringReader(yaml), record -> {});
            try {
                return List.of("plain", "resuming").stream()
                        .map(name -> (AeronArchiveEventSource) server.registeredServices().get(name).instance())
                        .map(AeronArchiveEventSource::getLastError)
                        .toList();
            } finally {
                server.stop();
            }
        }
    }

    @Test
    void theRealReleasePassesAndTheHostHearsNothingOfTheTrial() {
        assertNull(Internals.whyRefused(true));
        assertTrue(ErrorReporting.getReporter().recent(100).stream().noneMatch(error -> error.getSource().contains("trial")));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            com.telamin.  | ON_EVENT | ON_EVENT | false |
            com.telamin.  | targetQueue | queue | true | NoSuchMethodException
            com.fluxtion. | remainingCapacity | capacity | true | each event takes one place
            com.telamin.  | eventProcessorSinks | processors | false | a marker is reached
            com.telamin.  | currentProcessor | processor | false | NoSuchMethodError
            com.telamin.  | 'EventQueueToEventProcessorAgent:\1' | 'Reader:\1' | false | exception is reported
            """)
    @SuppressWarnings("unchecked")
    void aFeedRefusesAReleaseThatLacksWhatItNeeds(String within, String one, String other, boolean lacksRoom, String fault,
            @TempDir Path directory) throws Exception {
        ClassLoader release = new OtherRelease(within, one, other);
        ClassLoader own = Thread.currentThread().getContextClassLoader();
        List<String> errors;
        try (Site site = new Site()) {
            Thread.currentThread().setContextClassLoader(release);
            var boot = (Function<String, List<String>>) release.loadClass(Boot.class.getName()).getConstructor().newInstance();
            // The second has no driver or Archive to wait for, since it is refused for its mode if for nothing else.
            errors = boot.apply("""
                    eventFeeds:
                      - { name: plain, %s, instance: !!aconn.mongoose.AeronArchiveEventSource
                          { aeronDirectoryName: '%s', launchEmbeddedDriver: true, driverTimeoutMillis: 60000 } }
                      - { name: resuming, instance: !!aconn.mongoose.AeronArchiveEventSource { checkpointFile: '%s' } }
                    """.formatted(Server.AGENT, site.aeronDirectory(), directory.resolve("token")));
        } finally {
            Thread.currentThread().setContextClassLoader(own);
        }
        assertEquals(lacksRoom ? errors.get(1) : "", errors.get(0));
        for (String words : fault == null ? List.of("needs mode") : List.of("on Mongoose 9.9.9", "Use Mongoose 1.0.6", fault)) {
            assertTrue(errors.get(1).contains(words), errors.get(1));
        }
    }
}
