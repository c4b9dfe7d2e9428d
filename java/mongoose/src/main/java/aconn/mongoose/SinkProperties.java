package aconn.mongoose;

/** The sink's bean properties. Each is the library's key of the same name. */
public interface SinkProperties extends AeronProperties {
    default String getName() {
        return properties().get("name", null);
    }

    default void setName(String value) {
        properties().put("name", value);
    }

    default int getInitialBufferCapacity() {
        return properties().get("initialBufferCapacity", 4096);
    }

    default void setInitialBufferCapacity(int value) {
        properties().put("initialBufferCapacity", value);
    }

    default long getOfferTimeoutNanos() {
        return properties().get("offerTimeoutNanos", 2_000_000_000L);
    }

    default void setOfferTimeoutNanos(long value) {
        properties().put("offerTimeoutNanos", value);
    }

    default boolean isExclusivePublication() {
        return properties().get("exclusivePublication", true);
    }

    default void setExclusivePublication(boolean value) {
        properties().put("exclusivePublication", value);
    }

    default boolean isRecord() {
        return properties().get("record", false);
    }

    default void setRecord(boolean value) {
        properties().put("record", value);
    }

    default long getCloseTimeoutMillis() {
        return properties().get("closeTimeoutMillis", 5000L);
    }

    default void setCloseTimeoutMillis(long value) {
        properties().put("closeTimeoutMillis", value);
    }
}
