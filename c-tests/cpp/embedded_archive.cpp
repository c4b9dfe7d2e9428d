// An Archive that the host launches, through the wrapper. The library finds the jar in the build's own prefix.
#include "aeron_connector.hpp"
#include "check.h"

void attach_library() {}

TEST(what_a_closed_sink_recorded_is_replayed_by_the_next_archive) {
    const std::string keys = R"({"streamId": 7, "archive": {"timeoutMillis": 60000}, "launchEmbeddedArchive": true, )"
                             R"("archiveDirectoryName": ")" +
                             std::string(driver_directory()) + R"(-archive", )";
    aconn::Sink sink(keys + R"("record": true, "closeTimeoutMillis": 60000})");
    CHECK(sink.offer("buy") && sink.offer("sell"));
    CHECK(sink.close());

    aconn::Source replay(keys + R"("mode": "ARCHIVE"})");
    std::string texts;
    for (bool has_ended = false; !has_ended;) {
        CHECK(replay.wait(std::chrono::nanoseconds(PATIENCE_NANOS)));
        for (const aconn::Event &event : replay.poll()) {
            has_ended |= event.kind == ACONN_EVENT_REPLAY_ENDED;
            texts += event.payload();
        }
    }
    CHECK(texts == "buysell");
}
