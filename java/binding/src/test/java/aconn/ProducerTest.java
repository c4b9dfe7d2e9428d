package aconn;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Recordings;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class ProducerTest {
    private static Status refusal(Executable call) {
        return assertThrows(ConnectorException.class, call).status();
    }

    @Test
    void aLaterSinkResumesAndFencesTheEarlier() throws IOException {
        try (Site site = new Site().startArchive()) {
            int stream = Site.newStream();
            SinkConfig config = site.sink(stream).record(true).producerId("desk \"7\"|\u00e9\0");
            try (Sink earlier = Sink.open(config)) {
                assertEquals(OptionalLong.empty(), earlier.resumeValue());
                earlier.offerValue("one", Long.MIN_VALUE);
                earlier.offerValue("two".getBytes(UTF_8), 1L << 40);
                assertTrue(earlier.flush(Await.PATIENCE));
                try (Sink later = Sink.open(config)) {
                    assertEquals(OptionalLong.of(1L << 40), later.resumeValue());
                    assertEquals(0, later.offerValue("again", 1L << 40));
                    later.offerValue("(three)".getBytes(UTF_8), 1, 5, 3L << 40);
                    later.offerValue(ByteBuffer.wrap("four".getBytes(UTF_8)), 4L << 40);
                    assertEquals(1, later.tryOffer(new Batch(1, 8).add(UTF_8.encode("five"), 5L << 40)));
                    assertEquals(Status.INVALID_ARGUMENT, refusal(() -> later.offerValue("late", 5L << 40)));
                    assertEquals(Status.INVALID_STATE, refusal(() -> later.offer("no value")));
                    assertEquals(1, later.metrics().repeatCount());
                }
                Executable flushing = () -> Await.until("fencing", () -> !earlier.flush(Await.PATIENCE));
                assertEquals(Status.FENCED, refusal(flushing));
            }
            try (Source source = Source.open(site.source(stream).mode(Mode.CATCH_UP).recordings(Recordings.ALL))) {
                assertEquals(
                        List.of("one -8388608", "two 1", "three 3", "four 4", "five 5"),
                        Site.take(source, 5, event -> event.text() + " " + (event.value() >> 40)));
            }
        }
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
