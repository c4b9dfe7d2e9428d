package aconn;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * One object of the configuration. Keys that are not set keep the library's defaults, and the library checks the
 * values when a handle is opened.
 *
 * @param <S> the type that setters return
 */
public abstract class Settings<S extends Settings<S>> {
    private final Map<String, Object> values = new LinkedHashMap<>();

    Settings() {}

    /** Sets any key to a string, number, boolean, enum, collection, map or settings. Null restores the default. */
    @SuppressWarnings("unchecked")
    public final S set(String key, Object value) {
        values.compute(key, (same, old) -> value);
        return (S) this;
    }

    /** The JSON object that the C API and the aconn tool take. It includes any credentials. */
    public final String toJson() {
        return json(values);
    }

    private static String json(Object value) {
        if (value == null || value instanceof Number || value instanceof Boolean) {
            return String.valueOf(value);
        } else if (value instanceof Settings<?> settings) {
            return settings.toJson();
        } else if (value instanceof Collection<?> items) {
            return items.stream().map(Settings::json).collect(Collectors.joining(",", "[", "]"));
        } else if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream()
                    .map(entry -> quote(String.valueOf(entry.getKey())) + ":" + json(entry.getValue()))
                    .collect(Collectors.joining(",", "{", "}"));
        }
        return quote(value.toString());
    }

    private static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ' || c == '"' || c == '\\') {
                quoted.append(String.format("\\u%04x", (int) c));
            } else {
                quoted.append(c);
            }
        }
        return quoted.append('"').toString();
    }
}
