package aconn;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Finds a library that any class loader of this JVM has loaded. As it loads, each build of the library defines one
 * class in the boot loader, its anchor, which src/jni/anchor.rs describes.
 */
final class Anchors {
    /** The anchors' names begin with this. As a literal it is one object in the whole JVM, so it is their lock too. */
    private static final String NAME = "LoadedAeronConnector";

    private Anchors() {}

    /**
     * Gives {@link Jni} its methods.
     *
     * @param origin tells the wanted build from others
     * @param load loads that build, and runs only if no class loader has done so
     */
    static void bind(String origin, Runnable load) {
        try {
            Class<?> anchor = findOrLoad(origin, load);
            if (anchor == null) {
                throw mismatch("1.1 or earlier");
            }
            int version = (int) anchor.getMethod("abiVersion").invoke(null);
            if (version != (Abi.ABI_MAJOR << 16 | Abi.ABI_MINOR)) {
                throw mismatch((version >>> 16) + "." + (version & 0xffff));
            }
            anchor.getMethod("bind", Class.class).invoke(null, Jni.class);
        } catch (ReflectiveOperationException e) {
            Throwable cause = e.getCause() == null ? e : e.getCause();
            throw new LinkageError("the native library cannot find its methods in " + Jni.class.getName() + " (" + cause
                    + "): take the jar and the library from one build, and let no tool rename or remove them", cause);
        }
    }

    /** Null if the library defines no anchor. */
    private static Class<?> findOrLoad(String origin, Runnable load) throws ReflectiveOperationException {
        synchronized (NAME) {
            Class<?> anchor = newestFrom(origin);
            if (anchor != null) {
                return anchor;
            }
            try {
                load.run();
            } catch (NoSuchMethodError methodOfAnOlderJar) {
                return null;
            }
            anchor = newestFrom(null);
            if (anchor != null) {
                anchor.getField("origin").set(null, origin);
            }
            return anchor;
        }
    }

    private static Class<?> newestFrom(String origin) throws ReflectiveOperationException {
        Class<?> found = null;
        for (Class<?> anchor : all()) {
            if (Objects.equals(origin, anchor.getField("origin").get(null))) {
                found = anchor;
            }
        }
        return found;
    }

    private static List<Class<?>> all() {
        List<Class<?>> anchors = new ArrayList<>();
        try {
            while (true) {
                anchors.add(Class.forName(NAME + anchors.size(), true, null));
            }
        } catch (ClassNotFoundException pastTheLast) {
            return anchors;
        }
    }

    private static UnsatisfiedLinkError mismatch(String library) {
        return new UnsatisfiedLinkError("the aconn jar has ABI version %d.%d and its native library has %s"
                .formatted(Abi.ABI_MAJOR, Abi.ABI_MINOR, library)
                + ": take both from one release, or leave out -D" + Library.PATH_PROPERTY);
    }
}
