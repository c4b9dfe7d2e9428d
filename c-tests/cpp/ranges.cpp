// A source as a range, and payloads as spans, under C++20.
#include "stream.hpp"

#include <algorithm>
#include <array>
#include <ranges>

void attach_library() {}

static_assert(std::ranges::input_range<aconn::Source>);
static_assert(std::ranges::input_range<aconn::Source::Events<false>>);
static_assert(!std::is_convertible_v<std::vector<int>, aconn::Payload>);

TEST(a_loop_takes_only_what_it_is_given_however_it_is_left) {
    Stream stream;
    for (const char *text : {"a", "b", "c", "d", "e", "f", "g"}) CHECK(stream.sink.offer(text));
    Texts texts;
    for (const aconn::Event &event : stream.source | std::views::take(2)) texts.emplace_back(event.payload());
    CHECK(texts == Texts({"a", "b"}));
    const auto is_d = [](const aconn::Event &event) { return event.payload() == "d"; };
    CHECK(std::find_if(stream.source.begin(), stream.source.end(), is_d)->payload() == "d");
    CHECK((*stream.source.begin()++).payload() == "e");
    CHECK(stream.source.begin() != stream.source.end());
    CHECK(stream.poll_once() == Texts({"f", "g"}));
}

TEST(what_a_loop_has_only_waited_for_does_not_count_as_read) {
    Stream stream;
    CHECK(stream.sink.offer("unread") && stream.source.begin() != stream.source.end() && stream.source.close());
    CHECK_EQUAL(stream.sink.flush(patience).status(), ACONN_DATA_LOST);
}

TEST(a_loop_says_why_it_ended) {
    Stream stream;
    CHECK(stream.sink.offer("one"));
    CHECK_EQUAL(std::ranges::distance(stream.source.events(0s)), 1);
    aconn::Result ending;
    CHECK_EQUAL(std::ranges::distance(stream.source.events(1ms, ending)), 0);
    CHECK_EQUAL(ending.status(), ACONN_TIMED_OUT);
    CHECK(stream.source.close());
    CHECK_EQUAL(std::ranges::distance(stream.source.events(patience, ending)), 0);
    CHECK_EQUAL(ending.status(), ACONN_INVALID_ARGUMENT);
    expect_error([&] { (void)std::ranges::distance(stream.source); }, ACONN_INVALID_ARGUMENT, "closed");
}

TEST(payloads_are_spans_both_ways) {
    Stream stream;
    const std::array bytes{std::byte{0}, std::byte{0xff}};
    const std::vector<std::uint8_t> numbers{0, 0xff};
    const aconn::Message batch[] = {{bytes, 1}, {std::span(numbers)}};
    CHECK(stream.sink.offer(std::span(bytes)) && stream.sink.try_offer(numbers) && stream.sink.offer({"\0\xff", 2}));
    CHECK_EQUAL(stream.sink.offer_batch(std::span(batch)).value(), 2);
    CHECK(stream.sink.claim(2, [&](std::span<std::byte> room) { std::copy_n(bytes.begin(), room.size(), room.begin()); }));
    const auto is_intact = [&](const aconn::Event &event) { return std::ranges::equal(event.bytes(), bytes); };
    CHECK_EQUAL(std::ranges::count_if(stream.source.events(0s), is_intact), 6);
}
