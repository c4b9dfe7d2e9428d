package aconn.mongoose;

import aconn.Checkpoint;
import aconn.EventKind;

/**
 * What a feed with {@code wrapEvents} publishes, for messages and notices alike. It is a copy of an {@link aconn.Event}.
 *
 * @param kind what happened
 * @param payload a String or a byte[]; null for a notice
 * @param checkpoint the recording and position that follow this event; null if it belongs to no one recording
 * @param sessionId the publisher's session
 * @param value a message's value; for a notice, see its kind
 * @param position the stream position just past a message; for a notice, see its kind
 * @param streamId which stream it is of, where the feed reads several
 * @param isReplayed whether the message came from the Archive
 * @param isInvalidUtf8 whether the payload is a byte[] only because it is not UTF-8
 * @param isUnclean on SESSION_LEFT: the end of the stream was not reached, so messages may be missing
 * @param isBatchSuspect on DISCONNECTED or SESSION_LEFT: the last payloads may have changed while they were copied
 * @param token where to resume once this event has been processed; null unless the feed has {@code eventTokens}
 */
public record AeronEvent(
        EventKind kind,
        Object payload,
        Checkpoint checkpoint,
        int sessionId,
        long value,
        long position,
        int streamId,
        boolean isReplayed,
        boolean isInvalidUtf8,
        boolean isUnclean,
        boolean isBatchSuspect,
        String token) {}
