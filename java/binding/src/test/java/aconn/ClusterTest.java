package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.testing.Member;
import aconn.testing.Site;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

class ClusterTest {
    @Test
    void closingASessionClosesBothOfItsHandles() throws IOException {
        try (Site site = new Site(); Member member = new Member(site)) {
            Cluster cluster = Cluster.connect(member.config());
            try (cluster) {
                assertTrue(cluster.ingress().send("echo").join() > 0);
                assertEquals(List.of("echo"), Site.take(cluster.egress(), 1, Event::text));
            }
            assertThrows(IllegalStateException.class, cluster.ingress()::metrics);
            assertThrows(IllegalStateException.class, cluster.egress()::metrics);
        }
    }
}
