// A sink and a source on the test's embedded driver, for the C++ tests.
#pragma once

#include "aeron_connector.hpp"
#include "check.h"

using namespace std::chrono_literals;

using Texts = std::vector<std::string>;
inline constexpr std::chrono::nanoseconds patience(PATIENCE_NANOS);

struct Stream {
    aconn::Source source;
    aconn::Sink sink{embedded_config(R"(, "closeTimeoutMillis": 100)")};

    explicit Stream(std::uint32_t batch_capacity = 64) : source(embedded_config(""), batch_capacity) {
        CHECK(sink.await_connected(patience) && source.start_complete() && source.wait(patience));
        const aconn::Batch batch = source.poll();
        CHECK(batch.size() == 1 && batch[0].kind == ACONN_EVENT_SESSION_JOINED);
        CHECK(!batch[0].is_message() && batch[0].payload().empty());
    }

    Texts poll_once() {
        Texts texts;
        for (const aconn::Event &event : source.poll()) texts.emplace_back(event.payload());
        return texts;
    }
};

template <class Create> void expect_error(Create create, std::int32_t status, const char *cause) {
    bool has_thrown = false;
    try {
        create();
    } catch (const aconn::Error &error) {
        has_thrown = true;
        CHECK_EQUAL(error.status(), status);
        CHECK_CONTAINS(error.what(), aconn_status_name(status));
        CHECK_CONTAINS(error.what(), cause);
    }
    CHECK(has_thrown);
}
