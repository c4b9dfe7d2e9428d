package io.aeron.archive;

import static io.aeron.archive.MemberSettings.ID;
import static io.aeron.archive.MemberSettings.OTHERS;

import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.ElectionState;
import io.aeron.cluster.RecordingLog;
import io.aeron.cluster.client.ClusterEvent;
import io.aeron.cluster.codecs.AppendPositionDecoder;
import io.aeron.cluster.codecs.MessageHeaderDecoder;
import io.aeron.cluster.codecs.MessageHeaderEncoder;
import io.aeron.cluster.codecs.NewLeadershipTermDecoder;
import io.aeron.cluster.codecs.RequestVoteDecoder;
import io.aeron.cluster.codecs.RequestVoteEncoder;
import io.aeron.cluster.service.Cluster;
import java.util.function.Supplier;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Holds Aeron 1.49's consensus module to two of Raft's rules, without which it can acknowledge what is later lost.
 *
 * <p>A leader takes any position that another member names for a copy of its own log. But a deposed leader names the
 * end of a tail that is about to be truncated. So a position counts only as far as its term reaches in this log.
 *
 * <p>A member that canvasses follows any leader, even one whose term is below one that it has voted in. The winner of
 * that vote would truncate whatever the two then commit. So such a leader is not followed, and is made to step down.
 */
final class MemberQuorum {
    /** A member that is catching up copies the leader's log, and names the term of the last entry that it applied. */
    private static final int CATCH_UP_FLAG = 1;

    private final ConsensusModule.Context context;
    /** The consensus module's own, in the order of their ids. */
    private final ClusterMember[] members;
    /** Gives the module's {@code Election}, which is not public. */
    private final Supplier<Object> election;

    private final MessageHeaderDecoder header = new MessageHeaderDecoder();
    private final AppendPositionDecoder appended = new AppendPositionDecoder();
    private final NewLeadershipTermDecoder newTerm = new NewLeadershipTermDecoder();

    MemberQuorum(ConsensusModule.Context context, ClusterMember[] members, Supplier<Object> election) {
        this.context = context;
        this.members = members;
        this.election = election;
    }

    /** Whether the consensus module may be given this NewLeadershipTerm. */
    boolean mayFollow(DirectBuffer buffer, int offset) {
        long votedTermId = context.nodeStateFile().candidateTerm().candidateTermId();
        newTerm.wrapAndApplyHeader(buffer, offset, header);
        if (!isIn(ElectionState.CANVASS) || newTerm.leadershipTermId() >= votedTermId) {
            return true;
        }
        if (OTHERS.contains(newTerm.leaderMemberId())) {
            depose(members[newTerm.leaderMemberId()].publication(), votedTermId);
        }
        return false;
    }

    /**
     * Asks for a vote that cannot be given, since the request names no log. The first request begins an election, and
     * the second raises that election's term. If they are lost, the leader's answer to the next canvass brings others.
     */
    private void depose(Publication leader, long termId) {
        var request = new UnsafeBuffer(new byte[MessageHeaderEncoder.ENCODED_LENGTH + RequestVoteEncoder.BLOCK_LENGTH]);
        new RequestVoteEncoder()
                .wrapAndApplyHeader(request, 0, new MessageHeaderEncoder())
                .logLeadershipTermId(Aeron.NULL_VALUE)
                .logPosition(Aeron.NULL_VALUE)
                .candidateTermId(termId)
                .candidateMemberId(ID)
                .protocolVersion(ConsensusModule.Configuration.PROTOCOL_SEMANTIC_VERSION);
        if (leader != null && leader.offer(request) > 0) {
            leader.offer(request);
        }
    }

    /**
     * Call it once the consensus module has had this RequestVote. A winner waits for its followers with no timeout, and
     * one that asks in a later term will not come. The module begins the election again when it catches the event.
     */
    void giveWayToLaterTerm(DirectBuffer buffer, int offset) {
        if (isIn(ElectionState.LEADER_LOG_REPLICATION) || isIn(ElectionState.LEADER_READY)) {
            long wonTermId = (Long) AconnFields.get(election.get().getClass(), election.get(), "leadershipTermId");
            if (new RequestVoteDecoder().wrapAndApplyHeader(buffer, offset, header).candidateTermId() > wonTermId) {
                throw new ClusterEvent("another member has voted in a later term");
            }
        }
    }

    /** Call it once the consensus module has had this AppendPosition. */
    void limitAppended(DirectBuffer buffer, int offset) {
        appended.wrapAndApplyHeader(buffer, offset, header);
        boolean isOfEarlierTerm = appended.leadershipTermId() < context.leadershipTermIdCounter().get();
        if (isOfEarlierTerm && (appended.flags() & CATCH_UP_FLAG) == 0 && leads() && isIn(ElectionState.CLOSED)) {
            limit(appended.followerMemberId(), appended.leadershipTermId());
        }
    }

    /** Call it before each of the consensus module's duty cycles, and after each message that it is given. */
    void limitCanvassed() {
        if (!isIn(ElectionState.CLOSED) && leads()) {
            OTHERS.forEach(id -> limit(id, members[id].leadershipTermId()));
        }
    }

    private void limit(int id, long termId) {
        if (!OTHERS.contains(id)) {
            return;
        }
        long shared = Math.min(members[id].logPosition(), members[ID].logPosition());
        for (RecordingLog.Entry entry : context.recordingLog().entries()) {
            if (entry.isValid && entry.type == RecordingLog.ENTRY_TYPE_TERM && entry.leadershipTermId > termId) {
                shared = Math.min(shared, entry.termBaseLogPosition);
            }
        }
        members[id].logPosition(shared);
    }

    private boolean leads() {
        return context.clusterNodeRoleCounter().get() == Cluster.Role.LEADER.code();
    }

    private boolean isIn(ElectionState state) {
        return context.electionStateCounter().get() == state.code();
    }
}
