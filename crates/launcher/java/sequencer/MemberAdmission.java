package io.aeron.archive;

import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.MemberSettings.OTHERS;

import io.aeron.archive.MemberStatus.Role;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Decides when a member's consensus module may start, and readies its store for that.
 *
 * <p>A member with no log cannot tell a new cluster from one whose messages it has lost. So it founds one only with
 * both others there, and neither having a log. Otherwise it waits until they have a leader, and follows that.
 */
final class MemberAdmission {
    private final MemberState state;
    private final MemberStore store;

    MemberAdmission(MemberState state, MemberStore store) {
        this.state = state;
        this.store = store;
        store.read();
        boolean hasLostItsEntries =
                state.kept.logRecordingId() < 0 && store.recordings().values().stream().anyMatch(it -> it.stop() > 0);
        if (hasLostItsEntries && OTHERS.isEmpty()) {
            throw AconnFailure.unusable("its recording.log is empty, though its Archive has a log");
        } else if (hasLostItsEntries) {
            state.setVoter(false);
        }
    }

    /** What the member is still waiting for, or null if it may start. */
    String obstacle() throws IOException {
        if (OTHERS.isEmpty()) {
            found(state.clusterId());
            return null;
        }
        List<MemberStatus> present = state.present();
        long end = state.storedLogEnd.position();
        if (present.stream().anyMatch(other -> other.commitsSeen().get(MemberSettings.ID) > end)) {
            // Its disk has been rolled back, or has lost what was not synced.
            state.setVoter(false);
        }
        boolean isBlank = state.storedLogEnd.isEmpty() && !state.isVoter();
        if (!isBlank && !MemberSettings.REJOINS && state.clusterId() != 0) {
            String wanted = state.presentOfOtherClusters().isEmpty()
                    ? "another member"
                    : "another member of its own cluster. The one that it hears has another cluster's directory";
            return present.isEmpty() ? wanted : null;
        } else if (present.size() < OTHERS.size()) {
            String absent = OTHERS.stream()
                    .filter(id -> present.stream().noneMatch(other -> other.id() == id))
                    .map(id -> "member " + id)
                    .collect(Collectors.joining(" and "));
            return absent + ". With no log of its own to go by, it needs both others";
        } else if (isBlank && present.stream().allMatch(other -> other.logEnd().isEmpty())) {
            long known = present.stream().mapToLong(MemberStatus::clusterId).filter(id -> id != 0).findAny().orElse(0);
            if (known == 0 && state.clusterId() == 0 && MemberSettings.ID != 0) {
                return "member 0 to found the cluster";
            }
            found(known != 0 ? known : state.clusterId());
            return null;
        }
        MemberStatus leader = present.stream().filter(other -> other.role() == Role.LEADER).findAny().orElse(null);
        if (leader == null || !present.stream().allMatch(other -> follows(other, leader))) {
            return "the other two to elect a leader, whose log it will copy";
        }
        follow(leader, isBlank || MemberSettings.REJOINS);
        return null;
    }

    /** With an id of 0, it makes one up. */
    private void found(long clusterId) throws IOException {
        state.joinCluster(clusterId != 0 ? clusterId : randomId());
        state.setVoter(true);
    }

    /** Java's own source of secure numbers is slow to start. */
    private static long randomId() throws IOException {
        try (DataInputStream random = new DataInputStream(new FileInputStream("/dev/urandom"))) {
            return random.readLong() | 1;
        }
    }

    private static boolean follows(MemberStatus member, MemberStatus leader) {
        return member.role().serves() && member.termId() == leader.termId() && member.clusterId() == leader.clusterId();
    }

    private void follow(MemberStatus leader, boolean mayClear) throws IOException {
        if (!mayClear) {
            throw AconnFailure.unusable("its directory has a log, but does not say of which cluster");
        }
        say("member " + MemberSettings.ID + " is copying the log of member " + leader.id());
        store.clear();
        state.joinCluster(leader.clusterId());
        if (leader.kept().logStart() > 0) {
            store.copyStartOf(leader);
        }
    }
}
