package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import aconn.Sink;
import aconn.SinkConfig;
import aconn.testing.Site;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class EmbeddedArchiveTest {
    @Test
    void aFeedLaunchesTheArchiveThatItReplays(@TempDir Path recordings) throws IOException {
        try (Site site = new Site()) {
            SinkConfig recorded = site.sink(1).record(true).closeTimeoutMillis(60_000).launchEmbeddedArchive(true);
            try (Sink sink = Sink.open(recorded.archiveDirectoryName(recordings.toString()))) {
                sink.offer("kept");
            }
            String keys = "mode: ARCHIVE, streamId: 1, launchEmbeddedArchive: true, archiveDirectoryName: '%s'";
            try (Server server = new Server(site, Server.AGENT, keys.formatted(recordings), "")) {
                assertEquals(List.of("kept"), server.take(1));
            }
        }
    }
}
