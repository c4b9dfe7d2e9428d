package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Sequencer;
import aconn.testing.Site;
import java.io.IOException;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;

class SequencerTest {
    @Test
    void whatSinksCommitIsReadOnceInOneOrder() throws IOException {
        try (Site site = new Site(); Sequencer sequencer = new Sequencer(site)) {
            try (Sink primary = Sink.open(site.sink(7).sequencer(sequencer.members).producerId("desk").replica("a"))) {
                primary.offerValue("one", 10);
                assertTrue(primary.awaitReceipt(primary.receipt(), Await.PATIENCE));
                try (Sink standby = Sink.open(site.sink(7).sequencer(sequencer.members).producerId("desk").replica("b"))) {
                    assertEquals(OptionalLong.of(10), standby.resumeValue());
                    standby.offerValue("one", 10);
                    standby.offerValue("two", 20);
                    assertTrue(standby.flush(Await.PATIENCE));
                }
                primary.offerValue("two", 20);
                assertTrue(primary.flush(Await.PATIENCE));
            }
            try (Sink plain = Sink.open(site.sink(7).sequencer(sequencer.members))) {
                assertEquals(2, plain.tryOffer(new Batch(2, 16).add("three").add("four")));
                assertTrue(plain.flush(Await.PATIENCE));
            }
            try (Source source = Source.open(site.source(7).sequencer(sequencer.members))) {
                assertEquals(List.of("one", "two", "three", "four"), Site.take(source, 4, Event::text));
            }
        }
    }
}
