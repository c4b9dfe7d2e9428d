// A cluster's log, through the wrapper and the C functions, against a member of Aeron's Java Cluster.
#include "aeron_connector.hpp"
#include "check.h"
#include "member.hpp"

void attach_library() {}

namespace {

constexpr std::chrono::nanoseconds patience(PATIENCE_NANOS);

// The member's consensus port follows its ingress.
std::string log_of(const Member &member, const std::string &keys) {
    const std::size_t port = member.endpoints.rfind(':') + 1;
    const std::string consensus =
        member.endpoints.substr(0, port) + std::to_string(std::stoi(member.endpoints.substr(port)) + 1);
    return R"({"launchEmbeddedDriver": true, "clusterLog": ")" + consensus + '"' + keys + "}";
}

std::string read(aconn::Source &source, std::size_t length) {
    std::string seen;
    while (seen.size() < length) {
        CHECK(source.wait(patience));
        for (const aconn::Event &event : source.poll()) seen += event.payload();
    }
    return seen;
}

} // namespace

TEST(what_a_client_sent_is_read_and_a_token_resumes_it) {
    const Member member(MEMBER_SCRIPT);
    aconn::Cluster cluster(R"({"launchEmbeddedDriver": true, "timeoutMillis": 60000, "ingressEndpoints": ")" +
                           member.endpoints + R"(", "egressChannel": "aeron:udp?endpoint=127.0.0.1:0"})");
    CHECK(cluster.ingress.offer("one") && cluster.ingress.offer("two") && cluster.ingress.offer("three"));
    CHECK(read(cluster.egress, 11) == "onetwothree");

    aconn_source_t *source = nullptr;
    CHECK_EQUAL(aconn_source_create(log_of(member, "").c_str(), &source, nullptr, 0), ACONN_OK);
    for (const std::uint32_t kind : {ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_MESSAGE}) {
        aconn_event_t event;
        CHECK_EQUAL(aconn_source_wait(source, PATIENCE_NANOS), ACONN_OK);
        CHECK_EQUAL(aconn_source_poll(source, &event, 1), 1);
        CHECK_EQUAL(event.kind, kind);
    }
    char token[ACONN_CHECKPOINT_MAX];
    CHECK(aconn_source_checkpoint(source, 1, token, sizeof token) > 0);
    CHECK_EQUAL(aconn_source_close(source), ACONN_OK);

    aconn::Source resumed(log_of(member, R"(, "checkpoint": ")" + std::string(token) + '"'));
    CHECK(read(resumed, 8) == "twothree");
}
