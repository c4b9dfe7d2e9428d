package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;

import aconn.SourceConfig.Mode;
import aconn.SourceConfig.Order;
import aconn.testing.Site;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

class RangesTest {
    @Test
    void theLastMessagesOfSeveralPublishersComeInTheOrderOfTheirValues() throws IOException {
        try (Site site = new Site().startArchive()) {
            int stream = Site.newStream();
            for (long[] values : new long[][] {{1, 4, 5}, {2, 3, 6}}) {
                try (Sink sink = Sink.open(site.sink(stream).record(true))) {
                    for (long value : values) {
                        sink.offerValue(new byte[] {'x'}, value);
                    }
                }
            }
            try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE).order(Order.VALUE).last(4))) {
                assertEquals(List.of(3L, 4L, 5L, 6L), Site.take(source, 4, Event::value));
            }
        }
    }
}
