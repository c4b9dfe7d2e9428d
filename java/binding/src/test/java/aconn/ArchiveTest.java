package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.SourceConfig.Mode;
import aconn.testing.Await;
import aconn.testing.Site;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class ArchiveTest {
    @Test
    void aReplayResumesFromACheckpointAndEnds() throws IOException {
        List<String> messages = Site.numbered(1000);
        try (Site site = new Site().startArchive()) {
            SourceConfig config = site.source(site.record(messages)).mode(Mode.ARCHIVE);
            Checkpoint checkpoint;
            try (Source source = Source.open(config)) {
                checkpoint = Site.take(source, 400, Event::checkpoint).get(399);
            }
            try (Source source = Source.open(config.startFrom(checkpoint))) {
                assertEquals(messages.subList(400, 1000),
                        Site.take(source, 600, e -> e.isReplayed() ? e.text() : "live"));
                List<EventKind> notices = new ArrayList<>();
                Await.until("the end", () -> {
                    source.poll(event -> notices.add(event.kind()));
                    return notices.contains(EventKind.REPLAY_ENDED);
                });
                assertEquals(600, source.metrics().replayedCount());
            }
            ConnectorException missing =
                    assertThrows(ConnectorException.class, () -> Source.open(config.recordingId(99)));
            assertEquals(Status.NO_RECORDING, missing.status());
            assertTrue(missing.getMessage().contains("99"), missing.getMessage());
        }
    }
}
