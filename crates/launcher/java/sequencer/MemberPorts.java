package io.aeron.archive;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.aeron.Aeron;
import io.aeron.ControlledFragmentAssembler;
import io.aeron.FragmentAssembler;
import io.aeron.Subscription;
import io.aeron.archive.MemberStatus.LogEnd;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.client.AeronCluster;
import io.aeron.cluster.codecs.*;
import io.aeron.logbuffer.ControlledFragmentHandler;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.FrameDescriptor;
import io.aeron.logbuffer.Header;
import java.util.List;
import java.util.stream.Stream;
import org.agrona.DirectBuffer;
import org.agrona.collections.Int2IntHashMap;

/**
 * Stands between the network and the consensus module.
 *
 * <p>Aeron obeys whoever writes to its consensus stream, even an order to shut down, and readers must write there. So
 * members use a stream that follows from their cluster's random id, and from Aeron's usual one only readers' queries
 * are passed on. Aeron also allocates whatever length a request names, so lengths are checked first.
 */
final class MemberPorts {
    /** Each of these has a publication of its own for up to ten seconds. Any more requests go unanswered. */
    private static final int MAX_UNANSWERED = 256;

    private static final int MAX_REQUEST_LENGTH = 4096;
    private static final int FRAGMENT_LIMIT = 10;

    private final MemberState state;
    private final MemberQuorum quorum;
    private final FragmentHandler consensus;
    private final ControlledFragmentHandler ingress;
    private final Subscription queries;
    private final FragmentHandler onQuery = this::onQuery;
    private final List<List<?>> unansweredReaders;
    private final List<List<?>> unansweredSinks;
    private final MessageHeaderDecoder message = new MessageHeaderDecoder();
    private final RequestVoteDecoder voteRequest = new RequestVoteDecoder();

    MemberPorts(Object agent, Aeron client, MemberState state, MemberQuorum quorum) {
        this.state = state;
        this.quorum = quorum;
        unansweredReaders = lists(agent, "pendingBackupSessions", "rejectedBackupSessions");
        unansweredSinks = lists(agent, "pendingUserSessions", "rejectedUserSessions", "redirectUserSessions");

        consensus = (FragmentHandler) AconnFields.get(agent.getClass(), agent, "consensusAdapter");
        AconnFields.set(consensus.getClass(), consensus, "fragmentAssembler", new FragmentAssembler(this::onMember));
        Object adapter = AconnFields.get(agent.getClass(), agent, "ingressAdapter");
        ingress = ((ControlledFragmentAssembler) AconnFields.get(adapter.getClass(), adapter, "udpFragmentAssembler"))
                .delegate();
        AconnFields.set(adapter.getClass(), adapter, "udpFragmentAssembler", new BoundedAssembler(this::onIngress));
        queries = client.addSubscription(
                MemberSettings.consensusChannel(MemberSettings.ID), ConsensusModule.Configuration.consensusStreamId());
    }

    /** The stream on which the members of this cluster agree. It is negative, as no stream of Aeron's is. */
    static int streamOf(long clusterId) {
        return Long.hashCode(clusterId) | Integer.MIN_VALUE;
    }

    private static List<List<?>> lists(Object agent, String... names) {
        return Stream.of(names).<List<?>>map(name -> (List<?>) AconnFields.get(agent.getClass(), agent, name)).toList();
    }

    int pollQueries() {
        return queries.poll(onQuery, FRAGMENT_LIMIT);
    }

    private void onQuery(DirectBuffer buffer, int offset, int length, Header header) {
        if ((header.flags() & FrameDescriptor.UNFRAGMENTED) == FrameDescriptor.UNFRAGMENTED
                && templateOf(buffer, offset, length) == BackupQueryDecoder.TEMPLATE_ID
                && holdsFields(buffer, offset, length, BackupQueryDecoder.BLOCK_LENGTH, 2)
                && hasRoom(unansweredReaders)) {
            consensus.onFragment(buffer, offset, length, header);
        }
    }

    private void onMember(DirectBuffer buffer, int offset, int length, Header header) {
        int template = templateOf(buffer, offset, length);
        if (template == NewLeadershipTermDecoder.TEMPLATE_ID && !quorum.mayFollow(buffer, offset)) {
            return;
        } else if (template == RequestVoteDecoder.TEMPLATE_ID && !state.isVoter()) {
            voteRequest.wrapAndApplyHeader(buffer, offset, message);
            if (!state.maySupport(new LogEnd(voteRequest.logLeadershipTermId(), voteRequest.logPosition()))) {
                return;
            }
        }
        consensus.onFragment(buffer, offset, length, header);
        if (template == AppendPositionDecoder.TEMPLATE_ID) {
            quorum.limitAppended(buffer, offset);
        } else if (template == RequestVoteDecoder.TEMPLATE_ID) {
            quorum.giveWayToLaterTerm(buffer, offset);
        }
        quorum.limitCanvassed();
    }

    private ControlledFragmentHandler.Action onIngress(DirectBuffer buffer, int offset, int length, Header header) {
        boolean isSound =
                switch (templateOf(buffer, offset, length)) {
                    case SessionMessageHeaderDecoder.TEMPLATE_ID ->
                        length >= AeronCluster.SESSION_HEADER_LENGTH && length <= MemberSettings.MAX_ENTRY;
                    case SessionKeepAliveDecoder.TEMPLATE_ID ->
                        holdsFields(buffer, offset, length, SessionKeepAliveDecoder.BLOCK_LENGTH, 0);
                    case SessionCloseRequestDecoder.TEMPLATE_ID ->
                        holdsFields(buffer, offset, length, SessionCloseRequestDecoder.BLOCK_LENGTH, 0);
                    // Aeron refuses every such request, and sinks take that for a sign of life.
                    case AdminRequestDecoder.TEMPLATE_ID ->
                        holdsFields(buffer, offset, length, AdminRequestDecoder.BLOCK_LENGTH, 1);
                    case SessionConnectRequestDecoder.TEMPLATE_ID -> {
                        int texts = message.version() >= SessionConnectRequestDecoder.clientInfoSinceVersion() ? 3 : 2;
                        yield holdsFields(buffer, offset, length, SessionConnectRequestDecoder.BLOCK_LENGTH, texts)
                                && hasRoom(unansweredSinks);
                    }
                    default -> false;
                };
        return isSound ? ingress.onFragment(buffer, offset, length, header) : ControlledFragmentHandler.Action.CONTINUE;
    }

    /** -1 unless it is a message of the Cluster's. It leaves the header in {@link #message}. */
    private int templateOf(DirectBuffer buffer, int offset, int length) {
        boolean isClusters = length >= MessageHeaderDecoder.ENCODED_LENGTH
                && message.wrap(buffer, offset).schemaId() == MessageHeaderDecoder.SCHEMA_ID;
        return isClusters ? message.templateId() : -1;
    }

    /** Whether the message holds its block, and then so many fields that each begin with their length. */
    private boolean holdsFields(DirectBuffer buffer, int offset, int length, int blockLength, int count) {
        long end = MessageHeaderDecoder.ENCODED_LENGTH + message.blockLength();
        for (int field = 0; field < count; field++) {
            if (end + Integer.BYTES > length) {
                return false;
            }
            end += Integer.BYTES + Integer.toUnsignedLong(buffer.getInt(offset + (int) end, LITTLE_ENDIAN));
        }
        return message.blockLength() >= blockLength && end <= length && length <= MAX_REQUEST_LENGTH;
    }

    private static boolean hasRoom(List<List<?>> unanswered) {
        return unanswered.stream().mapToInt(List::size).sum() < MAX_UNANSWERED;
    }

    /** Drops the rest of a message that has grown too long for the log, so that it cannot fill the heap. */
    private static final class BoundedAssembler extends ControlledFragmentAssembler {
        private final Int2IntHashMap lengths = new Int2IntHashMap(-1);

        BoundedAssembler(ControlledFragmentHandler handler) {
            super(handler);
        }

        @Override
        public Action onFragment(DirectBuffer buffer, int offset, int length, Header header) {
            byte flags = header.flags();
            // A last fragment can be offered again, when the log is full, so it is not counted.
            if ((flags & FrameDescriptor.END_FRAG_FLAG) == 0) {
                boolean isFirst = (flags & FrameDescriptor.BEGIN_FRAG_FLAG) != 0;
                int total = (isFirst ? 0 : lengths.get(header.sessionId())) + length;
                if (total > MemberSettings.MAX_ENTRY) {
                    return Action.CONTINUE;
                }
                lengths.put(header.sessionId(), total);
            }
            return super.onFragment(buffer, offset, length, header);
        }

        @Override
        public boolean freeSessionBuffer(int sessionId) {
            lengths.remove(sessionId);
            return super.freeSessionBuffer(sessionId);
        }

        @Override
        public void clear() {
            lengths.clear();
            super.clear();
        }
    }
}
