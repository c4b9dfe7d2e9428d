// The forms that do not throw, in a program that is built without exceptions.
#include "aeron_connector.hpp"
#include "check.h"

void attach_library() {}

TEST(open_gives_the_status_and_cause) {
    const auto source = aconn::Source::open(R"({"streamID": 1})");
    CHECK(!source && source.result().status() == ACONN_INVALID_CONFIG);
    CHECK_CONTAINS(source.cause(), "streamID");
    CHECK_CONTAINS(aconn::Sink::open("{").cause(), "malformed JSON");
    CHECK_EQUAL(aconn::Cluster::open("{}", 0).result().status(), ACONN_INVALID_ARGUMENT);
}

TEST(a_message_is_sent_and_read) {
    const std::chrono::nanoseconds patience(PATIENCE_NANOS);
    auto source = aconn::Source::open(embedded_config(""));
    aconn::Sink sink = *aconn::Sink::open(embedded_config(""));
    aconn::Result outcome(ACONN_TIMED_OUT), ending;
    CHECK(source && sink.await_connected(patience));
    CHECK(sink.claim(1, [](char *room) { *room = 'a'; }) && sink.send("b", [&](aconn::Result sent) { outcome = sent; }));
    std::string text;
    for (const aconn::Event &event : source->events(patience, ending)) {
        if ((text += event.payload()) == "ab") break;
    }
    CHECK(ending && source->release() && sink.close() && outcome);

    char room[ACONN_CHECKPOINT_MAX];
    CHECK_EQUAL(source->checkpoint(room, sizeof room).status(), ACONN_INVALID_STATE);
    CHECK_CONTAINS(source->last_error(room, sizeof room), "has no checkpoint");
    CHECK_CONTAINS(sink.last_error(room, sizeof room), "closed");
}
