package aconn;

import java.io.IOException;
import java.io.InputStream;
import java.lang.ref.Reference;

/** Aeron's jar, which this one carries for an embedded Archive. None of its classes is loaded in this JVM. */
final class AeronJar {
    private static boolean isHandedOver;

    private AeronJar() {}

    /** If this jar was built without it, the library looks for the installed one. */
    static synchronized void handToLibrary() {
        if (isHandedOver) {
            return;
        }
        try (InputStream resource = AeronJar.class.getResourceAsStream("aeron/aeron-all.jar")) {
            if (resource != null) {
                byte[] bytes = resource.readAllBytes();
                Block jar = new Block(bytes.length);
                jar.put(0, bytes, 0, bytes.length);
                boolean isCopied = Jni.carryAeronJar(jar.address, jar.size);
                Reference.reachabilityFence(jar);
                if (!isCopied) {
                    throw new IOException("there is no memory or descriptor for a copy");
                }
            }
        } catch (IOException e) {
            throw new ConnectorException(Status.ARCHIVE_FAILED.code(), "cannot unpack Aeron's jar: " + e.getMessage());
        }
        isHandedOver = true;
    }
}
