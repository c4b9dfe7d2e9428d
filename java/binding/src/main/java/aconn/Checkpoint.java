package aconn;

/**
 * A place in the Archive. A source that starts from it delivers the message after the one that it was taken from.
 *
 * @param recordingId the recording
 * @param position a message boundary in that recording
 */
public record Checkpoint(long recordingId, long position) {}
