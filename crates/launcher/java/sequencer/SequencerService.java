package io.aeron.archive;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.io.ByteArrayOutputStream;
import java.util.concurrent.TimeUnit;
import org.agrona.DirectBuffer;
import org.agrona.SemanticVersion;
import org.agrona.concurrent.AgentTerminationException;
import org.agrona.concurrent.UnsafeBuffer;

/** The clustered service: it applies each committed envelope to the table, and answers the sink that sent it. */
final class SequencerService implements ClusteredService {
    /** The major number says that the log is a sequencer's, and the minor one which rule is in force. */
    static final int APP_VERSION = 0x00A5_0100;

    private static final int PART_LENGTH = 1024;
    private static final long PART_HEAD = SequencerTable.head(SequencerTable.TABLE_PART);

    private final SequencerTable table;
    private final MemberClock clock;
    private Cluster cluster;

    SequencerService(int maxEnvelope, MemberClock clock) {
        this.table = new SequencerTable(maxEnvelope);
        this.clock = clock;
    }

    @Override
    public void onStart(Cluster cluster, Image snapshot) {
        this.cluster = cluster;
        clock.raiseTo(cluster.time());
        if (snapshot == null) {
            return;
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        FragmentHandler onPart = (buffer, offset, length, header) -> {
            int partLength = length - SequencerTable.HEAD_LENGTH;
            if (partLength >= 0 && buffer.getLong(offset, LITTLE_ENDIAN) == PART_HEAD) {
                byte[] part = new byte[partLength];
                buffer.getBytes(offset + SequencerTable.HEAD_LENGTH, part);
                bytes.writeBytes(part);
            }
        };
        while (!snapshot.isEndOfStream() && !snapshot.isClosed()) {
            cluster.idleStrategy().idle(snapshot.poll(onPart, Integer.MAX_VALUE));
        }
        try {
            table.restore(bytes.toByteArray());
        } catch (RuntimeException error) {
            throw new AgentTerminationException("its latest snapshot is damaged (" + error + ")");
        }
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp) {
        clock.raiseTo(timestamp);
        table.greet();
        reply(session);
    }

    @Override
    public void onSessionMessage(
            ClientSession session, long timestamp, DirectBuffer buffer, int offset, int length, Header header) {
        clock.raiseTo(timestamp);
        // Readers apply every entry, so one whose session is unknown counts here too.
        if (table.apply(buffer, offset, length) && session != null) {
            reply(session);
        }
    }

    /** A reply that does not fit is dropped, so that no client can hold the others up. Its sink asks again. */
    private void reply(ClientSession session) {
        if (session.offer(table.reply, 0, table.reply.capacity()) == Publication.ADMIN_ACTION) {
            session.offer(table.reply, 0, table.reply.capacity());
        }
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication publication) {
        byte[] bytes = table.snapshot();
        UnsafeBuffer message = new UnsafeBuffer(new byte[SequencerTable.HEAD_LENGTH + PART_LENGTH]);
        message.putLong(0, PART_HEAD, LITTLE_ENDIAN);
        for (int offset = 0; offset < bytes.length; ) {
            int length = Math.min(PART_LENGTH, bytes.length - offset);
            message.putBytes(SequencerTable.HEAD_LENGTH, bytes, offset, length);
            long result = publication.offer(message, 0, SequencerTable.HEAD_LENGTH + length);
            if (result > 0) {
                offset += length;
            } else if (result == Publication.BACK_PRESSURED || result == Publication.ADMIN_ACTION) {
                cluster.idleStrategy().idle();
            } else {
                throw new IllegalStateException("the snapshot is not recorded: " + Publication.errorString(result));
            }
        }
    }

    @Override
    public void onNewLeadershipTermEvent(
            long termId,
            long logPosition,
            long timestamp,
            long termBasePosition,
            int leaderId,
            int logSessionId,
            TimeUnit timeUnit,
            int appVersion) {
        clock.raiseTo(timestamp);
        if (SemanticVersion.minor(appVersion) > SemanticVersion.minor(APP_VERSION)) {
            throw new AgentTerminationException("its log follows a later rule than this aconn knows. Upgrade it");
        }
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason) {
        clock.raiseTo(timestamp);
    }

    @Override
    public void onTimerEvent(long correlationId, long timestamp) {}

    @Override
    public void onRoleChange(Cluster.Role role) {}

    @Override
    public void onTerminate(Cluster cluster) {}
}
