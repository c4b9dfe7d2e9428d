package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class ProducerTest {
    private static Status refusal(Executable call) {
        return assertThrows(ConnectorException.class, call).status();
    }

    @Test
    void aBatchWithAMessageThatHasNoValueIsRefusedWhole() throws IOException {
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
        }
    }
}
