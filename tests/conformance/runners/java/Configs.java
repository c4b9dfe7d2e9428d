import aconn.ArchiveConfig;
import aconn.DriverConfig;
import aconn.Settings;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Turns words such as {@code archives.1.timeoutMillis=500} into calls of the binding's setters. */
final class Configs {
    private Configs() {}

    static <S extends Settings<S>> S fill(S settings, List<String> words) throws ReflectiveOperationException {
        for (Map.Entry<String, List<String>> key : byFirstName(words).entrySet()) {
            set(settings, key.getKey(), valueOf(key.getKey(), key.getValue()));
        }
        return settings;
    }

    /** What follows each name is {@code =VALUE}, or a further path. */
    private static Map<String, List<String>> byFirstName(List<String> words) {
        Map<String, List<String>> groups = new LinkedHashMap<>();
        for (String word : words) {
            String name = word.split("[.=]", 2)[0];
            String rest = word.substring(name.length()).replaceFirst("^\\.", "");
            groups.computeIfAbsent(name, same -> new ArrayList<>()).add(rest);
        }
        return groups;
    }

    private static Object valueOf(String key, List<String> rests) throws ReflectiveOperationException {
        String first = rests.get(0);
        if (first.startsWith("=\"")) {
            return first.substring(2, first.length() - 1);
        } else if (first.equals("=true") || first.equals("=false")) {
            return first.equals("=true");
        } else if (first.startsWith("=")) {
            return Long.parseLong(first.substring(1));
        } else if (!Character.isDigit(first.charAt(0))) {
            return key.equals("driver") ? fill(new DriverConfig(), rests) : fill(new ArchiveConfig(), rests);
        }
        List<Object> items = new ArrayList<>();
        for (List<String> item : byFirstName(rests).values()) {
            Object value = valueOf(key, item);
            items.add(value instanceof Long number ? Math.toIntExact(number) : value);
        }
        return items;
    }

    private static void set(Object settings, String key, Object value) throws ReflectiveOperationException {
        for (Method setter : settings.getClass().getMethods()) {
            Object argument = setter.getName().equals(key) ? convert(value, setter.getParameterTypes()[0]) : null;
            if (argument != null) {
                setter.invoke(settings, argument);
                return;
            }
        }
        throw new NoSuchMethodException(key + " has no setter that takes " + value);
    }

    /** Null if the value does not fit the type. */
    private static Object convert(Object value, Class<?> type) throws ReflectiveOperationException {
        if (value instanceof Long number && type == int.class) {
            return Math.toIntExact(number);
        } else if (value instanceof String name && type.isEnum()) {
            return type.getField(name).get(null);
        }
        boolean isPrimitive =
                value instanceof Long && type == long.class || value instanceof Boolean && type == boolean.class;
        return isPrimitive || type.isInstance(value) ? value : null;
    }
}
