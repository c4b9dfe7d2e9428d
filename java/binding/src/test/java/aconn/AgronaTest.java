package aconn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.agrona.DirectBuffer;
import org.agrona.ExpandableArrayBuffer;
import org.agrona.ExpandableDirectByteBuffer;
import org.agrona.MutableDirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;
import org.junit.jupiter.api.Test;

class AgronaTest {
    private static List<String> take(Source source, int count) {
        List<String> texts = new ArrayList<>();
        DirectHandler handler = (event, payload) -> {
            if (event.isMessage()) {
                texts.add(payload.getStringWithoutLengthAscii(0, payload.capacity()));
            } else {
                assertEquals(0, payload.capacity());
            }
        };
        Await.until("the messages", () -> source.poll(handler) == 0 && texts.size() == count);
        return texts;
    }

    @Test
    void bothBuffersAreTheStreamsOwnMemoryAndAreEmptiedAfterwards() throws IOException {
        try (Pair pair = new Pair()) {
            List<DirectBuffer> kept = new ArrayList<>();
            MutableDirectBuffer written = new UnsafeBuffer(0, 0);
            new DirectSink(pair.sink).write(Long.BYTES, message -> {
                message.putLong(0, 7);
                written.wrap(message);
                kept.add(message);
            });
            DirectHandler handler = (event, payload) -> {
                assertEquals(7, payload.getLong(0));
                // Only a reader of the very memory that the writer had can see this.
                written.putLong(0, 8);
                assertEquals(8, payload.getLong(0));
                kept.add(payload);
            };
            Await.until("the message", () -> pair.source.poll(handler) == 1);
            kept.forEach(buffer -> assertThrows(IndexOutOfBoundsException.class, () -> buffer.getByte(0)));
        }
    }

    @Test
    void everyKindOfBufferSendsTheBytesThatAreAskedFor() throws IOException {
        try (Pair pair = new Pair()) {
            DirectSink direct = new DirectSink(pair.sink);
            for (MutableDirectBuffer buffer : List.of(
                    new UnsafeBuffer(new byte[64], 5, 20),
                    new UnsafeBuffer(ByteBuffer.allocate(64).slice(3, 40), 5, 20),
                    new UnsafeBuffer(ByteBuffer.allocateDirect(64).slice(3, 40), 5, 20),
                    new ExpandableArrayBuffer(2),
                    new ExpandableDirectByteBuffer(2))) {
                buffer.putBytes(0, "(payload)".getBytes(UTF_8));
                direct.offer(buffer, 1, 7);
                assertTrue(direct.tryOffer(buffer, 1, 7) > 0);
                direct.offerValue(buffer, 1, 7, 1);
                direct.send(buffer, 1, 7);
                CompletableFuture<Long> last = direct.sendValue(buffer, 1, 7, 2);
                assertEquals(Collections.nCopies(5, "payload"), take(pair.source, 5));
                last.join();
                assertThrows(IndexOutOfBoundsException.class, () -> direct.offer(buffer, 1, buffer.capacity()));
                assertThrows(IndexOutOfBoundsException.class, () -> direct.offer(buffer, -1, 1));
            }
        }
    }

    @Test
    void aWriterThatFailsPublishesNothingAndLeavesTheSinkUsable() throws IOException {
        try (Pair pair = new Pair()) {
            DirectSink direct = new DirectSink(pair.sink);
            assertThrows(IndexOutOfBoundsException.class, () -> direct.write(4, message -> message.putLong(0, 1)));
            assertThrows(IllegalStateException.class, () -> direct.write(4, message -> pair.sink.offer("inner")));
            assertThrows(IllegalStateException.class, () -> direct.write(4, message -> pair.sink.close()));
            assertThrows(IllegalArgumentException.class, () -> direct.write(-1, message -> {}));
            ConnectorException tooLong = assertThrows(ConnectorException.class, () -> direct.write(1 << 20, it -> {}));
            assertEquals(Status.TOO_LARGE, tooLong.status());
            direct.write(0, message -> {});
            direct.write(2, message -> message.putStringWithoutLengthAscii(0, "ok"));
            assertEquals(List.of("", "ok"), take(pair.source, 2));
        }
    }

    @Test
    void aWriteWaitsAsAnOfferDoesAndCarriesNothingOfAnEarlierMessage() throws IOException {
        try (Site site = new Site(); Sink sink = Sink.open(site.sink(1))) {
            DirectSink direct = new DirectSink(sink);
            assertEquals(Status.NOT_CONNECTED, Status.of(sink.tryOffer("secret")));
            assertEquals(Status.NOT_CONNECTED, Status.of(direct.tryWrite(3, message -> {})));
            CompletableFuture<Void> built = new CompletableFuture<>();
            CompletableFuture<Long> write = Threads.PLATFORM.start(() -> direct.write(3, message -> {
                message.putByte(1, (byte) 'x');
                built.complete(null);
            }));
            CompletableFuture.anyOf(built, write).join();
            try (Source source = Source.open(site.source(1))) {
                assertEquals(List.of("\0x\0"), take(source, 1));
                write.join();
            }
        }
    }

    @Test
    void readingAndWritingMakeNoGarbage() throws IOException {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        DirectBuffer offHeap = new UnsafeBuffer(ByteBuffer.allocateDirect(64));
        DirectBuffer onHeap = new UnsafeBuffer(new byte[64]);
        long[] read = {0};
        DirectSink.Writer writer = message -> message.putLong(0, 0);
        DirectHandler handler = (event, payload) -> read[0] += 1 + payload.getLong(0);
        try (Pair pair = new Pair()) {
            DirectSink direct = new DirectSink(pair.sink);
            // The first rounds pay for linking and compiling.
            Await.until("a round with no garbage", () -> {
                long before = threads.getCurrentThreadAllocatedBytes();
                read[0] = 0;
                for (int round = 1; round <= 1000; round++) {
                    direct.write(64, writer);
                    direct.offer(offHeap, 0, 64);
                    direct.offer(onHeap, 0, 64);
                    while (read[0] < 3 * round) {
                        pair.source.poll(handler);
                    }
                }
                return threads.getCurrentThreadAllocatedBytes() == before;
            });
        }
    }
}
