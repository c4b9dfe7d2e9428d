package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;

/** A way to call the library and to reach native memory. It checks no address: its callers do. */
interface Backend {
    /** Loads the library. As a constant, this lets the JIT compiler inline the back end. */
    Backend CURRENT = load();

    private static Backend load() {
        Library.load();
        if (Runtime.version().feature() < 22) {
            return new JniBackend();
        }
        // By name, because it is compiled for JDK 22.
        String name = Backend.class.getPackageName() + ".PanamaBackend";
        try {
            return (Backend) Class.forName(name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("JDK 22 and later need " + name + ", which a repackaged jar must keep", e);
        }
    }

    String name();

    /**
     * Finds a C function.
     *
     * @param type its C signature, with pointers as longs
     * @param neverWaits whether the JVM may put off a safepoint until it returns
     */
    MethodHandle function(String name, MethodType type, boolean neverWaits);

    /** One for each sink. Null if native calls cannot read Java's memory cheaply. */
    InPlace newInPlace();

    long addressOf(ByteBuffer direct);

    byte getByte(long address);

    int getInt(long address);

    long getLong(long address);

    void putLong(long address, long value);

    void read(long address, byte[] target, int offset, int length);

    void write(long address, byte[] source, int offset, int length);
}
