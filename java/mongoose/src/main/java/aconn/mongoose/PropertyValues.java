package aconn.mongoose;

import aconn.Settings;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The properties that have been set. Only these reach the library, which has the defaults and the checks. */
public final class PropertyValues {
    private final Map<String, Object> values = new ConcurrentHashMap<>();

    PropertyValues() {}

    @SuppressWarnings("unchecked")
    <T> T get(String key, T otherwise) {
        return (T) values.getOrDefault(key, otherwise);
    }

    void put(String key, Object value) {
        values.compute(key, (same, old) -> value);
    }

    Set<String> names() {
        return values.keySet();
    }

    /** Null unless the handle is half of a Cluster session. */
    Map<String, Object> cluster() {
        return get("cluster", null);
    }

    /** A key of the library's, wherever it was given. */
    boolean flag(String key, boolean otherwise) {
        return (cluster() == null ? values : cluster()).get(key) instanceof Boolean flag ? flag : otherwise;
    }

    <S extends Settings<S>> S applyTo(S settings) {
        values.forEach(settings::set);
        return settings;
    }
}
