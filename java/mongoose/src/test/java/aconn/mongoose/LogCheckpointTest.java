package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Cluster;
import aconn.Sink;
import aconn.testing.Await;
import aconn.testing.Member;
import aconn.testing.Sequencer;
import aconn.testing.Site;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A feed's checkpointFile, with a sequencer and with a cluster's log. Neither is given a mode. */
class LogCheckpointTest {
    @TempDir
    Path directory;

    private Server boot(Site site, String keys) {
        String checkpoint = "launchEmbeddedDriver: true, checkpointFile: '%s', ".formatted(directory.resolve("token"));
        return new Server(site, Server.AGENT, checkpoint + keys, "");
    }

    private String stored() {
        try {
            return Files.readString(directory.resolve("token"));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static void send(Sink sink, String message) {
        sink.offer(message);
        assertTrue(sink.flush(Await.PATIENCE));
    }

    @Test
    void aSequencersFeedResumesAndItsTokenPassesOtherStreams() throws IOException {
        try (Site site = new Site();
                Sequencer sequencer = new Sequencer(site);
                Sink one = Sink.open(site.sink(1).sequencer(sequencer.members));
                Sink two = Sink.open(site.sink(2).sequencer(sequencer.members));
                Sink unread = Sink.open(site.sink(3).sequencer(sequencer.members))) {
            String keys = "sequencer: '%s', streamIds: [1, 2]".formatted(sequencer.members);
            send(one, "a");
            send(two, "b");
            try (Server server = boot(site, keys)) {
                assertEquals(List.of("a", "b"), server.take(2));
            }
            String afterMessages = stored();
            send(unread, "x");
            try (Server server = boot(site, keys)) {
                Await.until("CAUGHT_UP to be stored", () -> !stored().equals(afterMessages));
                String caughtUp = stored();
                send(unread, "y");
                Await.until("the token to pass another stream", () -> !stored().equals(caughtUp));
                send(one, "c");
                assertEquals(List.of("c"), server.take(1));
            }
        }
    }

    @Test
    void aClustersFeedResumes() throws IOException {
        try (Site site = new Site(); Member member = new Member(site); Cluster cluster = Cluster.connect(member.config())) {
            for (String message : List.of("first", "second")) {
                cluster.ingress().offer(message);
                try (Server server = boot(site, "clusterLog: '%s'".formatted(member.consensusEndpoints()))) {
                    assertEquals(List.of(message), server.take(1));
                }
            }
        }
    }
}
