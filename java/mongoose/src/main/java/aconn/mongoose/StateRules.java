package aconn.mongoose;

import com.telamin.fluxtion.runtime.DataFlow;
import java.util.Collection;
import java.util.List;
import java.util.Set;

/** What must hold of a server, or a restart from a snapshot would count an event twice or never. */
final class StateRules {
    /** What a store needs of each Aeron feed of its server. */
    interface Feed {
        String name();

        /** The name of its store, or null. */
        String stateStore();

        boolean isLive();

        /** Why two runs from one token might deliver different messages, or the same in another order; or null. */
        String whyUnrepeatable();

        boolean isReadBy(DataFlow processor);

        void refuse(String cause);

        /** Mongoose stops a feed with no agent in no set order with the store. */
        void stopBeforeStore();
    }

    private StateRules() {}

    static List<Feed> feedsOf(String store, Collection<Feed> all) {
        return all.stream().filter(feed -> store.equals(feed.stateStore())).toList();
    }

    /** Null unless the processor's feeds are not those of its store. */
    static String whyFeedsDiffer(String store, DataFlow processor, Collection<Feed> all, Set<String> storedFeeds) {
        List<Feed> own = feedsOf(store, all);
        if (own.isEmpty()) {
            return "no feed has stateStore: " + store;
        }
        if (processor == null) {
            return "no processor has called its keep method";
        }
        for (Feed feed : all) {
            if (own.contains(feed) && !feed.isReadBy(processor)) {
                return "its processor does not subscribe to feed " + feed.name() + ", by broadcast or by that name";
            }
            if (!own.contains(feed) && !feed.isLive() && feed.isReadBy(processor)) {
                return "its processor also reads feed " + feed.name() + ", whose token would not be stored with the"
                        + " state. Give that feed stateStore: " + store + ", or keep it from this processor";
            }
        }
        for (String stored : storedFeeds) {
            if (own.stream().noneMatch(feed -> feed.name().equals(stored))) {
                return "its snapshot has a token of feed " + stored + ", which is not one of its feeds now."
                        + " Give the feed that name again, or list it in retiredFeeds if it has gone for good";
            }
        }
        return null;
    }

    /** Null unless a restart could give a producer's value to another message, which would be dropped as a repeat. */
    static String whyOutputMayDiffer(List<Feed> own, String producerSink) {
        String cause = own.size() > 1 ? "several feeds can interleave differently" : own.getFirst().whyUnrepeatable();
        return cause == null
                ? null
                : "sink " + producerSink + " has a producerId, which needs the same output in every run, but " + cause
                        + ". If this processor's output to it cannot depend on that, set repeatableOutput: true";
    }
}
