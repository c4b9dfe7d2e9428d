package io.aeron.archive;

import io.aeron.ChannelUri;
import io.aeron.CommonContext;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.logbuffer.FrameDescriptor;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.agrona.SystemUtil;

/** What {@code aconn sequencer} has passed in properties. */
final class MemberSettings {
    /** In the channels on which members answer each other, so that the limits on clients spare them. */
    static final String MARK = "alias=aconn-member";

    static final int ID = ConsensusModule.Configuration.clusterMemberId();
    /** In the order of their ids. These are not the consensus module's own copies, so they hold only addresses. */
    static final List<ClusterMember> MEMBERS =
            List.of(ClusterMember.parse(ConsensusModule.Configuration.clusterMembers()));

    static final List<Integer> OTHERS = MEMBERS.stream().map(ClusterMember::id).filter(id -> id != ID).toList();
    static final File CLUSTER_DIRECTORY = new File(ClusteredServiceContainer.Configuration.clusterDirName());

    static final int LOG_TERM_LENGTH = (int) SystemUtil.parseSize(
            "the log's term length",
            ChannelUri.parse(ConsensusModule.Configuration.logChannel()).get(CommonContext.TERM_LENGTH_PARAM_NAME));
    static final int MAX_ENTRY = FrameDescriptor.computeMaxMessageLength(LOG_TERM_LENGTH);
    static final int MAX_ENVELOPE = MAX_ENTRY - AeronCluster.SESSION_HEADER_LENGTH;

    static final boolean REJOINS = Boolean.getBoolean("aconn.rejoin");
    /** Null if there is no such limit. */
    static final Long MAX_AGE_MILLIS = Long.getLong("aconn.max.age.millis");

    static final Long MAX_BYTES = Long.getLong("aconn.max.bytes");
    /** The member for which no log is kept, or null. */
    static final Integer ABANDONED = Integer.getInteger("aconn.abandoned");
    /** The command that prints the lowest position that a checkpoint needs. It is empty if none was given. */
    static final List<String> CHECKPOINTS_COMMAND = list("aconn.checkpoints.command.");

    private MemberSettings() {}

    /** The channel of a member's consensus port. */
    static String consensusChannel(int id) {
        ChannelUri channel = ChannelUri.parse(ConsensusModule.Configuration.consensusChannel());
        channel.put(CommonContext.ENDPOINT_PARAM_NAME, MEMBERS.get(id).consensusEndpoint());
        return channel.toString();
    }

    private static List<String> list(String prefix) {
        List<String> values = new ArrayList<>();
        while (System.getProperty(prefix + values.size()) != null) {
            values.add(System.getProperty(prefix + values.size()));
        }
        return values;
    }
}
