// A Cluster session, through the wrapper and the C function, against a member of Aeron's Java Cluster.
#include "aeron_connector.hpp"
#include "check.h"

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void attach_library() {}

namespace {

class Member {
public:
    Member() {
        const std::string directory = driver_directory() + std::string("-member");
        std::filesystem::create_directory(directory);
        int ends[2];
        CHECK_EQUAL(pipe(ends), 0);
        process_ = fork();
        if (process_ == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            dup2(ends[1], STDOUT_FILENO);
            execl(MEMBER_SCRIPT, MEMBER_SCRIPT, directory.c_str(), nullptr);
            _exit(127);
        }
        close(ends[1]);
        char line[64];
        const auto length = read(ends[0], line, sizeof line);
        CHECK(length > 1);
        endpoints.assign(line, static_cast<std::size_t>(length - 1));
        close(ends[0]);
    }

    ~Member() {
        kill(process_, SIGKILL);
        waitpid(process_, nullptr, 0);
    }

    std::string endpoints;

private:
    pid_t process_;
};

} // namespace

TEST(a_session_echoes) {
    const Member member;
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
