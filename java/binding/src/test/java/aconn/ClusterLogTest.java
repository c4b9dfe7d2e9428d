package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;

import aconn.testing.Member;
import aconn.testing.Site;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

class ClusterLogTest {
    @Test
    void whatAClientSentIsReadAndATokenResumesIt() throws IOException {
        try (Site site = new Site(); Member member = new Member(site); Cluster cluster = Cluster.connect(member.config())) {
            List<String> messages = Site.numbered(20);
            messages.forEach(cluster.ingress()::offer);
            assertEquals(messages, Site.take(cluster.egress(), 20, Event::text));

            SourceConfig log = site.source(1).clusterLog(member.consensusEndpoints());
            String token;
            try (Source source = Source.open(log)) {
                token = Site.take(source, 20, Event::checkpointToken).get(4);
            }
            try (Source source = Source.open(log.checkpoint(token))) {
                assertEquals(messages.subList(5, 20), Site.take(source, 15, Event::text));
            }
        }
    }
}
