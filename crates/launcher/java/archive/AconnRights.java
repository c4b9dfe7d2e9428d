package io.aeron.archive;

import io.aeron.ChannelUri;
import io.aeron.CommonContext;
import io.aeron.Subscription;
import io.aeron.archive.codecs.*;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.Predicate;
import org.agrona.DirectBuffer;

/** What a client may ask over UDP without the secret: to read, to record, and to stop what is its own. */
final class AconnRights implements AconnGuard.Rights {
    /** As {@code Recording::PRODUCER_KEY}. */
    private static final String PRODUCER_KEY = "aconn-producer";

    /** The parameter in which {@code aconn purge} leaves the trace of what it has removed. */
    private static final String TRACE_KEY = "aconn-removed";

    /** A subscription that a session had the Archive make. */
    private record Started(Subscription subscription, int streamId, String channel) {}

    private final Archive.Context context;
    private final Catalog catalog;
    private final boolean hasSecret;
    private final Map<?, ?> subscriptions;
    private final Map<?, ?> activeRecordings;
    private final Map<ControlSession, List<Started>> startedBy = new WeakHashMap<>();
    private final MessageHeaderDecoder header = new MessageHeaderDecoder();

    AconnRights(ArchiveConductor conductor, boolean hasSecret) {
        this.hasSecret = hasSecret;
        context = conductor.context();
        catalog = (Catalog) AconnFields.get(ArchiveConductor.class, conductor, "catalog");
        subscriptions = (Map<?, ?>) AconnFields.get(ArchiveConductor.class, conductor, "recordingSubscriptionByKeyMap");
        activeRecordings = (Map<?, ?>) AconnFields.get(ArchiveConductor.class, conductor, "recordingSessionByIdMap");
    }

    @Override
    public boolean carryOutIfHarmless(ControlSession session, DirectBuffer request, Runnable carryOut) {
        switch (header.wrap(request, 0).templateId()) {
            case StartRecordingRequestDecoder.TEMPLATE_ID -> {
                var start = new StartRecordingRequestDecoder().wrapAndApplyHeader(request, 0, header);
                return startRecording(session, start.streamId(), start.sourceLocation(), start.channel(), carryOut);
            }
            case StartRecordingRequest2Decoder.TEMPLATE_ID -> {
                var start = new StartRecordingRequest2Decoder().wrapAndApplyHeader(request, 0, header);
                return startRecording(session, start.streamId(), start.sourceLocation(), start.channel(), carryOut);
            }
            default -> {
                boolean isHarmless = isHarmless(session, request);
                if (isHarmless) {
                    carryOut.run();
                }
                return isHarmless;
            }
        }
    }

    private boolean isHarmless(ControlSession session, DirectBuffer request) {
        return switch (header.templateId()) {
            case ArchiveIdRequestDecoder.TEMPLATE_ID,
                    ChallengeResponseDecoder.TEMPLATE_ID,
                    CloseSessionRequestDecoder.TEMPLATE_ID,
                    FindLastMatchingRecordingRequestDecoder.TEMPLATE_ID,
                    KeepAliveRequestDecoder.TEMPLATE_ID,
                    ListRecordingRequestDecoder.TEMPLATE_ID,
                    ListRecordingSubscriptionsRequestDecoder.TEMPLATE_ID,
                    ListRecordingsForUriRequestDecoder.TEMPLATE_ID,
                    ListRecordingsRequestDecoder.TEMPLATE_ID,
                    MaxRecordedPositionRequestDecoder.TEMPLATE_ID,
                    RecordingPositionRequestDecoder.TEMPLATE_ID,
                    ReplayTokenRequestDecoder.TEMPLATE_ID,
                    StartPositionRequestDecoder.TEMPLATE_ID,
                    StopPositionRequestDecoder.TEMPLATE_ID,
                    StopReplayRequestDecoder.TEMPLATE_ID -> true;
            case ReplayRequestDecoder.TEMPLATE_ID -> {
                var replay = new ReplayRequestDecoder().wrapAndApplyHeader(request, 0, header);
                yield !isLocalControl(replay.replayStreamId(), ChannelUri.parse(replay.replayChannel()));
            }
            case BoundedReplayRequestDecoder.TEMPLATE_ID -> {
                var replay = new BoundedReplayRequestDecoder().wrapAndApplyHeader(request, 0, header);
                yield !isLocalControl(replay.replayStreamId(), ChannelUri.parse(replay.replayChannel()));
            }
            case ReplicateRequest2Decoder.TEMPLATE_ID -> {
                // Channels of the client's choice could lead from or to a control stream.
                var replicate = new ReplicateRequest2Decoder().wrapAndApplyHeader(request, 0, header);
                replicate.skipSrcControlChannel();
                yield replicate.skipLiveDestination() == 0
                        && replicate.skipReplicationChannel() == 0
                        && mayReplicateInto(replicate.dstRecordingId());
            }
            case StopRecordingSubscriptionRequestDecoder.TEMPLATE_ID -> {
                var stop = new StopRecordingSubscriptionRequestDecoder().wrapAndApplyHeader(request, 0, header);
                long id = stop.subscriptionId();
                yield hasStarted(session, own -> own.subscription.registrationId() == id) || !hasSubscription(id);
            }
            case StopRecordingRequestDecoder.TEMPLATE_ID -> {
                var stop = new StopRecordingRequestDecoder().wrapAndApplyHeader(request, 0, header);
                String channel = stop.channel();
                yield hasStarted(session, own -> own.streamId == stop.streamId() && own.channel.equals(channel));
            }
            case StopRecordingByIdentityRequestDecoder.TEMPLATE_ID -> {
                var stop = new StopRecordingByIdentityRequestDecoder().wrapAndApplyHeader(request, 0, header);
                yield mayStop(session, (RecordingSession) activeRecordings.get(stop.recordingId()));
            }
            default -> false;
        };
    }

    /** A replication adds whatever its source sends. Even so, a standby with no secret must resume its copies. */
    private boolean mayReplicateInto(long recordingId) {
        boolean[] isAllowed = {true};
        catalog.forEntry(
                recordingId,
                (offset, headerEncoder, headerDecoder, encoder, entry) ->
                        isAllowed[0] = !hasSecret && isCopy(entry) && !holdsTrace(entry));
        return isAllowed[0];
    }

    /** A replication into an empty recording replaces its channel, and would remove the trace with it. */
    private static boolean holdsTrace(RecordingDescriptorDecoder entry) {
        entry.skipStrippedChannel();
        return ChannelUri.parse(entry.originalChannel()).containsKey(TRACE_KEY);
    }

    /** A copy begins empty and stopped, and is then extended. Only an extension leaves a session's id in an entry. */
    private static boolean isCopy(RecordingDescriptorDecoder entry) {
        return entry.controlSessionId() != 0
                || (entry.stopPosition() == entry.startPosition() && entry.stopTimestamp() == entry.startTimestamp());
    }

    private boolean startRecording(
            ControlSession session, int streamId, SourceLocation location, String channel, Runnable carryOut) {
        if (mayCarrySecret(streamId, location, ChannelUri.parse(channel))) {
            return false;
        }
        Set<Object> before = new HashSet<>(subscriptions.values());
        carryOut.run();
        List<Started> started = startedBy.computeIfAbsent(session, key -> new ArrayList<>());
        started.removeIf(own -> own.subscription.isClosed());
        for (Object subscription : subscriptions.values()) {
            if (!before.contains(subscription)) {
                started.add(new Started((Subscription) subscription, streamId, channel));
            }
        }
        return true;
    }

    /** Whether a recording of this would hold requests: those to this Archive, or those from this host to another. */
    private boolean mayCarrySecret(int streamId, SourceLocation location, ChannelUri channel) {
        if (streamId != context.controlStreamId() || channel.isIpc()) {
            return isLocalControl(streamId, channel);
        }
        // A tag can name the port too.
        return location == SourceLocation.LOCAL
                || channel.containsKey(CommonContext.TAGS_PARAM_NAME)
                || port(channel) == port(ChannelUri.parse(context.controlChannel()));
    }

    private static int port(ChannelUri channel) {
        String endpoint = channel.get(CommonContext.ENDPOINT_PARAM_NAME, ":0");
        return Integer.parseInt(endpoint.substring(endpoint.lastIndexOf(':') + 1));
    }

    /** What is replayed to this stream would be taken for requests from this host. */
    private boolean isLocalControl(int streamId, ChannelUri channel) {
        return channel.isIpc() && streamId == context.localControlStreamId();
    }

    /** A producer's new life, once it is being recorded, fences the earlier ones by stopping their recordings. */
    private boolean mayStop(ControlSession session, RecordingSession recording) {
        if (recording == null || recording.controlSession() == session) {
            return true;
        }
        String producer = producerOf((String) AconnFields.get(RecordingSession.class, recording, "originalChannel"));
        int streamId = recording.subscription().streamId();
        // Its own subscription may have ended, if a newer life has fenced it meanwhile.
        return producer != null
                && startedBy.getOrDefault(session, List.of()).stream()
                        .anyMatch(own -> own.streamId == streamId && producer.equals(producerOf(own.channel)));
    }

    private static String producerOf(String channel) {
        return ChannelUri.parse(channel).get(PRODUCER_KEY);
    }

    private boolean hasStarted(ControlSession session, Predicate<Started> isIt) {
        List<Started> started = startedBy.getOrDefault(session, List.of());
        return started.stream().anyMatch(own -> isIt.test(own) && subscriptions.containsValue(own.subscription));
    }

    private boolean hasSubscription(long id) {
        return subscriptions.values().stream().anyMatch(it -> ((Subscription) it).registrationId() == id);
    }
}
