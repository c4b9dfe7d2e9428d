import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.jar.JarFile;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Prints a sample of each message of the Archive and the Cluster in the jar on the class path: its bytes from Aeron's
 * encoder, a space, and what Aeron's decoder reads in them. Messages with groups are left out.
 */
public class Samples {
    private static final int HEADER_LENGTH = 8;

    public static void main(String[] arguments) throws Exception {
        try (var jar = new JarFile(System.getProperty("java.class.path"))) {
            for (var entry : jar.stream().toList()) {
                if (entry.getName().matches("io/aeron/(archive|cluster)/codecs/\\w+Encoder\\.class")) {
                    var type = Class.forName(entry.getName().replace(".class", "").replace('/', '.'));
                    boolean isMessage = Arrays.toString(type.getFields()).contains(".TEMPLATE_ID");
                    if (isMessage && type.getClasses().length == 0) {
                        print(type);
                    }
                }
            }
        }
    }

    private static void print(Class<?> type) throws Exception {
        var buffer = new UnsafeBuffer(new byte[4096]);
        int blockLength = constant(type, "BLOCK_LENGTH");
        int version = constant(type, "SCHEMA_VERSION");
        int[] header = {blockLength, constant(type, "TEMPLATE_ID"), constant(type, "SCHEMA_ID"), version};
        for (int index = 0; index < header.length; index++) {
            buffer.putShort(2 * index, (short) header[index]);
        }
        Object encoder = type.getConstructor().newInstance();
        type.getMethod("wrap", MutableDirectBuffer.class, int.class).invoke(encoder, buffer, HEADER_LENGTH);
        int end = HEADER_LENGTH + blockLength;
        int dataLength = 0;
        for (Method method : type.getDeclaredMethods()) {
            if (Modifier.isStatic(method.getModifiers())) {
                // Each field of variable length has one such method, and gets a length of its own.
                if (method.getName().endsWith("HeaderLength")) {
                    end += buffer.putStringAscii(end, "a".repeat(++dataLength));
                }
            } else if (method.getParameterCount() == 1 && method.getReturnType() == type) {
                Object value = valueFor(method);
                if (value != null) {
                    method.invoke(encoder, value);
                }
            }
        }
        var decoderType = Class.forName(type.getName().replace("Encoder", "Decoder"));
        Object decoder = decoderType.getConstructor().newInstance();
        decoderType.getMethod("wrap", DirectBuffer.class, int.class, int.class, int.class)
            .invoke(decoder, buffer, HEADER_LENGTH, blockLength, version);
        System.out.println(HexFormat.of().formatHex(Arrays.copyOf(buffer.byteArray(), end)) + " " + decoder);
    }

    private static int constant(Class<?> type, String name) throws ReflectiveOperationException {
        return type.getField(name).getInt(null);
    }

    /** A value that fills the field and differs from its neighbours'. Null for a field of variable length. */
    private static Object valueFor(Method setter) {
        Class<?> type = setter.getParameterTypes()[0];
        int hash = setter.getName().hashCode();
        if (type.isEnum()) {
            Object[] values = type.getEnumConstants();
            // The last is the null value.
            return values[values.length - 2];
        } else if (type == long.class) {
            return hash * 0x1_0000_0003L;
        } else if (type == int.class) {
            return hash;
        }
        return type == short.class || type == byte.class ? Byte.valueOf((byte) (hash & 0x7F)) : null;
    }
}
