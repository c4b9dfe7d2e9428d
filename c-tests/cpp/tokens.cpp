// Checkpoint tokens, through the wrapper and the C function, against Aeron's Archive.
#include "aeron_connector.hpp"
#include "check.h"

#include <csignal>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace std::chrono_literals;

void attach_library() {}

namespace {

using Texts = std::vector<std::string>;
constexpr std::chrono::nanoseconds patience(PATIENCE_NANOS);

class Archive {
public:
    Archive() {
        const std::string recordings = driver_directory() + std::string("-archive");
        process_ = fork();
        if (process_ == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            execl(ARCHIVE_SCRIPT, ARCHIVE_SCRIPT, "--aeron-dir", driver_directory(), "--archive-dir",
                  recordings.c_str(), nullptr);
            _exit(127);
        }
        CHECK(process_ > 0);
        // The runner's alarm is the deadline.
        while (!std::filesystem::exists(recordings + "/archive.catalog")) {
            CHECK_EQUAL(waitpid(process_, nullptr, WNOHANG), 0);
            std::this_thread::sleep_for(5ms);
        }
    }

    ~Archive() {
        kill(process_, SIGKILL);
        waitpid(process_, nullptr, 0);
    }

private:
    pid_t process_;
};

std::string config(const std::string &keys) {
    return R"({"streamId": 7, "driverTimeoutMillis": 60000, "archive": {"timeoutMillis": 60000}, )" + keys + "}";
}

aconn::Source replay(const std::string &keys) { return aconn::Source(config(R"("mode": "ARCHIVE", )" + keys)); }

void record(aconn::Sink &sink, const Texts &messages) {
    CHECK(sink.await_connected(patience));
    for (const std::string &message : messages) CHECK(sink.offer(message));
    CHECK(sink.flush(patience));
}

/// Reads to the end. `each` gets the source and how many events of the batch are done.
template <class Each> Texts read_all(aconn::Source source, Each each) {
    Texts texts;
    for (;;) {
        CHECK(source.wait(patience));
        std::size_t done = 0;
        for (const aconn::Event &event : source.poll()) {
            if (event.kind == ACONN_EVENT_REPLAY_ENDED) return texts;
            done++;
            if (!event.is_message()) continue;
            texts.emplace_back(event.payload());
            each(source, done);
        }
    }
}

Texts sorted(Texts texts) {
    std::sort(texts.begin(), texts.end());
    return texts;
}

void expect_every_token_to_resume(const std::string &publishers, const Texts &recorded) {
    aconn::Source first = replay(publishers + R"(, "recordings": "ALL")");
    Texts tokens(1);
    CHECK(first.checkpoint(tokens[0]));
    const Texts texts = read_all(std::move(first), [&](aconn::Source &source, std::size_t done) {
        CHECK(source.checkpoint(tokens.emplace_back(), done));
    });
    CHECK(sorted(texts) == recorded);
    for (std::size_t read = 0; read < tokens.size(); read++) {
        const std::string keys = publishers + R"(, "checkpoint": ")" + tokens[read] + '"';
        const Texts rest = read_all(replay(keys), [](auto &&...) {});
        CHECK(sorted(rest) == sorted(Texts(texts.begin() + read, texts.end())));
    }
}

} // namespace

TEST(a_token_resumes_after_any_event_of_one_publisher_or_many) {
    const Archive archive;
    aconn::Sink one(config(R"("record": true)"));
    record(one, {"a1", "a2", "a3"});
    expect_every_token_to_resume(R"("publishers": "ONE")", {"a1", "a2", "a3"});
    aconn::Sink another(config(R"("record": true)"));
    record(another, {"b1", "b2"});
    expect_every_token_to_resume(R"("publishers": "MANY")", {"a1", "a2", "a3", "b1", "b2"});
}

TEST(a_token_outlasts_its_batch_and_needs_room_for_its_terminator) {
    const Archive archive;
    aconn::Sink sink(config(R"("record": true)"));
    record(sink, {"one", "two", "three"});
    aconn::Source source = replay(R"("recordings": "ALL")");
    std::size_t size = 0;
    for (bool has_message = false; !has_message;) {
        CHECK(source.wait(patience));
        const aconn::Batch batch = source.poll();
        size = batch.size();
        has_message = std::any_of(batch.begin(), batch.end(), std::mem_fn(&aconn::Event::is_message));
    }
    std::string none, all, again;
    CHECK(source.checkpoint(none, 0) && source.checkpoint(all, size) && none != all);
    CHECK(source.release() && source.wait(patience));
    CHECK(source.checkpoint(again, 0) && again == none);
    CHECK(source.checkpoint(again, std::size_t{1} << 32) && again == all);
    CHECK(source.checkpoint(again) && again == all);

    std::vector<char> exact(all.size() + 1, '#');
    CHECK_EQUAL(aconn_source_checkpoint(source.native_handle(), UINT32_MAX, exact.data(), exact.size()), all.size());
    CHECK(exact.data() == all);
    CHECK_EQUAL(aconn_source_checkpoint(source.native_handle(), UINT32_MAX, exact.data(), all.size()), ACONN_TOO_LARGE);
    CHECK_EQUAL(exact[0], 0);
    CHECK_EQUAL(aconn_source_checkpoint(source.native_handle(), 0, nullptr, 0), ACONN_TOO_LARGE);
}
