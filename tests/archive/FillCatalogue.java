import java.io.File;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.agrona.concurrent.SystemEpochClock;
import org.agrona.concurrent.UnsafeBuffer;

/** Makes a catalogue of empty recordings, far faster than an Archive could record them. */
public final class FillCatalogue {
    private FillCatalogue() {}

    /** The arguments are the directory, how many recordings, their stream id, and channels to take in turn. */
    public static void main(String[] arguments) throws Exception {
        File directory = new File(arguments[0]);
        directory.mkdirs();
        int count = Integer.parseInt(arguments[1]);
        int streamId = Integer.parseInt(arguments[2]);
        String[] channels = Arrays.copyOfRange(arguments, 3, arguments.length);

        // The class is private to its package.
        Class<?> type = Class.forName("io.aeron.archive.Catalog");
        Constructor<?> open = Arrays.stream(type.getDeclaredConstructors())
                .filter(candidate -> candidate.getParameterCount() == 7).findAny().orElseThrow();
        Method add = Arrays.stream(type.getDeclaredMethods())
                .filter(candidate -> candidate.getName().equals("addNewRecording") && candidate.getParameterCount() == 13)
                .findAny().orElseThrow();
        open.setAccessible(true);
        add.setAccessible(true);
        UnsafeBuffer buffer = new UnsafeBuffer(java.nio.ByteBuffer.allocateDirect(1 << 20));
        try (AutoCloseable catalogue =
                (AutoCloseable) open.newInstance(directory, null, 0, 4L << 20, SystemEpochClock.INSTANCE, null, buffer)) {
            for (int session = 0; session < count; session++) {
                String channel = channels[session % channels.length];
                add.invoke(catalogue, 0L, 0L, 1L, 2L, 0, 4 << 20, 65536, 1408, session, streamId, channel, channel, "test");
            }
        }
    }
}
