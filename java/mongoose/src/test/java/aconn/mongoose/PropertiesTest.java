package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import aconn.Settings;
import aconn.SinkConfig;
import aconn.SourceConfig;
import java.beans.IntrospectionException;
import java.beans.Introspector;
import java.beans.PropertyDescriptor;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class PropertiesTest {
    private static Set<String> keysWithNoProperty(Class<?> config, Class<?> bean) throws IntrospectionException {
        Set<String> keys = Arrays.stream(config.getMethods())
                .filter(method -> Settings.class.isAssignableFrom(method.getReturnType()))
                .map(Method::getName)
                .filter(name -> !Set.of("set", "startFrom").contains(name))
                .collect(Collectors.toCollection(TreeSet::new));
        for (PropertyDescriptor property : Introspector.getBeanInfo(bean).getPropertyDescriptors()) {
            if (property.getWriteMethod() != null) {
                keys.remove(property.getName());
            }
        }
        return keys;
    }

    @Test
    void aSinkHasTheJavaConnectorsDefaults() {
        AeronMessageSink sink = new AeronMessageSink();
        assertEquals(List.of("aeron:ipc", 10, 4096, 2_000_000_000L),
                List.of(sink.getChannel(), sink.getStreamId(), sink.getInitialBufferCapacity(), sink.getOfferTimeoutNanos()));
    }

    @Test
    void yamlCanSetEveryKey() throws IntrospectionException {
        assertEquals(Set.of(), keysWithNoProperty(SourceConfig.class, AeronArchiveEventSource.class));
        assertEquals(Set.of(), keysWithNoProperty(SinkConfig.class, AeronMessageSink.class));
    }
}
