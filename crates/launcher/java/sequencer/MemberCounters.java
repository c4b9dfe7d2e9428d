package io.aeron.archive;

import io.aeron.Aeron;
import io.aeron.Counter;
import java.util.HashMap;
import java.util.Map;

/**
 * The counters in which {@code stat/sequencer.rs} finds a member. Each is labelled with a field, and the member that it
 * is about.
 */
final class MemberCounters {
    private static final int TYPE_ID = 4230;

    private final Aeron client;
    private final Map<String, Counter> byLabel = new HashMap<>();

    MemberCounters(Aeron client) {
        this.client = client;
    }

    void set(String field, int memberId, long value) {
        String label = "aconn sequencer " + field + " " + memberId;
        byLabel.computeIfAbsent(label, key -> client.addCounter(TYPE_ID, key)).set(value);
    }
}
