package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Await;
import aconn.testing.Member;
import aconn.testing.Site;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class ClusterTest {
    @Test
    void aSessionEchoesAndIsFollowedByAnother() throws IOException {
        List<String> messages = List.of("", "short", "long ".repeat(500));
        try (Site site = new Site(); Member member = new Member(site); Cluster cluster = Cluster.connect(member.config())) {
            messages.forEach(cluster.ingress()::offer);
            assertEquals(messages, Site.take(cluster.egress(), 3, Event::text));

            cluster.ingress().offer("#do close");
            List<EventKind> kinds = new ArrayList<>();
            while (kinds.size() < 2) {
                assertTrue(cluster.egress().await(Await.PATIENCE));
                cluster.egress().poll(event -> kinds.add(event.kind()));
            }
            assertEquals(List.of(EventKind.SESSION_LEFT, EventKind.SESSION_JOINED), kinds);
            assertEquals(Status.DATA_LOST,
                    assertThrows(ConnectorException.class, () -> cluster.ingress().flush(Await.PATIENCE)).status());
            cluster.ingress().offer("again");
            assertEquals(List.of("again"), Site.take(cluster.egress(), 1, Event::text));
        }
    }

    @Test
    void aMissingClusterIsAnException() {
        ClusterConfig config = new ClusterConfig().launchEmbeddedDriver(true).timeoutMillis(50);
        assertEquals(Status.CLUSTER_FAILED, assertThrows(ConnectorException.class, () -> Cluster.connect(config)).status());
    }
}
