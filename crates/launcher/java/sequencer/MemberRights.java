package io.aeron.archive;

import io.aeron.ChannelUri;
import io.aeron.CommonContext;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.codecs.*;
import java.util.List;
import java.util.Map;
import org.agrona.DirectBuffer;

/**
 * What a client may ask of a member's Archive without the secret: to read, within limits that leave room for members.
 */
final class MemberRights implements AconnGuard.Rights {
    /** The Archive's own limit, which {@code properties.rs} sets, is higher. */
    private static final int MAX_READERS_REPLAYS = Integer.getInteger("aconn.max.readers", 64);

    private static final int MAX_READERS_SESSIONS = 8 * MAX_READERS_REPLAYS;

    private final MemberMemory memory;
    private final Map<?, ?> replays;
    private final List<?> sessions;
    private final MessageHeaderDecoder header = new MessageHeaderDecoder();

    MemberRights(ArchiveConductor conductor, MemberMemory memory) {
        this.memory = memory;
        replays = (Map<?, ?>) AconnFields.get(ArchiveConductor.class, conductor, "replaySessionByIdMap");
        sessions = (List<?>) AconnFields.get(SessionWorker.class, conductor, "sessions");
    }

    @Override
    public boolean admits(String responseChannel) {
        return sessions.size() < MAX_READERS_SESSIONS || responseChannel.contains(MemberSettings.MARK);
    }

    @Override
    public boolean carryOutIfHarmless(ControlSession session, DirectBuffer request, Runnable carryOut) {
        switch (header.wrap(request, 0).templateId()) {
            case ArchiveIdRequestDecoder.TEMPLATE_ID,
                    ChallengeResponseDecoder.TEMPLATE_ID,
                    CloseSessionRequestDecoder.TEMPLATE_ID,
                    FindLastMatchingRecordingRequestDecoder.TEMPLATE_ID,
                    KeepAliveRequestDecoder.TEMPLATE_ID,
                    ListRecordingRequestDecoder.TEMPLATE_ID,
                    ListRecordingsForUriRequestDecoder.TEMPLATE_ID,
                    ListRecordingsRequestDecoder.TEMPLATE_ID,
                    MaxRecordedPositionRequestDecoder.TEMPLATE_ID,
                    RecordingPositionRequestDecoder.TEMPLATE_ID,
                    ReplayTokenRequestDecoder.TEMPLATE_ID,
                    StartPositionRequestDecoder.TEMPLATE_ID,
                    StopPositionRequestDecoder.TEMPLATE_ID -> carryOut.run();
            case ReplayRequestDecoder.TEMPLATE_ID -> {
                var replay = new ReplayRequestDecoder().wrapAndApplyHeader(request, 0, header);
                return replay(session, replay.correlationId(), replay.replayChannel(), carryOut);
            }
            case BoundedReplayRequestDecoder.TEMPLATE_ID -> {
                var replay = new BoundedReplayRequestDecoder().wrapAndApplyHeader(request, 0, header);
                return replay(session, replay.correlationId(), replay.replayChannel(), carryOut);
            }
            case StopReplayRequestDecoder.TEMPLATE_ID -> {
                var stop = new StopReplayRequestDecoder().wrapAndApplyHeader(request, 0, header);
                Object replay = replays.get(stop.replaySessionId());
                if (replay != null && AconnFields.get(ReplaySession.class, replay, "controlSession") != session) {
                    return false;
                }
                carryOut.run();
            }
            default -> {
                return false;
            }
        }
        return true;
    }

    private boolean replay(ControlSession session, long correlationId, String channel, Runnable carryOut) {
        ChannelUri uri = ChannelUri.parse(channel);
        if (uri.isIpc() || uri.containsKey(CommonContext.TAGS_PARAM_NAME)) {
            // Those could lead into the member's own streams.
            return false;
        }
        boolean isReader = !channel.contains(MemberSettings.MARK);
        long starting = sessions.stream().filter(CreateReplayPublicationSession.class::isInstance).count();
        if (isReader && replays.size() + starting >= MAX_READERS_REPLAYS) {
            String reason = "this member has " + MAX_READERS_REPLAYS + " readers already";
            session.sendErrorResponse(correlationId, ArchiveException.MAX_REPLAYS, reason);
        } else if (isReader && !memory.hasRoomForClient((int) (starting + 1) * MemberSettings.LOG_TERM_LENGTH)) {
            String reason = "this member has no shared memory for another reader";
            session.sendErrorResponse(correlationId, ArchiveException.MAX_REPLAYS, reason);
        } else {
            carryOut.run();
        }
        return true;
    }
}
