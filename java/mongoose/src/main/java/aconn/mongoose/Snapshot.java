package aconn.mongoose;

import java.util.Map;
import java.util.Objects;

/**
 * A processor's state, and how far it had read.
 *
 * @param state from {@link Stateful#saveState}
 * @param tokens by the name of each feed, a token that follows exactly the events that are in the state
 */
public record Snapshot(byte[] state, Map<String, String> tokens) {
    public Snapshot {
        Objects.requireNonNull(state, "the state is null");
        tokens = Map.copyOf(tokens);
    }
}
