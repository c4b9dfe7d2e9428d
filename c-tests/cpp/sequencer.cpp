// A sequencer's sink and source, through the wrapper and the C functions, against a real member.
#include "aeron_connector.hpp"
#include "check.h"
#include "member.hpp"

#include <algorithm>

void attach_library() {}

namespace {

constexpr std::chrono::nanoseconds patience(PATIENCE_NANOS);

std::string config(const Member &member, const std::string &keys = "") {
    return R"({"launchEmbeddedDriver": true, "driverTimeoutMillis": 60000, "streamId": 7, "sequencer": ")" +
           member.endpoints + '"' + keys + "}";
}

void publish_from_c(const Member &member) {
    aconn_sink_t *sink = nullptr;
    const std::string keys = config(member, R"(, "producerId": "desk")");
    CHECK_EQUAL(aconn_sink_create(keys.c_str(), &sink, nullptr, 0), ACONN_OK);
    CHECK(aconn_sink_offer_value(sink, reinterpret_cast<const std::uint8_t *>("one"), 3, 10) > 0);
    CHECK_EQUAL(aconn_sink_await_receipt(sink, aconn_sink_receipt(sink), PATIENCE_NANOS), ACONN_OK);
    CHECK_EQUAL(aconn_sink_close(sink), ACONN_OK);
}

} // namespace

TEST(what_sinks_commit_is_read_once_in_one_order) {
    const Member member(MEMBER_SCRIPT);
    publish_from_c(member);

    aconn::Sink producer(config(member, R"(, "producerId": "desk")"));
    CHECK(producer.resume_value() == 10);
    CHECK(producer.offer_value("again", 10) && producer.offer_value("two", 20) && producer.flush(patience));
    aconn::Sink plain(config(member));
    CHECK(plain.claim(5, [](char *room) { std::copy_n("three", 5, room); }));
    CHECK(plain.flush(patience) && plain.close() && producer.close());

    aconn::Source source(config(member));
    std::string seen;
    while (seen.size() < 11) {
        CHECK(source.wait(patience));
        for (const aconn::Event &event : source.poll()) seen += event.payload();
    }
    CHECK(seen == "onetwothree");
}
