// A Cluster session, through the wrapper and the C function, against a member of Aeron's Java Cluster.
#include "aeron_connector.hpp"
#include "check.h"
#include "member.hpp"

#include <algorithm>

void attach_library() {}

TEST(a_session_echoes) {
    const Member member(MEMBER_SCRIPT);
    aconn::Cluster cluster(R"({"launchEmbeddedDriver": true, "timeoutMillis": 60000, "ingressEndpoints": ")" +
                           member.endpoints + R"(", "egressChannel": "aeron:udp?endpoint=127.0.0.1:0"})");
    CHECK(cluster.ingress.offer("one"));
    CHECK(cluster.ingress.claim(3, [](char *room) { std::copy_n("two", 3, room); }));
    aconn::Source replies = std::move(cluster.egress);
    std::string seen;
    while (seen.size() < 6) {
        CHECK(replies.wait(std::chrono::nanoseconds(PATIENCE_NANOS)));
        for (const aconn::Event &event : replies.poll()) seen += event.payload();
    }
    CHECK(seen == "onetwo" && cluster.ingress.close());
}

TEST(a_failure_leaves_no_handle) {
    std::int32_t thrown = ACONN_OK;
    try {
        const aconn::Cluster cluster(R"({"launchEmbeddedDriver": true, "timeoutMillis": 50})");
    } catch (const aconn::Error &error) {
        thrown = error.status();
    }
    CHECK_EQUAL(thrown, ACONN_CLUSTER_FAILED);
    auto *egress = reinterpret_cast<aconn_source_t *>(1);
    CHECK_EQUAL(aconn_cluster_connect("{}", nullptr, &egress, nullptr, 0), ACONN_INVALID_ARGUMENT);
    CHECK(egress == nullptr);
}
