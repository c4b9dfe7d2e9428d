package io.aeron.archive;

import io.aeron.FragmentAssembler;
import io.aeron.Image;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.codecs.AuthConnectRequestDecoder;
import io.aeron.archive.codecs.BoundedReplayRequestDecoder;
import io.aeron.archive.codecs.ConnectRequestDecoder;
import io.aeron.archive.codecs.MessageHeaderDecoder;
import io.aeron.archive.codecs.ReplayRequestDecoder;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.nio.ByteOrder;
import java.security.MessageDigest;
import java.util.Map;
import java.util.WeakHashMap;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Stands between the Archive's UDP port and its conductor, on the conductor's thread.
 *
 * <p>Aeron's authenticators and authorisation services cannot do this job. They are told neither how a request arrived
 * nor what it is about. They also go by the session id that it names, and those ids are consecutive. So rights here
 * belong to the image that a request comes in.
 */
final class AconnGuard implements FragmentHandler {
    /** Each request of a session begins with the session's id, and then its own. */
    private static final int SESSION_ID = MessageHeaderDecoder.ENCODED_LENGTH;

    private static final int CORRELATION_ID = SESSION_ID + Long.BYTES;
    /** Aeron reads fields that the requests of older clients lack, and must find zeros there. */
    private static final int SPARE_BYTES = 64;

    /** What a client may do without the secret. */
    interface Rights {
        /** Whether a client that is to be answered on this channel gets a session. */
        default boolean admits(String responseChannel) {
            return true;
        }

        /** False if the request needs the secret. */
        boolean carryOutIfHarmless(ControlSession session, DirectBuffer request, Runnable carryOut);
    }

    private enum Credentials {
        NO_SECRET,
        WRONG_SECRET,
        TRUSTED
    }

    private final ControlSessionAdapter adapter;
    private final Object udpSubscription;
    /** Aeron's {@code SessionInfo} records, by session id. */
    private final Map<?, ?> sessions;
    /** Null if there is none. */
    private final byte[] secret;

    private final Rights rights;
    private final Map<Image, Credentials> presented = new WeakHashMap<>();
    private final MessageHeaderDecoder messageHeader = new MessageHeaderDecoder();

    private AconnGuard(ArchiveConductor conductor, byte[] secret, Rights rights) {
        this.secret = secret;
        this.rights = rights;
        adapter = (ControlSessionAdapter) AconnFields.get(ArchiveConductor.class, conductor, "controlSessionAdapter");
        udpSubscription = AconnFields.get(ControlSessionAdapter.class, adapter, "controlSubscription");
        sessions = (Map<?, ?>) AconnFields.get(ControlSessionAdapter.class, adapter, "controlSessionByIdMap");
    }

    /** Throws a {@link LinkageError} if this Aeron's conductor is built otherwise. */
    static void install(ArchiveConductor conductor, byte[] secret, Rights rights) {
        AconnGuard guard = new AconnGuard(conductor, secret, rights);
        AconnFields.set(ControlSessionAdapter.class, guard.adapter, "fragmentAssembler", new FragmentAssembler(guard));
    }

    @Override
    public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
        Image image = (Image) header.context();
        if (image.subscription() != udpSubscription) {
            adapter.onFragment(buffer, offset, length, header);
            return;
        }
        // What is carried out is a copy, which its sender cannot change once it has been judged.
        UnsafeBuffer request = new UnsafeBuffer(new byte[length + SPARE_BYTES]);
        request.putBytes(0, buffer, offset, length);
        Runnable carryOut = () -> adapter.onFragment(request, 0, length, header);
        switch (messageHeader.wrap(request, 0).templateId()) {
            case ConnectRequestDecoder.TEMPLATE_ID -> {
                var connect = new ConnectRequestDecoder().wrapAndApplyHeader(request, 0, messageHeader);
                if (connect.responseChannelLength() < length && rights.admits(connect.responseChannel())) {
                    carryOut.run();
                }
            }
            case AuthConnectRequestDecoder.TEMPLATE_ID -> {
                var connect = new AuthConnectRequestDecoder().wrapAndApplyHeader(request, 0, messageHeader);
                if (connect.responseChannelLength() < length && rights.admits(connect.responseChannel())) {
                    presented.put(image, credentialsOf(request));
                    carryOut.run();
                }
            }
            default -> onSessionRequest(image, request, carryOut);
        }
    }

    private Credentials credentialsOf(DirectBuffer request) {
        var connect = new AuthConnectRequestDecoder().wrapAndApplyHeader(request, 0, messageHeader);
        connect.skipResponseChannel();
        byte[] credentials = new byte[Math.min(connect.encodedCredentialsLength(), request.capacity())];
        connect.getEncodedCredentials(credentials, 0, credentials.length);
        if (credentials.length == 0) {
            return Credentials.NO_SECRET;
        }
        boolean isSecret = secret != null && MessageDigest.isEqual(credentials, secret);
        return isSecret ? Credentials.TRUSTED : Credentials.WRONG_SECRET;
    }

    private void onSessionRequest(Image image, DirectBuffer request, Runnable carryOut) {
        Object info = sessions.get(request.getLong(SESSION_ID, ByteOrder.LITTLE_ENDIAN));
        if (info == null) {
            return;
        }
        int template = messageHeader.templateId();
        // A replay on a response channel is asked for in an image of its own.
        boolean isReplay =
                template == ReplayRequestDecoder.TEMPLATE_ID || template == BoundedReplayRequestDecoder.TEMPLATE_ID;
        if (AconnFields.get(info.getClass(), info, "image") != image && !isReplay) {
            return;
        }
        ControlSession session = (ControlSession) AconnFields.get(info.getClass(), info, "controlSession");
        Credentials credentials = presented.getOrDefault(image, Credentials.NO_SECRET);
        if (credentials == Credentials.TRUSTED) {
            carryOut.run();
        } else if (!rights.carryOutIfHarmless(session, request, carryOut)) {
            long correlationId = request.getLong(CORRELATION_ID, ByteOrder.LITTLE_ENDIAN);
            session.sendErrorResponse(correlationId, ArchiveException.UNAUTHORISED_ACTION, refusal(credentials));
        }
    }

    private String refusal(Credentials credentials) {
        if (secret == null) {
            return "the Archive has no secret, so it refuses this over UDP. Ask on its own host over IPC, or start it "
                    + "with --secret-file or --open";
        }
        String cause = credentials == Credentials.WRONG_SECRET
                ? "the Archive refuses this over UDP, since what it was given is not its secret"
                : "over UDP the Archive needs its secret for this";
        return cause + ". Give that with --secret-file, in ACONN_ARCHIVE_SECRET, or as archive.credentials";
    }
}
