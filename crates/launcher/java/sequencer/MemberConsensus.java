package io.aeron.archive;

import io.aeron.Aeron;
import io.aeron.AeronCounters;
import io.aeron.Publication;
import io.aeron.archive.MemberStatus.LogEnd;
import io.aeron.archive.MemberStatus.Role;
import io.aeron.archive.client.AeronArchive;
import io.aeron.cluster.ClusterControl;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.ElectionState;
import io.aeron.cluster.RecordingLog;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.cluster.service.RecoveryState;
import io.aeron.status.ReadableCounter;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.ErrorHandler;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.AgentRunner;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.status.CountersReader;

/**
 * Aeron's consensus module and the service, on the loop's thread. Both have calls that block. While the module waits,
 * the service and the driver run beneath it. While the service waits only the driver runs, since it never waits for the
 * module.
 */
final class MemberConsensus {
    /** A longer time between two duty cycles is not held against the other members. */
    private static final long STALL_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    /** Ingress stops for a snapshot. The pause between two is this many times what the last took, up to a minute. */
    private static final int SNAPSHOT_SPACING = Integer.getInteger("aconn.snapshot.spacing", 50);

    private static final long LONGEST_SPACING_NANOS = TimeUnit.MINUTES.toNanos(1);

    /** So many ballots can fail by chance, as when two members stand at once. */
    private static final int QUICK_BALLOTS = 3;
    /** Each further ballot has twice the time of the last, this many times over. */
    private static final int MOST_DOUBLINGS = 3;

    /** The benchmark's echo service takes none. */
    private static final boolean TAKES_SNAPSHOTS = !"false".equals(System.getProperty("aconn.snapshots"));

    private final ConsensusModule.Context context = new ConsensusModule.Context();
    private final long ballotNanos = context.electionTimeoutNs();
    private final MemberClock clock = new MemberClock();
    private final MemberDriver driver;
    private final MemberState state;
    private final long segmentLength;
    private final AgentInvoker service;
    private final AgentInvoker module;
    private final MemberPorts ports;
    private final MemberQuorum quorum;
    private final ClusterMember[] members;

    private int recordingLogEntries;
    private long lastCycleNanos;
    /** Where the log ended when this member, as the leader, began the snapshot that is under way. Otherwise 0. */
    private long snapshotPosition;

    private long snapshotStartNanos;
    private long nextSnapshotNanos = System.nanoTime();

    MemberConsensus(MemberDriver driver, MemberState state, long segmentLength, ErrorHandler errors) {
        this.driver = driver;
        this.state = state;
        this.segmentLength = segmentLength;
        service = prepareService(errors);
        Aeron client = driver.connect("consensus-module", errors);
        IdleStrategy waiting = new MemberIdle(() -> driver.await(runService(client.countersReader())));
        int errorsType = AeronCounters.CLUSTER_CONSENSUS_MODULE_ERROR_COUNT_TYPE_ID;
        context.aeron(client)
                .errorHandler(errors)
                .errorCounter(client.addCounter(errorsType, "Cluster Errors"))
                .useAgentInvoker(true)
                .idleStrategySupplier(() -> waiting)
                .archiveContext(localArchive(waiting))
                .clusterClock(clock)
                .appVersion(SequencerService.APP_VERSION)
                .consensusStreamId(MemberPorts.streamOf(state.clusterId()));
        allowCandidacy(state.isVoter());
        module = ConsensusModule.launch(context).conductorAgentInvoker();
        members = (ClusterMember[]) field("activeMembers");
        quorum = new MemberQuorum(context, members, () -> field("election"));
        ports = new MemberPorts(module.agent(), client, state, quorum);
        lastCycleNanos = clock.time();
    }

    static AeronArchive.Context localArchive(IdleStrategy waiting) {
        return new AeronArchive.Context()
                .controlRequestChannel(AeronArchive.Configuration.localControlChannel())
                .controlRequestStreamId(AeronArchive.Configuration.localControlStreamId())
                .controlResponseChannel(AeronArchive.Configuration.localControlChannel())
                .idleStrategy(waiting);
    }

    private AgentInvoker prepareService(ErrorHandler errors) {
        AgentRunner[] runner = new AgentRunner[1];
        ClusteredServiceContainer.Context container = new ClusteredServiceContainer.Context()
                .aeron(driver.connect("service", errors))
                .errorHandler(errors)
                .idleStrategySupplier(() -> driver.waiting)
                .archiveContext(localArchive(driver.waiting))
                .appVersion(SequencerService.APP_VERSION)
                // The container insists on starting a thread, so it gets one that does nothing.
                .threadFactory(given -> {
                    runner[0] = (AgentRunner) given;
                    return new Thread();
                });
        // The benchmark names a service of its own, to compare on the same members.
        if (System.getProperty(ClusteredServiceContainer.Configuration.SERVICE_CLASS_NAME_PROP_NAME) == null) {
            container.clusteredService(new SequencerService(MemberSettings.MAX_ENVELOPE, clock));
        }
        ClusteredServiceContainer.launch(container);
        driver.sleep.trackers.add(container.dutyCycleTracker());
        return new AgentInvoker(container.errorHandler(), container.errorCounter(), runner[0].agent());
    }

    /** The service's start waits for the module's plan of recovery, so it is not begun until that is there. */
    private int runService(CountersReader counters) {
        if (!service.isStarted() && RecoveryState.findCounterId(counters, context.clusterId()) != Aeron.NULL_VALUE) {
            service.start();
        }
        return service.invoke();
    }

    private Object field(String name) {
        return AconnFields.get(module.agent().getClass(), module.agent(), name);
    }

    int doWork() {
        long now = clock.time();
        if (now - lastCycleNanos > STALL_NANOS) {
            forgiveSilence(now - lastCycleNanos, now);
        }
        lastCycleNanos = now;
        quorum.limitCanvassed();
        int workCount = module.invoke();
        followSnapshot();
        driver.memory.isElecting = isElecting();
        return workCount + service.invoke() + ports.pollQueries();
    }

    /** This member has not been listening, as in a snapshot or a pause, so it cannot tell that others were silent. */
    private void forgiveSilence(long nanos, long now) {
        if (role() == Role.FOLLOWER) {
            long heard = Math.min((Long) field("timeOfLastLogUpdateNs") + nanos, now);
            AconnFields.set(module.agent().getClass(), module.agent(), "timeOfLastLogUpdateNs", heard);
        } else if (role() == Role.LEADER) {
            for (ClusterMember member : members) {
                member.timeOfLastAppendPositionNs(Math.min(member.timeOfLastAppendPositionNs() + nanos, now));
            }
        }
    }

    private void followSnapshot() {
        boolean isInSnapshot = context.moduleStateCounter().get() == ConsensusModule.State.SNAPSHOT.code();
        if (isInSnapshot && snapshotPosition == 0 && role() == Role.LEADER) {
            Object publisher = field("logPublisher");
            Publication log = (Publication) AconnFields.get(publisher.getClass(), publisher, "publication");
            snapshotPosition = log.position();
            snapshotStartNanos = System.nanoTime();
        } else if (!isInSnapshot && snapshotPosition != 0) {
            long now = System.nanoTime();
            nextSnapshotNanos = now + Math.min((now - snapshotStartNanos) * SNAPSHOT_SPACING, LONGEST_SPACING_NANOS);
            snapshotPosition = 0;
        } else if (isInSnapshot && isElecting() && commitPosition() < snapshotPosition) {
            // A leader that is deposed before its snapshot is committed would wait for that snapshot for ever.
            AconnFields.set(module.agent().getClass(), module.agent(), "state", ConsensusModule.State.ACTIVE);
            context.moduleStateCounter().set(ConsensusModule.State.ACTIVE.code());
        }
    }

    /** Call it a few times a second. */
    void tend() {
        lengthenBallots();
        if (!state.isVoter()) {
            // It has now caught up with a leader, and so holds all that it ever acknowledged.
            state.setVoter(role().serves());
            allowCandidacy(state.maySupport(logEnd()));
        }
        RecordingLog log = context.recordingLog();
        if (log.entries().size() != recordingLogEntries) {
            recordingLogEntries = log.entries().size();
            state.logRecordingId = log.findLastTermRecordingId();
            state.snapshots = MemberState.snapshotsIn(log);
        }
        // The log is purged by whole segments, up to a snapshot, so each segment is to have one.
        long lastSnapshot = state.snapshots.isEmpty() ? 0 : state.snapshots.get(state.snapshots.size() - 1).position();
        boolean isDue = (commitPosition() - 1) / segmentLength > Math.max(lastSnapshot - 1, 0) / segmentLength;
        if (TAKES_SNAPSHOTS && isDue && role() == Role.LEADER && System.nanoTime() - nextSnapshotNanos >= 0) {
            ClusterControl.ToggleState.SNAPSHOT.toggle(context.controlToggleCounter());
        }
    }

    /**
     * A member stands at a random moment within half a ballot, and syncs its term before it asks for votes. Where the
     * sync takes longer than that, all stand before any has asked, and split the vote every time.
     */
    private void lengthenBallots() {
        Object election = field("election");
        long ballots = 0;
        if (election != null) {
            ballots = (Long) AconnFields.get(election.getClass(), election, "candidateTermId")
                    - (Long) AconnFields.get(election.getClass(), election, "leadershipTermId");
        }
        context.electionTimeoutNs(ballotNanos << Math.min(Math.max(ballots - QUICK_BALLOTS, 0), MOST_DOUBLINGS));
    }

    private void allowCandidacy(boolean isAllowed) {
        // A member does not stand while another is appointed. Nothing else follows from that.
        context.appointedLeaderId(isAllowed ? Aeron.NULL_VALUE : MemberSettings.MEMBERS.size());
    }

    private boolean isElecting() {
        return context.electionStateCounter().get() != ElectionState.CLOSED.code();
    }

    Role role() {
        boolean leads = context.clusterNodeRoleCounter().get() == Cluster.Role.LEADER.code();
        if (isElecting()) {
            return leads ? Role.ELECTED : Role.ELECTING;
        }
        return leads ? Role.LEADER : Role.FOLLOWER;
    }

    long termId() {
        return context.leadershipTermIdCounter().get();
    }

    long commitPosition() {
        return context.commitPositionCounter().get();
    }

    long elections() {
        return context.electionCounter().get();
    }

    int sessions() {
        return ((List<?>) field("sessions")).size();
    }

    /** How far a follower has told this leader that it has recorded. It is negative if it has not. */
    long positionOf(int id) {
        return members[id].logPosition();
    }

    LogEnd logEnd() {
        Object election = field("election");
        ReadableCounter recorded = (ReadableCounter) field("appendPosition");
        long position = Math.max(commitPosition(), recorded == null ? 0 : recorded.get());
        if (election != null) {
            position = Math.max(position, (Long) AconnFields.get(election.getClass(), election, "appendPosition"));
        }
        RecordingLog.Entry lastTerm = context.recordingLog().findLastTerm();
        return new LogEnd(lastTerm == null ? LogEnd.NONE.termId() : lastTerm.leadershipTermId, position);
    }

    /** The name of the part that has stopped, or null. */
    String endedPart() {
        return service.isClosed() ? "service" : module.isClosed() ? "consensus module" : null;
    }

    void close() {
        module.close();
        service.close();
    }
}
