import io.aeron.Aeron;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.client.ReplicationParams;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.security.CredentialsSupplier;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;

/**
 * Asks an Archive over UDP for all that it guards. Recording 0 has stopped with ten frames of 64 bytes, and recording 1
 * is active on stream 1002. The arguments are the driver's directory, the Archive's address and its secret,
 * which is empty if it has none.
 */
public final class RemoteClient {
    private static final String IPC = "aeron:ipc";
    private static final SourceLocation LOCAL = SourceLocation.LOCAL;
    private static final int CONTROL_STREAM = 10;

    public static void main(String[] arguments) {
        String udp = "aeron:udp?endpoint=" + arguments[1];
        try (Aeron aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(arguments[0]));
                AeronArchive local = connect(aeron, IPC, "");
                AeronArchive trusted = connect(aeron, udp, arguments[2]);
                AeronArchive stranger = connect(aeron, udp, "")) {
            // Listing must leave no trace in the catalogue by which a recording would pass for a copy.
            check(stranger.listRecording(0, (a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) -> {}) == 1);
            refused(() -> stranger.purgeRecording(0));
            refused(() -> stranger.truncateRecording(0, 0));
            refused(() -> stranger.purgeSegments(0, 0));
            refused(() -> stranger.detachSegments(0, 0));
            refused(() -> stranger.deleteDetachedSegments(0));
            refused(() -> stranger.attachSegments(0));
            refused(() -> stranger.migrateSegments(0, 1));
            refused(() -> stranger.updateChannel(0, IPC + "?alias=other"));
            refused(() -> stranger.extendRecording(0, IPC, 1001, LOCAL));
            refused(() -> stranger.replicate(1, 0, CONTROL_STREAM, udp, null));
            refused(() -> stranger.stopAllReplays(0));
            refused(() -> stranger.stopReplication(0));
            refused(() -> stranger.tryStopRecordingByIdentity(1));

            long theirs = local.startRecording(IPC, 1003, LOCAL);
            refused(() -> stranger.stopRecording(theirs));
            refused(() -> stranger.stopRecording(IPC, 1003));
            stranger.stopRecording(stranger.startRecording(IPC, 1004, LOCAL));
            stranger.startRecording(IPC, 1004, LOCAL);
            stranger.stopRecording(IPC, 1004);

            // Requests carry the secret, and those on the IPC stream are trusted.
            refused(() -> stranger.startRecording(udp, CONTROL_STREAM, SourceLocation.REMOTE));
            refused(() -> stranger.startRecording(udp, CONTROL_STREAM, LOCAL));
            refused(() -> stranger.startRecording(IPC, CONTROL_STREAM, LOCAL));
            refused(() -> stranger.startReplay(0, 0, 64, IPC, CONTROL_STREAM));
            refused(() -> stranger.replicate(0, CONTROL_STREAM, IPC, new ReplicationParams().replicationChannel(IPC)));
            refused(() -> stranger.replicate(0, CONTROL_STREAM, udp, new ReplicationParams().liveDestination(udp)));
            stranger.stopRecording(
                    stranger.startRecording("aeron:udp?endpoint=127.0.0.1:0", CONTROL_STREAM, SourceLocation.REMOTE));

            // The id of another's session gives none of its rights.
            for (AeronArchive other : new AeronArchive[] {local, trusted}) {
                check(stranger.archiveProxy().purgeRecording(0, aeron.nextCorrelationId(), other.controlSessionId()));
                check(stranger.archiveProxy().closeSession(other.controlSessionId()));
                check(stranger.getStopPosition(0) == 640 && other.getStopPosition(0) == 640);
            }

            replay(stranger);
            while (!arguments[2].isEmpty() && !truncates(trusted)) {
                Thread.yield();
            }
        }
    }

    /** A replay's frames carry its own session id, and not the checksum that is stored in that place. */
    private static void replay(AeronArchive archive) {
        try (Subscription replay = archive.replay(0, 0, 640, IPC, 2000)) {
            for (int read = 0; read < 10; Thread.yield()) {
                read += replay.poll(
                        (buffer, offset, length, header) ->
                                check(header.sessionId() == ((Image) header.context()).sessionId()),
                        10);
            }
        }
    }

    private static boolean truncates(AeronArchive archive) {
        try {
            archive.truncateRecording(0, 320);
            return true;
        } catch (ArchiveException refusal) {
            // The replay takes a moment to end.
            check(refusal.errorCode() == ArchiveException.ACTIVE_RECORDING);
            return false;
        }
    }

    private static AeronArchive connect(Aeron aeron, String channel, String secret) {
        CredentialsSupplier credentials = new CredentialsSupplier() {
            public byte[] encodedCredentials() {
                return secret.getBytes(StandardCharsets.UTF_8);
            }

            public byte[] onChallenge(byte[] challenge) {
                return new byte[0];
            }
        };
        return AeronArchive.connect(new AeronArchive.Context()
                .aeron(aeron)
                .controlRequestChannel(channel)
                .controlResponseChannel(IPC)
                .messageTimeoutNs(TimeUnit.SECONDS.toNanos(60))
                .credentialsSupplier(credentials));
    }

    private static void refused(Runnable request) {
        try {
            request.run();
        } catch (ArchiveException refusal) {
            if (refusal.errorCode() == ArchiveException.UNAUTHORISED_ACTION) {
                return;
            }
            throw refusal;
        }
        throw new AssertionError("it was not refused");
    }

    private static void check(boolean holds) {
        if (!holds) {
            throw new AssertionError();
        }
    }
}
