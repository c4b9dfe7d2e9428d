package aconn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MessagesTest {
    @Test
    void theBackEndSuitsTheJdk() {
        assertEquals(Runtime.version().feature() >= 22 ? "Panama" : "JNI", Library.backend());
    }

    @Test
    void textArrivesWithItsPositionAndIsCounted() throws IOException {
        try (Pair pair = new Pair(config -> config.initialBufferCapacity(20_000))) {
            for (String text : List.of("", "naïve €𝄞 \0 end", "é".repeat(9000))) {
                long position = pair.sink.offer(text);
                assertEquals(
                        List.of(List.of(text, position, pair.stream, -1L, EventKind.MESSAGE)),
                        pair.take(1, e -> List.of(e.text(), e.position(), e.streamId(), e.recordingId(), e.kind())));
            }
            assertTrue(pair.sink.flush(Await.PATIENCE));
            assertEquals(3, pair.sink.metrics().publishedCount());
            assertEquals(pair.sink.metrics().publishedBytes(), pair.source.metrics().receivedBytes());
            assertEquals(SourceState.LIVE, pair.source.metrics().state());
            assertFalse(pair.source.await(Duration.ZERO));
        }
    }

    @Test
    void theFileDescriptorIsOneSocketThatLeavesPollsAsTheyWere() throws IOException {
        try (Pair pair = new Pair()) {
            int descriptor = pair.source.fileDescriptor();
            assertTrue(Files.readSymbolicLink(Path.of("/proc/self/fd/" + descriptor)).toString().startsWith("socket:"));
            assertEquals(0, pair.source.poll(event -> {}));
            pair.sink.offer("wake up");
            assertEquals(List.of("wake up"), pair.take(1, Event::text));
            assertEquals(descriptor, pair.source.fileDescriptor());
        }
    }

    @Test
    void everyLengthSurvivesEveryWayInAndOut() throws IOException {
        Random random = new Random(1);
        Batch batch = new Batch(2, 200_000);
        try (Pair pair = new Pair(config -> config.initialBufferCapacity(100_000))) {
            for (int length : IntStream.concat(IntStream.range(0, 70), IntStream.of(4096, 4097, 100_000)).toArray()) {
                byte[] padded = new byte[length + 5];
                random.nextBytes(padded);
                byte[] expected = Arrays.copyOfRange(padded, 3, 3 + length);
                ByteBuffer heap = ByteBuffer.wrap(padded, 3, length).asReadOnlyBuffer();
                ByteBuffer direct = ByteBuffer.allocateDirect(length + 5).put(padded).position(3).limit(3 + length);
                pair.sink.offer(expected);
                pair.sink.offer(padded, 3, length);
                pair.sink.offer(heap);
                Await.until("room", () -> pair.sink.tryOffer(direct) > 0);
                batch.add(padded, 3, length).add(direct);
                Await.until("room", () -> pair.sink.tryOffer(batch) > 0 && batch.isEmpty());
                pair.take(6, event -> {
                    ByteBuffer copy = ByteBuffer.allocateDirect(length);
                    event.copyTo(copy);
                    assertEquals(heap, copy.flip());
                    assertArrayEquals(expected, event.bytes());
                    return event.length();
                });
            }
        }
    }

    @Test
    void aLongPayloadThatIsReusedIsSentAsItStandsEachTime() throws IOException {
        Random random = new Random(2);
        byte[] array = new byte[3000];
        ByteBuffer wrapped = ByteBuffer.wrap(array).slice(7, 2900).asReadOnlyBuffer();
        ByteBuffer direct = ByteBuffer.allocateDirect(3000);
        try (Pair pair = new Pair()) {
            for (int i = 0; i < 1200; i++) {
                random.nextBytes(array);
                int length = 600 + random.nextInt(2000);
                int start = i % 50 == 49 ? 3 : 0;
                int skipped = i / 400 == 1 ? 7 : 0;
                direct.clear().put(array);
                switch (i / 400) {
                    case 0 -> pair.sink.offer(array, start, length);
                    case 1 -> pair.sink.offer(wrapped.clear().limit(start + length).position(start));
                    default -> pair.sink.offer(direct.limit(start + length).position(start));
                }
                byte[] expected = Arrays.copyOfRange(array, skipped + start, skipped + start + length);
                assertArrayEquals(expected, pair.take(1, Event::bytes).get(0));
            }
        }
    }

    @Test
    void aReusedPayloadIsRefusedAndCountedLikeAnyOther() throws IOException {
        byte[] array = new byte[5000];
        try (Pair pair = new Pair(config -> config.offerTimeoutNanos(1000))) {
            Await.until("a full log", () -> {
                while (pair.sink.tryOffer(array, 0, 1000) > 0) {
                    continue;
                }
                return pair.sink.metrics().publishedCount() > 1000;
            });
            ConnectorException full = assertThrows(ConnectorException.class, () -> pair.sink.offer(array, 0, 1000));
            ConnectorException tooLong = assertThrows(ConnectorException.class, () -> pair.sink.offer(array));
            assertEquals(List.of(Status.BACK_PRESSURED, Status.TOO_LARGE), List.of(full.status(), tooLong.status()));
            assertEquals(2, pair.sink.metrics().droppedCount());
            pair.take((int) pair.sink.metrics().publishedCount(), Event::length);
        }
    }

    @Test
    void numbersAreReadInPlaceAndWithinBounds() throws IOException {
        try (Pair pair = new Pair()) {
            ByteBuffer message = ByteBuffer.allocate(21).order(ByteOrder.LITTLE_ENDIAN);
            pair.sink.offer(message.put((byte) -1).putInt(7).putLong(-8).putDouble(1.5).flip());
            pair.take(1, e -> {
                assertEquals(List.of((byte) -1, 7, -8L, 1.5),
                        List.of(e.getByte(0), e.getInt(1), e.getLong(5), e.getDouble(13)));
                assertTrue(e.isInvalidUtf8());
                for (int offset : new int[] {-1, 14, Integer.MAX_VALUE, Integer.MIN_VALUE}) {
                    assertThrows(IndexOutOfBoundsException.class, () -> e.getLong(offset));
                }
                return assertThrows(IndexOutOfBoundsException.class, () -> e.getBytes(0, new byte[8], 1, 8));
            });
            assertThrows(IndexOutOfBoundsException.class, () -> pair.sink.offer(new byte[8], 4, 5));
        }
    }

    @Test
    void aBatchKeepsWhatBackPressureRefused() throws IOException {
        int count = 5000;
        Batch batch = new Batch(count, count * 20);
        List<String> expected = new ArrayList<>();
        for (String text : Site.numbered(count)) {
            expected.add(text + "=" + batch.size());
            batch.add(ByteBuffer.wrap(text.getBytes(UTF_8)), batch.size());
        }
        assertThrows(IllegalStateException.class, () -> batch.add(""));
        try (Pair pair = new Pair(config -> config.channel("aeron:ipc?term-length=64k"))) {
            Await.until("back-pressure", () -> Status.of(pair.sink.tryOffer(batch)) == Status.BACK_PRESSURED);
            List<String> received = new ArrayList<>();
            Await.until("every message", () -> {
                pair.sink.tryOffer(batch);
                pair.source.poll(event -> received.add(event.text() + "=" + event.value()));
                return received.size() == count;
            });
            assertEquals(expected, received);
        }
    }

    @Test
    void aMessageThatIsTooLargeIsRefusedOnceAndTheRestGoOn() throws IOException {
        try (Pair pair = new Pair()) {
            ConnectorException refusal = assertThrows(ConnectorException.class, () -> pair.sink.offer(new byte[4097]));
            assertEquals(Status.TOO_LARGE, refusal.status());
            assertTrue(refusal.getMessage().contains("initialBufferCapacity"), refusal.getMessage());
            Batch batch = new Batch(3, 5000).add("before").add(new byte[4097]).add("after");
            assertEquals(1, pair.sink.tryOffer(batch));
            assertThrows(ConnectorException.class, () -> pair.sink.tryOffer(batch));
            assertEquals(1, pair.sink.tryOffer(batch));
            assertEquals(List.of("before", "after"), pair.take(2, Event::text));
            assertEquals(2, pair.sink.metrics().droppedCount());
        }
    }

    @Test
    void aHandlerThatThrowsLosesNoLaterEvent() throws IOException {
        try (Pair pair = new Pair()) {
            pair.sink.tryOffer(new Batch(3, 3).add("a").add("b").add("c"));
            assertTrue(pair.source.await(Await.PATIENCE));
            assertThrows(ArithmeticException.class, () -> pair.source.poll(event -> {
                throw new ArithmeticException(event.text());
            }));
            assertEquals(List.of("b", "c"), pair.take(2, Event::text));
        }
    }

    @Test
    void binaryMessagesMakeNoGarbage() throws IOException {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        byte[] array = new byte[32];
        ByteBuffer buffer = ByteBuffer.allocateDirect(100);
        byte[] longer = new byte[1000];
        Batch batch = new Batch(2, 200);
        long[] read = {0};
        EventHandler handler = event -> read[0] += 1 + event.getLong(8);
        try (Pair pair = new Pair()) {
            // The first rounds pay for linking and compiling.
            Await.until("a round with no garbage", () -> {
                long before = threads.getCurrentThreadAllocatedBytes();
                read[0] = 0;
                for (int i = 0; i < 1000; i++) {
                    pair.sink.offer(array);
                    pair.sink.offer(buffer);
                    pair.sink.offer(longer);
                    batch.add(array).add(buffer);
                    while (!batch.isEmpty()) {
                        pair.sink.tryOffer(batch);
                    }
                    while (read[0] < 5 * (i + 1)) {
                        pair.source.poll(handler);
                    }
                }
                return threads.getCurrentThreadAllocatedBytes() == before;
            });
        }
    }
}
