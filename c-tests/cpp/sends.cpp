// What only C++ does with sends: callbacks, moves and destructors.
#include "stream.hpp"

#include <filesystem>
#include <sys/wait.h>
#include <unistd.h>

namespace {

bool is_ready(const std::future<aconn::Result> &future) { return future.wait_for(0s) == std::future_status::ready; }

std::int32_t status_of(std::future<aconn::Result> future) {
    CHECK(future.wait_for(patience) == std::future_status::ready);
    return future.get().status();
}

void read(aconn::Source &source, int count) {
    for (int index = 0; index < count; index++) CHECK(source.begin()->is_message());
    CHECK(source.release());
}

auto thread_count() { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")); }

} // namespace

TEST(ten_thousand_complete_in_order_on_one_thread_each_with_its_own_outcome) {
    Stream stream;
    const auto threads = thread_count();
    std::vector<std::int64_t> positions;
    std::vector<aconn::Result> outcomes;
    for (int index = 0; index < 10000; index++) {
        positions.push_back(stream.sink.send("x", [&](aconn::Result outcome) { outcomes.push_back(outcome); }).value());
    }
    // The library and its driver may start a few of their own meanwhile.
    CHECK(thread_count() <= threads + 4);
    read(stream.source, 6000);
    CHECK_EQUAL(stream.sink.close().status(), ACONN_DATA_LOST);
    CHECK_EQUAL(outcomes.size(), 10000);
    for (std::size_t index = 0; index < 10000; index++) {
        CHECK_EQUAL(outcomes[index].status(), index < 6000 ? ACONN_OK : ACONN_DATA_LOST);
        CHECK_EQUAL(outcomes[index].value(), index < 6000 ? positions[index] : 0);
    }
}

TEST(a_send_that_arrives_during_the_close_succeeds_though_an_earlier_one_was_lost) {
    aconn::Sink sink(embedded_config(R"(, "closeTimeoutMillis": 60000)"));
    aconn::Source source(embedded_config(""));
    CHECK(sink.await_connected(patience));
    auto lost = sink.send("lost");
    CHECK(source.close());
    CHECK_EQUAL(status_of(std::move(lost)), ACONN_DATA_LOST);
    source = aconn::Source(embedded_config(""));
    CHECK(source.begin()->kind == ACONN_EVENT_SESSION_JOINED && sink.await_connected(patience));
    auto late = sink.send("late");
    std::thread reader([&] {
        while (sink.is_open()) std::this_thread::yield();
        for (const aconn::Event &event : source) {
            if (event.payload() == "late") break;
        }
        CHECK(source.release());
    });
    CHECK_EQUAL(sink.close().status(), ACONN_DATA_LOST);
    CHECK(is_ready(late) && late.get());
    reader.join();
}

TEST(a_refused_send_says_so_at_once) {
    Stream stream;
    const std::string large(4097, 'x');
    auto refused = stream.sink.send(large);
    CHECK(is_ready(refused) && refused.get().status() == ACONN_TOO_LARGE);
    CHECK_EQUAL(stream.sink.send(large, [](aconn::Result) { CHECK(false); }).status(), ACONN_TOO_LARGE);
    CHECK(stream.sink.close());
    CHECK_EQUAL(status_of(stream.sink.send("closed")), ACONN_INVALID_ARGUMENT);
}

TEST(open_sends_follow_a_move_and_are_settled_by_assignment_and_destruction) {
    Stream stream;
    std::future<aconn::Result> first = stream.sink.send("read"), second = stream.sink.send("unread"), third;
    {
        aconn::Sink moved = std::move(stream.sink);
        CHECK_EQUAL(status_of(stream.sink.send("moved from")), ACONN_INVALID_ARGUMENT);
        read(stream.source, 1);
        CHECK_EQUAL(status_of(std::move(first)), ACONN_OK);
        CHECK(!is_ready(second));
        moved = aconn::Sink(embedded_config(R"(, "closeTimeoutMillis": 0)"));
        CHECK(is_ready(second) && second.get().status() == ACONN_DATA_LOST);
        CHECK(moved.await_connected(patience));
        third = moved.send("unread");
    }
    CHECK(is_ready(third) && third.get().status() == ACONN_DATA_LOST);
}

TEST(a_callback_may_throw_and_may_send_while_another_thread_offers_and_closes) {
    Stream stream;
    std::atomic<int> accepted = 1, completed = 0;
    std::function<void(aconn::Result)> send_another = [&](aconn::Result) {
        accepted += stream.sink.send("again", send_another).ok();
        (void)stream.sink.last_error();
        if (++completed == 2) throw std::runtime_error("on purpose");
    };
    CHECK(stream.sink.send("first", send_another));
    while (completed < 100) {
        CHECK(stream.sink.offer("beside"));
        for (const aconn::Event &event : stream.source.events(0s)) CHECK(event.is_message());
        std::this_thread::sleep_for(100us);
    }
    (void)stream.sink.close();
    CHECK_EQUAL(completed, accepted);
}

TEST(a_close_ends_a_callback_that_awaits_a_receipt) {
    Stream stream;
    std::promise<void> begun;
    aconn::Result awaited;
    CHECK(stream.sink.send("read", [&](aconn::Result) {
        const std::int64_t receipt = stream.sink.receipt().value();
        begun.set_value();
        awaited = stream.sink.await_receipt(receipt, std::chrono::nanoseconds::max());
    }));
    CHECK(stream.sink.offer("unread"));
    read(stream.source, 1);
    begun.get_future().wait();
    // This only makes it likely that the wait has begun. One that begins later finds the sink closed.
    std::this_thread::sleep_for(20ms);
    CHECK_EQUAL(stream.sink.close().status(), ACONN_DATA_LOST);
    CHECK(awaited.status() == ACONN_DATA_LOST || awaited.status() == ACONN_INVALID_ARGUMENT);
}

TEST(a_callback_may_destroy_its_sink) {
    Stream stream;
    auto sink = std::make_unique<aconn::Sink>(std::move(stream.sink));
    aconn::Sink &sending = *sink;
    CHECK(sending.send("read", [sink = std::move(sink)](aconn::Result) mutable { sink.reset(); }));
    auto unread = sending.send("unread");
    read(stream.source, 1);
    CHECK_EQUAL(status_of(std::move(unread)), ACONN_DATA_LOST);
}

TEST(a_forked_child_is_refused_and_waits_for_no_thread) {
    Stream stream;
    auto open = stream.sink.send("parent");
    const pid_t child = fork();
    if (child == 0) {
        CHECK_EQUAL(stream.sink.send("child", [](aconn::Result) {}).status(), ACONN_INVALID_STATE);
        stream.sink.~Sink();
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    read(stream.source, 1);
    CHECK_EQUAL(status_of(std::move(open)), ACONN_OK);
}
