package io.aeron.archive;

import static io.aeron.archive.MemberSettings.ID;

import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.MemberStatus.LogEnd;
import io.aeron.archive.MemberStatus.Role;
import io.aeron.archive.MemberStatus.Snapshot;
import io.aeron.logbuffer.FragmentHandler;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Tells the other members, and {@code aconn stat}, how this one is, and hears how they are. It runs on the loop's
 * thread.
 */
final class MemberGossip {
    /** On the consensus port. */
    private static final int STREAM_ID = 109;

    private static final int FRAGMENT_LIMIT = 10;

    private final Aeron client;
    private final MemberState state;
    private final MemberCounters counters;
    private final Subscription statuses;
    private final FragmentHandler onStatus = (buffer, offset, length, header) -> hear(buffer, offset, length);
    /** By the member's id. Each is null until that member's name has been resolved. */
    private final Publication[] others = new Publication[MemberSettings.MEMBERS.size()];

    private final long[] registrations = new long[others.length];
    private final long[] commitsSeen = new long[others.length];

    MemberGossip(Aeron client, MemberState state) {
        this.client = client;
        this.state = state;
        counters = new MemberCounters(client);
        statuses = client.addSubscription(MemberSettings.consensusChannel(ID), STREAM_ID);
    }

    int poll() {
        return client.conductorAgentInvoker().invoke() + statuses.poll(onStatus, FRAGMENT_LIMIT);
    }

    private void hear(DirectBuffer buffer, int offset, int length) {
        byte[] bytes = new byte[length];
        buffer.getBytes(offset, bytes);
        MemberStatus status = MemberStatus.decode(bytes);
        if (status != null && MemberSettings.OTHERS.contains(status.id())) {
            state.hear(status);
            if (status.role().serves() && status.clusterId() == state.clusterId()) {
                commitsSeen[status.id()] = status.commitPosition();
            }
        }
    }

    /** {@code consensus} is null until the member has been admitted. */
    void tell(MemberConsensus consensus) {
        LogEnd stored = state.storedLogEnd;
        if (stored == null) {
            return;
        }
        MemberStatus own = consensus == null
                ? status(Role.WAITING, stored.termId(), stored, 0, lags(null))
                : status(
                        consensus.role(),
                        consensus.termId(),
                        consensus.logEnd(),
                        consensus.commitPosition(),
                        lags(consensus));
        state.own = own;
        show(own, consensus);
        UnsafeBuffer message = new UnsafeBuffer(own.encode());
        for (int id : MemberSettings.OTHERS) {
            if (connect(id)) {
                others[id].offer(message);
            }
        }
    }

    private MemberStatus status(Role role, long termId, LogEnd end, long commitPosition, List<Long> lags) {
        // A start replays the log from the latest snapshot, so nothing before that is ever truncated.
        long safe = Math.max(commitPosition, latestSnapshot().position());
        long keepFrom = MemberSettings.REJOINS && !state.isAdmitted ? 0 : Math.min(safe, state.checkpointsNeedFrom);
        List<Long> seen = LongStream.of(commitsSeen).boxed().toList();
        return new MemberStatus(
                ID, state.clusterId(), role, termId, end, commitPosition, keepFrom, state.kept, lags, seen);
    }

    private Snapshot latestSnapshot() {
        List<Snapshot> snapshots = state.snapshots;
        return snapshots.isEmpty() ? Snapshot.NONE : snapshots.get(snapshots.size() - 1);
    }

    /** A name that cannot be resolved now may be later, so it is tried again and again. */
    private boolean connect(int id) {
        if (others[id] != null) {
            return true;
        } else if (registrations[id] == 0) {
            // It is sent from the member's own address, as Aeron's messages are, and so shares their fate.
            String source = MemberSettings.MEMBERS.get(ID).consensusEndpoint().replaceFirst("\\d+$", "0");
            String channel = MemberSettings.consensusChannel(id) + "|control=" + source;
            registrations[id] = client.asyncAddPublication(channel, STREAM_ID);
            return false;
        }
        try {
            others[id] = client.getPublication(registrations[id]);
        } catch (RuntimeException error) {
            registrations[id] = 0;
        }
        return others[id] != null;
    }

    /** Each is -1 unless this member leads. */
    private List<Long> lags(MemberConsensus consensus) {
        boolean leads = consensus != null && consensus.role() == Role.LEADER;
        return IntStream.range(0, others.length).mapToObj(id -> leads ? lagOf(id, consensus) : -1L).toList();
    }

    private long lagOf(int id, MemberConsensus consensus) {
        MemberState.Heard heard = state.lastHeard(id);
        long told = heard == null ? 0 : heard.status().logEnd().position();
        // The consensus module goes on believing in the log of a member that has been wiped.
        boolean isFollowing = id == ID || (heard != null && heard.status().role() == Role.FOLLOWER);
        long position = isFollowing && consensus.positionOf(id) >= 0 ? consensus.positionOf(id) : told;
        return Math.max(consensus.commitPosition() - position, 0);
    }

    private void show(MemberStatus own, MemberConsensus consensus) {
        MemberStatus leader =
                state.present().stream().filter(other -> other.role() == Role.LEADER).findAny().orElse(own);
        for (int id = 0; id < others.length; id++) {
            MemberState.Heard heard = state.lastHeard(id);
            MemberStatus status = id == ID ? own : heard == null ? null : heard.status();
            counters.set("role", id, status == null ? -1 : status.role().ordinal());
            counters.set("term", id, status == null ? -1 : status.termId());
            counters.set("commit_position", id, status == null ? -1 : status.commitPosition());
            counters.set("log_start", id, status == null ? -1 : status.kept().logStart());
            counters.set("lag_bytes", id, (own.role() == Role.LEADER ? own : leader).lags().get(id));
            long heardTime = heard == null ? -1 : heard.epochMillis();
            counters.set("heard_time", id, id == ID ? System.currentTimeMillis() : heardTime);
        }
        counters.set("elections", ID, consensus == null ? 0 : consensus.elections());
        counters.set("snapshot_position", ID, latestSnapshot().position());
        counters.set("held_bytes", ID, state.heldBytes);
        // It comes last, since it shows which member this is, and that the rest are there.
        counters.set("sessions", ID, consensus == null ? 0 : consensus.sessions());
    }
}
