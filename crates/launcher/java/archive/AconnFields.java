package io.aeron.archive;

import java.io.FileDescriptor;
import java.lang.reflect.Field;

/** A private field of Aeron's or the JDK's, for what they have no other way to do. */
final class AconnFields {
    private AconnFields() {}

    /** A field that is read often, and so is looked up once. */
    record Reader<T>(Field field, Class<T> type) {
        T of(Object owner) {
            try {
                return type.cast(field.get(owner));
            } catch (IllegalAccessException error) {
                throw new LinkageError(field.toString(), error);
            }
        }
    }

    /** As {@link Reader}, for a whole number or a boolean, which it does not box. */
    record NumberReader(Field field) {
        long of(Object owner) {
            try {
                return field.getType() == boolean.class ? (field.getBoolean(owner) ? 1 : 0) : field.getLong(owner);
            } catch (IllegalAccessException error) {
                throw new LinkageError(field.toString(), error);
            }
        }
    }

    static <T> Reader<T> reader(Class<?> owner, String name, Class<T> type) {
        Field field = find(owner, name);
        if (!type.isAssignableFrom(field.getType())) {
            throw new LinkageError(field + " is not a " + type.getName());
        }
        return new Reader<>(field, type);
    }

    static NumberReader numberReader(Class<?> owner, String name) {
        return new NumberReader(find(owner, name));
    }

    static Object get(Class<?> type, Object owner, String name) {
        return new Reader<>(find(type, name), Object.class).of(owner);
    }

    static void set(Class<?> type, Object owner, String name, Object value) {
        try {
            find(type, name).set(owner, value);
        } catch (ReflectiveOperationException error) {
            throw new LinkageError(type.getName() + "." + name, error);
        }
    }

    static FileDescriptor descriptor(int number) {
        FileDescriptor descriptor = new FileDescriptor();
        set(FileDescriptor.class, descriptor, "fd", number);
        return descriptor;
    }

    /** Aeron keeps some fields in superclasses, between paddings. */
    private static Field find(Class<?> type, String name) {
        for (Class<?> level = type; level != null; level = level.getSuperclass()) {
            for (Field field : level.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field;
                }
            }
        }
        throw new LinkageError(type.getName() + "." + name);
    }
}
