package io.aeron.archive;

import java.lang.reflect.Field;

/** A private field of Aeron's or the JDK's, for what they have no other way to do. */
final class AconnFields {
    private AconnFields() {}

    static Object get(Class<?> type, Object owner, String name) {
        try {
            return find(type, name).get(owner);
        } catch (ReflectiveOperationException error) {
            throw new LinkageError(type.getName() + "." + name, error);
        }
    }

    static void set(Class<?> type, Object owner, String name, Object value) {
        try {
            find(type, name).set(owner, value);
        } catch (ReflectiveOperationException error) {
            throw new LinkageError(type.getName() + "." + name, error);
        }
    }

    private static Field find(Class<?> type, String name) throws NoSuchFieldException {
        Field field = type.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
