package aconn.mongoose;

import aconn.Checkpoint;
import aconn.EventKind;

/**
 * What a feed with {@code wrapEvents} publishes, for messages and notices alike.
 *
 * @param kind what happened
 * @param payload a String or a byte[]; null for a notice
 * @param checkpoint where to resume once this event has been processed; null if it belongs to no recording
 * @param sessionId the publisher's session
 * @param value a message's reserved value; for a notice, see its kind
 */
public record AeronEvent(EventKind kind, Object payload, Checkpoint checkpoint, int sessionId, long value) {}
