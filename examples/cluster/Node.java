import io.aeron.archive.Archive;
import io.aeron.archive.ArchiveThreadingMode;
import io.aeron.archive.client.AeronArchive;
import io.aeron.cluster.ClusteredMediaDriver;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import java.io.File;

/**
 * One member of an Aeron Cluster on a small machine: driver, Archive, consensus module and service in one process.
 *
 * <p>Its arguments are its member id, its directory, and each member's five addresses joined by commas: ingress,
 * consensus, log, catch-up and Archive. Aeron's own properties give the rest, such as {@code aeron.dir} and
 * {@code aeron.cluster.service.class.name}.
 */
public final class Node {
    private static final String NAP = "org.agrona.concurrent.SleepingMillisIdleStrategy";

    /** A property that is given wins. An election takes about two seconds with these, and eleven with Aeron's. */
    private static final String[][] DEFAULTS = {
        {"aeron.cluster.leader.heartbeat.timeout", "1s"},
        {"aeron.cluster.leader.heartbeat.interval", "100ms"},
        {"aeron.cluster.election.timeout", "500ms"},
        {"aeron.cluster.election.status.interval", "20ms"},
        {"aeron.cluster.startup.canvass.timeout", "4s"},
        {"aeron.cluster.ingress.channel", "aeron:udp?term-length=64k"},
        {"aeron.cluster.log.channel", "aeron:udp?term-length=1m"},
        {"aeron.cluster.ingress.ipc.allowed", "true"},
        {"aeron.cluster.idle.strategy", NAP},
        {"aeron.archive.idle.strategy", NAP},
        {"aeron.shared.idle.strategy", NAP},
        {"aeron.term.buffer.length", "1m"},
        {"aeron.ipc.term.buffer.length", "1m"},
        {"aeron.archive.segment.file.length", "16m"},
        {"aeron.counters.buffer.length", "1m"},
    };

    private Node() {}

    @SuppressWarnings("try")
    public static void main(String[] arguments) throws InterruptedException {
        for (String[] property : DEFAULTS) {
            System.getProperties().putIfAbsent(property[0], property[1]);
        }
        int id = Integer.parseInt(arguments[0]);
        File directory = new File(arguments[1]);
        StringBuilder members = new StringBuilder();
        for (int member = 0; member < arguments.length - 2; member++) {
            members.append(member).append(',').append(arguments[2 + member]).append('|');
        }
        String archiveAddress = arguments[2 + id].split(",")[4];
        String anyPort = "aeron:udp?endpoint=" + archiveAddress.substring(0, archiveAddress.lastIndexOf(':')) + ":0";

        MediaDriver.Context driver = new MediaDriver.Context().threadingMode(ThreadingMode.SHARED).dirDeleteOnStart(true);
        Archive.Context archive = new Archive.Context()
                .archiveDir(new File(directory, "archive"))
                .controlChannel("aeron:udp?endpoint=" + archiveAddress)
                .replicationChannel(anyPort)
                .archiveClientContext(new AeronArchive.Context().controlResponseChannel(anyPort))
                .threadingMode(ArchiveThreadingMode.SHARED);
        AeronArchive.Context localArchive = new AeronArchive.Context()
                .controlRequestChannel(archive.localControlChannel())
                .controlResponseChannel(archive.localControlChannel());
        ConsensusModule.Context consensus = new ConsensusModule.Context()
                .clusterMemberId(id)
                .clusterMembers(members.toString())
                .clusterDir(new File(directory, "cluster"))
                .replicationChannel(anyPort)
                .archiveContext(localArchive.clone());
        ClusteredServiceContainer.Context service = new ClusteredServiceContainer.Context()
                .clusterDir(new File(directory, "cluster"))
                .archiveContext(localArchive.clone());
        try (ClusteredMediaDriver node = ClusteredMediaDriver.launch(driver, archive, consensus);
                ClusteredServiceContainer container = ClusteredServiceContainer.launch(service)) {
            Thread.currentThread().join();
        }
    }
}
