package aconn;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class BuffersTest {
    private static final int CAPACITY = 1024;

    /** More than it takes for a reused buffer to be sent from where it is. */
    private static final int REUSES = 280;

    private static final List<UnaryOperator<ByteBuffer>> VIEWS = List.of(
            ByteBuffer::duplicate,
            ByteBuffer::asReadOnlyBuffer,
            buffer -> buffer.slice(3, 500),
            buffer -> buffer.slice(3, 500).asReadOnlyBuffer(),
            buffer -> buffer.slice(3, 500).limit(300).order(ByteOrder.LITTLE_ENDIAN),
            buffer -> buffer.duplicate().position(7).limit(400),
            buffer -> buffer.duplicate().position(7).limit(27),
            buffer -> buffer.duplicate().position(9).limit(9));

    @Test
    void everyKindOfBufferSendsItsRemainingBytes(@TempDir Path directory) throws IOException {
        try (Pair pair = new Pair();
                FileChannel file = FileChannel.open(directory.resolve("mapped"),
                        StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            for (ByteBuffer memory : List.of(
                    ByteBuffer.allocate(CAPACITY),
                    ByteBuffer.wrap(new byte[2 * CAPACITY], 11, CAPACITY).slice(),
                    ByteBuffer.allocateDirect(CAPACITY),
                    file.map(FileChannel.MapMode.READ_WRITE, 5, CAPACITY))) {
                VIEWS.forEach(view -> sendEveryWay(pair, memory, view.apply(memory)));
            }
        }
    }

    @Test
    void aReusedArraySendsItsOwnBytesAtEveryLengthWhateverIsSentBetween() throws IOException {
        try (Pair pair = new Pair()) {
            Random random = new Random(1);
            byte[] reused = new byte[130];
            for (int use = 0; use < 3 * REUSES; use++) {
                byte[] message = use > REUSES && use % 20 == 0 ? new byte[reused.length] : reused;
                int length = use % (message.length + 1);
                random.nextBytes(message);
                pair.sink.offer(message, 0, length);
                assertArrayEquals(Arrays.copyOf(message, length), pair.take(1, Event::bytes).get(0));
            }
        }
    }

    private static void sendEveryWay(Pair pair, ByteBuffer memory, ByteBuffer view) {
        Random random = new Random(1);
        byte[] noise = new byte[CAPACITY];
        byte[] expected = new byte[view.remaining()];
        for (int use = 0; use < REUSES + 2; use++) {
            random.nextBytes(noise);
            memory.put(0, noise);
            view.get(view.position(), expected);
            if (use < REUSES) {
                pair.sink.offer(view);
            } else if (use == REUSES) {
                pair.sink.offerValue(view, 1);
            } else {
                assertEquals(1, pair.sink.tryOffer(new Batch(1, CAPACITY).add(view)));
            }
            assertArrayEquals(expected, pair.take(1, Event::bytes).get(0), view::toString);
            assertEquals(expected.length, view.remaining());
        }
    }
}
