package aconn.mongoose;

/**
 * A message with a value, for an {@link AeronMessageSink}. One with {@code producerId} takes nothing else.
 *
 * @param payload text, a byte[] or a ByteBuffer
 * @param value what subscribers get as the message's value. With {@code producerId}, values must rise
 */
public record AeronMessage(Object payload, long value) {}
