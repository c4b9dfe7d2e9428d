package aconn.mongoose;

import java.util.List;
import java.util.Map;

/** The bean properties of both the feed and the sink. Each is the library's key of the same name. */
public interface AeronProperties {
    /** Where the accessors keep their values. */
    PropertyValues properties();

    default String getChannel() {
        return properties().get("channel", "aeron:ipc");
    }

    default void setChannel(String value) {
        properties().put("channel", value);
    }

    default int getStreamId() {
        return properties().get("streamId", 10);
    }

    default void setStreamId(int value) {
        properties().put("streamId", value);
    }

    default List<String> getDestinations() {
        return properties().get("destinations", List.of());
    }

    default void setDestinations(List<String> value) {
        properties().put("destinations", value);
    }

    default String getAeronDirectoryName() {
        return properties().get("aeronDirectoryName", null);
    }

    default void setAeronDirectoryName(String value) {
        properties().put("aeronDirectoryName", value);
    }

    default boolean isLaunchEmbeddedDriver() {
        return properties().get("launchEmbeddedDriver", false);
    }

    default void setLaunchEmbeddedDriver(boolean value) {
        properties().put("launchEmbeddedDriver", value);
    }

    default long getDriverTimeoutMillis() {
        return properties().get("driverTimeoutMillis", 10_000L);
    }

    default void setDriverTimeoutMillis(long value) {
        properties().put("driverTimeoutMillis", value);
    }

    default boolean isReconnect() {
        return properties().get("reconnect", true);
    }

    default void setReconnect(boolean value) {
        properties().put("reconnect", value);
    }

    default Map<String, Object> getDriver() {
        return properties().get("driver", null);
    }

    default void setDriver(Map<String, Object> value) {
        properties().put("driver", value);
    }

    default Map<String, Object> getArchive() {
        return properties().get("archive", null);
    }

    default void setArchive(Map<String, Object> value) {
        properties().put("archive", value);
    }
}
