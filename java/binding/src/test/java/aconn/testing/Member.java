package aconn.testing;

import aconn.ClusterConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** An Aeron Cluster of one member, which sends each message back. */
public final class Member implements AutoCloseable {
    private final Process process;

    /** Its ingressEndpoints. */
    public final String endpoints;

    public Member(Site site) throws IOException {
        Path directory = Files.createDirectory(Path.of(site.aeronDirectory()).resolveSibling("member"));
        process = new ProcessBuilder(Site.ROOT.resolve("tests/cluster/member.sh").toString(), directory.toString())
                .redirectError(directory.resolve("member.log").toFile())
                .start();
        endpoints = process.inputReader().readLine();
    }

    public ClusterConfig config() {
        return new ClusterConfig()
                .launchEmbeddedDriver(true)
                .ingressEndpoints(endpoints)
                .egressChannel("aeron:udp?endpoint=127.0.0.1:0")
                .offerTimeoutNanos(Await.PATIENCE.toNanos())
                .timeoutMillis(Await.PATIENCE.toMillis());
    }

    /** The value of the key {@code clusterLog}. Its consensus port follows its ingress. */
    public String consensusEndpoints() {
        int colon = endpoints.lastIndexOf(':');
        return endpoints.substring(0, colon + 1) + (Integer.parseInt(endpoints.substring(colon + 1)) + 1);
    }

    public void kill() {
        process.destroyForcibly().onExit().join();
    }

    @Override
    public void close() {
        kill();
    }
}
