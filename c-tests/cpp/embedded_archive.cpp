// An Archive that the host launches, through the wrapper. The library finds the jar in the build's own prefix.
#include "aeron_connector.hpp"
#include "check.h"

void attach_library() {}

static std::string launching(const std::string &last_keys) {
    return R"({"streamId": 7, "archive": {"timeoutMillis": 60000}, "launchEmbeddedArchive": true, )"
           R"("archiveDirectoryName": ")" +
           std::string(driver_directory()) + R"(-archive", )" + last_keys;
}

TEST(what_a_closed_sink_recorded_is_replayed_by_the_next_archive) {
    aconn::Sink sink(launching(R"("record": true, "closeTimeoutMillis": 60000})"));
    CHECK(sink.offer("buy") && sink.offer("sell"));
    CHECK(sink.close());

    aconn::Source replay(launching(R"("mode": "ARCHIVE"})"));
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

TEST(a_producer_sends_nothing_past_a_value_whose_future_has_a_refusal) {
    aconn::Sink sink(launching(R"("record": true, "producerId": "p", "closeTimeoutMillis": 60000})"));
    auto first = sink.send_value("1", 1);
    auto refused = sink.send_value(std::string(5000, '2'), 2);
    auto later = sink.send_value("3", 3);
    CHECK(first.get());
    CHECK_EQUAL(refused.get().status(), ACONN_TOO_LARGE);
    CHECK_EQUAL(later.get().status(), ACONN_TOO_LARGE);
    CHECK(sink.send_value("2", 2).get());
    CHECK(sink.send_value("3", 3).get());
    CHECK_EQUAL(sink.metrics().published_count, 3);

    // Other sinks' values need not follow one another.
    CHECK(sink.close());
    aconn::Sink plain(launching(R"("record": true, "closeTimeoutMillis": 60000})"));
    CHECK_EQUAL(plain.send_value(std::string(5000, '2'), 2).get().status(), ACONN_TOO_LARGE);
    CHECK(plain.send_value("3", 3).get());
}
