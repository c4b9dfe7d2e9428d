#include "stream.hpp"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <sys/epoll.h>
#include <unistd.h>

void attach_library() {}

template <class T>
constexpr bool is_move_only = std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T> &&
                              !std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T>;
static_assert(is_move_only<aconn::Source> && is_move_only<aconn::Sink>);
static_assert(noexcept(std::declval<aconn::Source>().poll()));
static_assert(noexcept(std::declval<aconn::Sink>().offer(std::string_view())));

static_assert(aconn::Result(0).ok() && aconn::Result(INT64_MAX).value() == INT64_MAX);
static_assert(aconn::Result(96).status() == ACONN_OK && aconn::Result(-2).value() == 0);
static_assert(aconn::Result(-99).should_retry() && !aconn::Result(-100).should_retry());
static_assert(!aconn::Result(-199).is_final() && aconn::Result(-200).is_final());

static_assert(aconn::Timeout(1500us).nanos() == 1500000 && aconn::Timeout(0.5s).nanos() == 500000000);
static_assert(aconn::Timeout(-1s).nanos() == 0 && aconn::Timeout(std::chrono::hours::max()).nanos() == INT64_MAX);
static_assert(aconn::Timeout(std::chrono::nanoseconds::max()).nanos() == INT64_MAX);

namespace {

bool driver_is_running() { return std::filesystem::exists(driver_directory()); }

void drop_a_message() { CHECK(!aconn::Sink(embedded_config(R"(, "offerTimeoutNanos": 0)")).offer("x")); }

} // namespace

TEST(constructors_throw_the_status_and_cause) {
    expect_error([] { aconn::Source("{"); }, ACONN_INVALID_CONFIG, "malformed JSON");
    expect_error([] { aconn::Sink(R"({"streamID": 1})"); }, ACONN_INVALID_CONFIG, "streamID");
    expect_error([] { aconn::Sink(std::string("{}\0{", 4)); }, ACONN_INVALID_CONFIG, "NUL");
    expect_error([] { aconn::Sink(R"({"driverTimeoutMillis": 100})"); }, ACONN_DRIVER_LOST, driver_directory());
    expect_error([] { aconn::Source(embedded_config(""), 0); }, ACONN_INVALID_ARGUMENT, "batch_capacity");
    CHECK(!driver_is_running());
}

TEST(a_poll_is_a_range_of_at_most_the_capacity) {
    Stream stream(2);
    const std::string with_nul("a\0b", 3);
    CHECK(stream.sink.offer("one") && stream.sink.try_offer(with_nul) && stream.sink.offer({}));
    CHECK(stream.poll_once() == Texts({"one", with_nul}));
    CHECK(stream.poll_once() == Texts({""}));
    const aconn::Batch nothing = stream.source.poll();
    CHECK(nothing.empty() && nothing.result().ok());
    CHECK_EQUAL(stream.source.wait(1ms).status(), ACONN_TIMED_OUT);
    CHECK(stream.sink.metrics().published_count == 3 && stream.source.metrics().received_bytes == 6);
}

TEST(events_have_flags_positions_and_checkpoints) {
    Stream stream;
    const aconn::Result offered = stream.sink.offer("\xff");
    aconn::Event event = *stream.source.poll().begin();
    CHECK(event.has_flag(ACONN_FLAG_INVALID_UTF8) && !event.has_flag(ACONN_FLAG_REPLAYED));
    CHECK(event.position == offered.value() && !event.checkpoint());
    event.recording_id = 0;
    CHECK(event.checkpoint()->recording_id == 0 && event.checkpoint()->position == offered.value());
    CHECK_EQUAL(stream.sink.flush(0s).status(), ACONN_TIMED_OUT);
    CHECK(stream.source.release() && stream.sink.flush(patience) && stream.sink.close());
}

TEST(a_token_is_left_alone_when_there_is_none_to_take) {
    Stream stream;
    std::string token = "earlier";
    CHECK_EQUAL(stream.source.checkpoint(token).status(), ACONN_INVALID_STATE);
    CHECK(stream.source.close());
    CHECK_EQUAL(stream.source.checkpoint(token, 1).status(), ACONN_INVALID_ARGUMENT);
    CHECK(token == "earlier");
}

TEST(batches_come_from_any_contiguous_container) {
    Stream stream;
    const aconn::Message array[] = {{"one", 11}, {"two"}};
    CHECK_EQUAL(stream.sink.offer_batch(array).value(), 2);
    CHECK_EQUAL(stream.source.poll()[0].value, 11);
    CHECK_EQUAL(stream.sink.offer_batch(std::vector<aconn::Message>{{"three"}, {}}).value(), 2);
    CHECK_EQUAL(stream.sink.offer_batch(array + 1, 1).value(), 1);
    CHECK(stream.sink.offer_batch(std::array<aconn::Message, 0>{}));
    CHECK(stream.poll_once() == Texts({"three", "", "two"}));
}

TEST(an_offer_can_carry_a_value) {
    Stream stream;
    CHECK(stream.sink.offer_value("one", -11) && !stream.sink.resume_value());
    const aconn::Event event = stream.source.poll()[0];
    CHECK(event.payload() == "one" && event.value == -11);
    CHECK(stream.source.release() && stream.sink.close() && !stream.sink.resume_value());
    expect_error([] { aconn::Sink(R"({"producerId": "engine"})"); }, ACONN_INVALID_CONFIG, "needs record");
}

TEST(hot_path_failures_are_values) {
    aconn::Sink sink(embedded_config(""));
    const aconn::Result alone = sink.try_offer("x");
    CHECK(!alone && alone.should_retry());
    CHECK_CONTAINS(alone.name(), "ACONN_NOT_CONNECTED");
    CHECK_EQUAL(sink.claim(1, [](char *) { CHECK(false); }).status(), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(sink.offer(std::string(4097, 'x')).status(), ACONN_TOO_LARGE);
    CHECK_CONTAINS(sink.last_error().c_str(), "initialBufferCapacity");
}

TEST(a_claim_is_aborted_if_filling_it_throws) {
    Stream stream;
    const auto refuse = [](char *) { throw aconn::Error(ACONN_INVALID_STATE, "from fill"); };
    expect_error([&] { (void)stream.sink.claim(4, refuse); }, ACONN_INVALID_STATE, "from fill");
    CHECK(stream.sink.claim(4, [](char *room) { std::memcpy(room, "kept", 4); }));
    CHECK(stream.poll_once() == Texts({"kept"}));
}

TEST(a_move_keeps_the_batch_and_leaves_a_closed_handle) {
    Stream stream;
    aconn::Sink sink = std::move(stream.sink);
    CHECK(sink.offer("lent"));
    const aconn::Batch batch = stream.source.poll();
    aconn::Source source = std::move(stream.source);
    CHECK(batch[0].payload() == "lent" && source.release());

    CHECK(!stream.source.is_open() && stream.poll_once().empty());
    CHECK_EQUAL(stream.source.poll().result().status(), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(stream.sink.offer("x").status(), ACONN_INVALID_ARGUMENT);
    CHECK_CONTAINS(stream.sink.last_error().c_str(), "closed");
    CHECK(stream.sink.metrics().published_count == 0 && stream.sink.close());
}

TEST(assignment_and_destruction_close_the_handle) {
    {
        Stream stream;
        stream.sink = aconn::Sink(embedded_config(""));
        for (bool has_left = false; !has_left;) {
            CHECK(stream.source.wait(patience));
            for (const aconn::Event &event : stream.source.poll()) has_left |= event.kind == ACONN_EVENT_SESSION_LEFT;
        }
        CHECK(driver_is_running());
    }
    CHECK(!driver_is_running());
}

TEST(the_descriptor_serves_epoll_and_goes_with_its_source) {
    Stream stream;
    const int descriptor = static_cast<int>(stream.source.fd().value()), epoll = epoll_create1(0);
    epoll_event ready{EPOLLIN, {}};
    CHECK_EQUAL(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &ready), 0);
    CHECK_EQUAL(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
    CHECK(stream.poll_once().empty() && stream.sink.offer("wake up"));
    CHECK_EQUAL(epoll_wait(epoll, &ready, 1, 0), 1);
    CHECK(stream.poll_once() == Texts{"wake up"} && stream.source.close());
    CHECK_EQUAL(epoll_wait(epoll, &ready, 1, 0), 0);
    CHECK_EQUAL(stream.source.fd().status(), ACONN_INVALID_ARGUMENT);
    close(epoll);
}

TEST(close_reports_what_was_left_once) {
    Stream stream;
    CHECK(stream.sink.offer("unread"));
    CHECK_EQUAL(stream.sink.close().status(), ACONN_DATA_LOST);
    CHECK(stream.sink.close() && !stream.sink.is_open());
}

TEST(a_log_handler_may_throw_and_is_destroyed_when_replaced) {
    const auto lines = std::make_shared<Texts>();
    CHECK(aconn::set_log_handler([lines](std::int32_t level, std::string_view text) {
        CHECK_EQUAL(level, ACONN_LOG_WARN);
        lines->emplace_back(text);
        throw std::runtime_error("from the handler");
    }));
    CHECK_EQUAL(aconn::set_log_handler({}, -1).status(), ACONN_INVALID_ARGUMENT);
    drop_a_message();
    CHECK_CONTAINS(lines->at(0).c_str(), "dropped a message");
    CHECK(aconn::set_log_handler({}));
    CHECK_EQUAL(lines.use_count(), 1);
    drop_a_message();
    CHECK_EQUAL(lines->size(), 1);
}

TEST(so_is_each_caller_that_is_named) {
    Stream stream;
    for (const std::uint64_t id : {1u, 2u}) CHECK(stream.sink.set_caller(id) && stream.sink.offer("unread"));
    CHECK(stream.source.close());
    for (const std::uint64_t id : {1u, 2u}) {
        CHECK(stream.sink.set_caller(id));
        CHECK_EQUAL(stream.sink.flush(patience).status(), ACONN_DATA_LOST);
    }
}

TEST(receipts_outlast_their_sink_and_answer_for_a_run_of_successes) {
    Stream stream;
    aconn_receipts_t *receipts = nullptr, *none = nullptr;
    CHECK_EQUAL(aconn_sink_open_receipts(stream.sink.native_handle(), nullptr), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(aconn_sink_open_receipts(nullptr, &none), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(aconn_sink_open_receipts(stream.sink.native_handle(), &receipts), ACONN_OK);
    const auto offer = [&] { return stream.sink.offer("x") ? stream.sink.receipt().value() : -1; };
    const std::int64_t first = offer(), second = offer();
    CHECK(stream.poll_once().size() == 2 && stream.source.release());
    const std::int64_t unread = offer();
    CHECK_EQUAL(aconn_receipts_await(receipts, unread, 0), ACONN_TIMED_OUT);
    CHECK_EQUAL(aconn_receipts_await(receipts, unread + 1, 0), ACONN_INVALID_ARGUMENT);
    CHECK_CONTAINS(stream.sink.last_error().c_str(), "is not a receipt");
    CHECK_EQUAL(stream.sink.close().status(), ACONN_DATA_LOST);
    CHECK_EQUAL(aconn_receipts_await(receipts, first, 0), second);
    CHECK_EQUAL(aconn_receipts_await(receipts, unread, PATIENCE_NANOS), ACONN_DATA_LOST);
    CHECK_EQUAL(aconn_receipts_await(none, first, 0), ACONN_INVALID_ARGUMENT);
    CHECK(aconn_receipts_close(receipts) == ACONN_OK && aconn_receipts_close(none) == ACONN_OK);
}

TEST(a_cluster_that_fails_leaves_no_handle) {
    const auto config = R"({"launchEmbeddedDriver": true, "timeoutMillis": 50})";
    expect_error([&] { aconn::Cluster{config}; }, ACONN_CLUSTER_FAILED, "cluster");
    auto *egress = reinterpret_cast<aconn_source_t *>(1);
    CHECK_EQUAL(aconn_cluster_connect("{}", nullptr, &egress, nullptr, 0), ACONN_INVALID_ARGUMENT);
    CHECK(egress == nullptr);
}
