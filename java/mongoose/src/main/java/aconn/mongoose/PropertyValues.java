package aconn.mongoose;

import aconn.Settings;
import java.util.Map;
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

    <S extends Settings<S>> S applyTo(S settings) {
        values.forEach(settings::set);
        return settings;
    }
}
