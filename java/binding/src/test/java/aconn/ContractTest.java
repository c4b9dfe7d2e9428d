package aconn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import aconn.testing.Site;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.RecordComponent;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** The binding's numbers are the header's, and its setters are the library's keys. */
class ContractTest {
    private final List<String> program = new ArrayList<>(List.of("#include <aeron_connector.h>"));

    private void require(String expression, long value) {
        program.add("_Static_assert((%s) == %d, \"Java has %2$d\");".formatted(expression, value));
    }

    private void requireLayout(String struct, Class<?> layout) throws IllegalAccessException {
        for (Field field : layout.getDeclaredFields()) {
            String name = field.getName().toLowerCase(Locale.ROOT);
            String expression = name.equals("size") ? "sizeof(%s)" : "offsetof(%s, %s)";
            require(expression.formatted(struct, name), field.getInt(null));
        }
    }

    private void requireMetrics(String struct, Class<?> metrics, int count) {
        require("sizeof(" + struct + ")", count * Long.BYTES);
        RecordComponent[] fields = metrics.getRecordComponents();
        assertEquals(count, fields.length);
        for (int index = 0; index < count; index++) {
            String name = fields[index].getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
            require("offsetof(%s, %s)".formatted(struct, name), index * Long.BYTES);
        }
    }

    /** Java has every name that the header has with this prefix, and each with its number. */
    private <E extends Enum<E>> void requireAll(String prefix, E[] values, int first) throws IOException {
        long inHeader = Files.readAllLines(Site.ROOT.resolve("include/aeron_connector.h")).stream()
                .filter(line -> line.startsWith("#define " + prefix))
                .count();
        assertEquals(inHeader, values.length, prefix);
        for (E value : values) {
            require(prefix + value, first + value.ordinal());
        }
    }

    @Test
    void theCCompilerAgreesWithEverySizeOffsetAndConstant()
            throws IOException, InterruptedException, IllegalAccessException {
        requireLayout("aconn_event_t", Abi.EventLayout.class);
        requireLayout("aconn_buffer_t", Abi.BufferLayout.class);
        requireMetrics("aconn_source_metrics_t", SourceMetrics.class, SourceMetrics.FIELDS);
        requireMetrics("aconn_sink_metrics_t", SinkMetrics.class, SinkMetrics.FIELDS);
        for (Field constant : Abi.class.getDeclaredFields()) {
            require("ACONN_" + constant.getName(), constant.getInt(null));
        }
        Arrays.stream(Status.values())
                .filter(status -> status != Status.UNKNOWN)
                .forEach(status -> require("ACONN_" + status, status.code()));
        requireAll("ACONN_EVENT_", EventKind.values(), 0);
        requireAll("ACONN_STATE_", SourceState.values(), 1);

        Process compiler = new ProcessBuilder("cc", "-fsyntax-only", "-I" + Site.ROOT.resolve("include"), "-xc", "-")
                .redirectErrorStream(true)
                .start();
        try (OutputStream input = compiler.getOutputStream()) {
            input.write(String.join("\n", program).getBytes(UTF_8));
        }
        assertEquals("", new String(compiler.getInputStream().readAllBytes(), UTF_8));
        assertEquals(0, compiler.waitFor());
    }

    /** The library lists an object's keys when it meets an unknown one. */
    private static <S extends Settings<S>> void assertHasEveryKey(S settings, Consumer<S> open) {
        String refusal = assertThrows(ConnectorException.class, () -> open.accept(settings.set("?", 1))).getMessage();
        Set<String> keys = Pattern.compile("`(\\w+)`").matcher(refusal).results()
                .map(match -> match.group(1))
                .collect(Collectors.toCollection(TreeSet::new));
        Set<String> setters = Arrays.stream(settings.getClass().getMethods())
                .filter(method -> Settings.class.isAssignableFrom(method.getReturnType()))
                .map(Method::getName)
                .filter(name -> !Set.of("set", "startFrom").contains(name))
                .collect(Collectors.toCollection(TreeSet::new));
        assertEquals(keys, setters, refusal);
    }

    @Test
    void everyKeyHasASetter() {
        assertHasEveryKey(new SourceConfig(), Source::open);
        assertHasEveryKey(new SinkConfig(), Sink::open);
        assertHasEveryKey(new ClusterConfig(), Cluster::connect);
        assertHasEveryKey(new ArchiveConfig(), archive -> Sink.open(new SinkConfig().archive(archive)));
        assertHasEveryKey(new DriverConfig(), driver -> Sink.open(new SinkConfig().driver(driver)));
    }
}
