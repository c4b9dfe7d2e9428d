package aconn.mongoose;

import aconn.Cluster;
import aconn.ClusterConfig;
import aconn.Handle;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;

/** The session of a feed and a sink whose {@code cluster} properties are equal. It lasts while either runs. */
final class SharedCluster {
    /** Its monitor guards every instance too. */
    private static final Map<Map<String, Object>, SharedCluster> OPEN = new HashMap<>();

    private final Cluster cluster;
    private final Set<Handle> taken = new HashSet<>();

    private SharedCluster(Map<String, Object> keys) {
        ClusterConfig config = new ClusterConfig();
        keys.forEach(config::set);
        cluster = Cluster.connect(config);
    }

    static <H extends Handle> H take(PropertyValues properties, Function<Cluster, H> half) {
        Set<String> others = new HashSet<>(properties.names());
        others.remove("cluster");
        if (!others.isEmpty()) {
            throw new IllegalArgumentException("with cluster, the library's keys go inside it: move " + others);
        }
        synchronized (OPEN) {
            SharedCluster shared = OPEN.computeIfAbsent(new HashMap<>(properties.cluster()), SharedCluster::new);
            H handle = half.apply(shared.cluster);
            if (!shared.taken.add(handle)) {
                throw new IllegalStateException(
                        "a session has one feed and one sink: for another, give its cluster a name of its own");
            }
            return handle;
        }
    }

    /** Closes any other handle at once, and a session's when its other half is not in use either. */
    static void close(Handle handle) {
        Runnable closing = handle::close;
        synchronized (OPEN) {
            for (SharedCluster shared : OPEN.values()) {
                if (shared.taken.remove(handle)) {
                    if (!shared.taken.isEmpty()) {
                        return;
                    }
                    OPEN.values().remove(shared);
                    closing = shared.cluster::close;
                    break;
                }
            }
        }
        closing.run();
    }
}
