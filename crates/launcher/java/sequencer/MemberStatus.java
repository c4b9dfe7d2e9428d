package io.aeron.archive;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.stream.LongStream;

/**
 * What a member tells the others of itself, a few times a second. Aeron's own messages do not say who is blank, what
 * each must keep, or which cluster a log belongs to.
 *
 * @param clusterId 0 until the member has founded or joined a cluster
 * @param keepFrom the lowest position of the log that this member, or a checkpoint that it was given, still needs
 * @param lags for each member, the committed bytes that it lacks. Only a leader knows them
 * @param commitsSeen for each member, its commit position when it was last heard to serve, or 0
 */
record MemberStatus(
        int id,
        long clusterId,
        Role role,
        long termId,
        LogEnd logEnd,
        long commitPosition,
        long keepFrom,
        Kept kept,
        List<Long> lags,
        List<Long> commitsSeen) {
    /** The bytes of "aconnM:1". A later release may add fields at the end. */
    private static final long MAGIC = 0x313a4d6e6e6f6361L;

    private static final int FIXED_FIELDS = 17;

    /** {@code stat/sequencer.rs} has the same order. */
    enum Role {
        /** Its consensus module has yet to start. */
        WAITING,
        /** It is in an election, or is catching up. */
        ELECTING,
        /** It has won, and is waiting for a follower. */
        ELECTED,
        FOLLOWER,
        LEADER;

        boolean serves() {
            return this == FOLLOWER || this == LEADER;
        }
    }

    /** Elections compare logs by these. */
    record LogEnd(long termId, long position) {
        static final LogEnd NONE = new LogEnd(-1, 0);

        boolean isAtLeast(LogEnd other) {
            return termId != other.termId ? termId > other.termId : position >= other.position;
        }

        boolean isEmpty() {
            return position <= 0;
        }
    }

    /** The service's and the consensus module's recordings of one snapshot. */
    record Snapshot(
            long termId,
            long termBasePosition,
            long position,
            long timestamp,
            long serviceRecordingId,
            long moduleRecordingId) {
        static final Snapshot NONE = new Snapshot(-1, 0, 0, 0, -1, -1);
    }

    /** Where a member's log begins, and the oldest snapshot that it has. */
    record Kept(long logRecordingId, long logStart, Snapshot oldest) {
        static final Kept NOTHING = new Kept(-1, 0, Snapshot.NONE);
    }

    byte[] encode() {
        Snapshot oldest = kept.oldest;
        LongStream fixed = LongStream.of(
                MAGIC, id, clusterId, role.ordinal(), termId, logEnd.termId, logEnd.position, commitPosition, keepFrom,
                kept.logRecordingId, kept.logStart, oldest.termId, oldest.termBasePosition, oldest.position,
                oldest.timestamp, oldest.serviceRecordingId, oldest.moduleRecordingId);
        ByteBuffer bytes =
                ByteBuffer.allocate((FIXED_FIELDS + 2 * lags.size()) * Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
        fixed.forEach(bytes::putLong);
        lags.forEach(bytes::putLong);
        commitsSeen.forEach(bytes::putLong);
        return bytes.array();
    }

    /** Null unless it is the status of one of three members. */
    static MemberStatus decode(byte[] bytes) {
        ByteBuffer in = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
        if (bytes.length < (FIXED_FIELDS + 2 * 3) * Long.BYTES || in.getLong() != MAGIC) {
            return null;
        }
        long id = in.getLong();
        long clusterId = in.getLong();
        long role = in.getLong();
        if (id < 0 || id > 2 || role < 0 || role >= Role.values().length) {
            return null;
        }
        return new MemberStatus(
                (int) id,
                clusterId,
                Role.values()[(int) role],
                in.getLong(),
                new LogEnd(in.getLong(), in.getLong()),
                in.getLong(),
                in.getLong(),
                new Kept(
                        in.getLong(),
                        in.getLong(),
                        new Snapshot(
                                in.getLong(), in.getLong(), in.getLong(), in.getLong(), in.getLong(), in.getLong())),
                List.of(in.getLong(), in.getLong(), in.getLong()),
                List.of(in.getLong(), in.getLong(), in.getLong()));
    }
}
