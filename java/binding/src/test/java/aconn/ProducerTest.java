package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class ProducerTest {
    private static Status refusal(Executable call) {
        return assertThrows(ConnectorException.class, call).status();
    }

    @Test
    void noBatchOrSendLeavesAHoleInTheValues() throws IOException {
        try (Site site = new Site().startArchive();
                Sink sink = Sink.open(site.sink(Site.newStream()).record(true).producerId("desk"))) {
            assertTrue(sink.awaitConnected(Await.PATIENCE));
            byte[] bytes = {1};
            Batch batch = new Batch(2, 16);
            List<Runnable> withoutValue = List.of(
                    () -> batch.add("text"), () -> batch.add(bytes), () -> batch.add(bytes, 0, 1),
                    () -> batch.add(ByteBuffer.wrap(bytes)));
            for (Runnable add : withoutValue) {
                batch.add(bytes, 0, 1, -1);
                add.run();
                assertEquals(Status.INVALID_STATE, refusal(() -> sink.tryOffer(batch)));
                assertEquals(2, batch.size());
                batch.clear();
            }
            assertEquals(0, sink.metrics().publishedCount());
            assertEquals(2, sink.tryOffer(batch.add("zero is a value", 0).add(bytes, 1)));

            // The sender has not heard of the refusal when it goes on, and would later be told that 3 is a repeat.
            byte[] tooLarge = new byte[1 << 20];
            List<CompletableFuture<Long>> sends = List.of(
                    sink.sendValue(bytes, 2), sink.sendValue(tooLarge, 3), sink.sendValue(bytes, 4),
                    sink.sendValue(bytes, 3), sink.sendValue(bytes, 4), sink.sendValue(bytes, 1),
                    sink.sendValue(tooLarge, 5));
            assertEquals(
                    List.of(true, false, false, true, true, false, false),
                    sends.stream().map(send -> send.handle((at, failure) -> failure == null).join()).toList());
            sink.offerValue(bytes, 6);
            sink.sendValue(bytes, 7).join();
            assertEquals(7, sink.metrics().publishedCount());
        }
    }
}
