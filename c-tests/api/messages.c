#include "stream.h"

#include <stdlib.h>

TEST(a_message_carries_its_stream_session_and_position) {
    const struct stream stream = open_stream("", "");
    const int64_t first = aconn.sink_offer(stream.sink, TEXT("one"));
    const int64_t second = aconn.sink_try_offer(stream.sink, TEXT("two"));
    const aconn_event_t one = expect_message(stream.source, "one"), two = expect_message(stream.source, "two");
    CHECK(first > 0 && second > first && one.position == first && two.position == second);
    CHECK(one.stream_id == 7 && one.session_id == two.session_id);
    CHECK(one.recording_id == -1 && one.value == 0 && one.flags == 0);

    CHECK_EQUAL(aconn.source_poll(stream.source, NULL, 0), 0);
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_OK);
    const aconn_event_t left = next_event(stream.source);
    CHECK_EQUAL(left.kind, ACONN_EVENT_SESSION_LEFT);
    CHECK(left.session_id == one.session_id && left.data == NULL && left.flags == 0);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
}

TEST(every_length_up_to_the_cap_arrives_intact) {
    const struct stream stream = open_stream("", "");
    for (size_t length = 0; length <= 4096; length++) {
        char *text = calloc(length + 1, 1);
        for (size_t i = 0; i < length; i++) text[i] = (char)('a' + (length + i) % 26);
        const aconn_buffer_t buffer = {length ? (uint8_t *)text : NULL, length, 0};
        CHECK(aconn.sink_offer(stream.sink, buffer.data, length) > 0);
        expect_message(stream.source, text);
        int32_t accepted;
        do accepted = aconn.sink_offer_batch(stream.sink, &buffer, 1);
        while (accepted == ACONN_BACK_PRESSURED);
        CHECK_EQUAL(accepted, 1);
        expect_message(stream.source, text);
        free(text);
    }
    close_stream(stream);
}

TEST(any_sink_takes_values_in_any_order) {
    const struct stream stream = open_stream("", "");
    const int64_t values[] = {7, 7, INT64_MIN, INT64_MAX};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        const int64_t position = aconn.sink_offer_value(stream.sink, TEXT("valued"), values[i]);
        const aconn_event_t event = expect_message(stream.source, "valued");
        CHECK(event.value == values[i] && event.position == position);
    }
    char fragmented[4000] = {0};
    memset(fragmented, 'x', sizeof fragmented - 1);
    CHECK(aconn.sink_offer_value(stream.sink, TEXT(fragmented), 9) > 0);
    CHECK_EQUAL(expect_message(stream.source, fragmented).value, 9);
    close_stream(stream);
}

TEST(calls_with_values_check_their_arguments) {
    const struct stream stream = open_stream("", "");
    int64_t value = 5;
    CHECK_EQUAL(aconn.sink_resume_value(stream.sink, &value), 0);
    CHECK_EQUAL(value, 5);
    CHECK_EQUAL(aconn.sink_resume_value(NULL, &value), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(aconn.sink_resume_value(stream.sink, NULL), ACONN_INVALID_ARGUMENT);
    CHECK_CONTAINS(sink_error(stream.sink), "value is NULL");
    CHECK_EQUAL(aconn.sink_offer_value(NULL, TEXT("x"), 1), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(aconn.sink_offer_value(stream.sink, NULL, 1, 1), ACONN_INVALID_ARGUMENT);
    CHECK_EQUAL(aconn.sink_offer_value(stream.sink, (const uint8_t *)"", SIZE_MAX, 1), ACONN_TOO_LARGE);
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(stream.sink, 1, &room), ACONN_OK);
    CHECK_EQUAL(aconn.sink_offer_value(stream.sink, TEXT("x"), 1), ACONN_INVALID_STATE);
    CHECK_EQUAL(aconn.sink_abort(stream.sink), ACONN_OK);
    expect_working(stream);
    close_stream(stream);
}

TEST(a_batch_stops_before_a_bad_message) {
    const struct stream stream = open_stream("", ", \"initialBufferCapacity\": 16");
    const aconn_buffer_t batch[] = {
        {TEXT("one"), INT64_MIN}, {TEXT("two"), 2}, {TEXT("longer than sixteen"), 0}, {TEXT("three"), 3}, {NULL, 1, 0}};
    CHECK_EQUAL(aconn.sink_offer_batch(stream.sink, batch, 5), 2);
    CHECK_EQUAL(aconn.sink_offer_batch(stream.sink, batch + 2, 3), ACONN_TOO_LARGE);
    CHECK_EQUAL(aconn.sink_offer_batch(stream.sink, batch + 3, 2), 1);
    CHECK_EQUAL(expect_message(stream.source, "one").value, INT64_MIN);
    CHECK_EQUAL(expect_message(stream.source, "two").value, 2);
    CHECK_EQUAL(expect_message(stream.source, "three").value, 3);
    CHECK_EQUAL(sink_metrics(stream.sink).dropped_count, 1);
    close_stream(stream);
}

TEST(a_poll_writes_no_more_than_its_capacity) {
    const struct stream stream = open_stream("", "");
    for (int i = 0; i < 3; i++) CHECK(aconn.sink_offer(stream.sink, TEXT("same")) > 0);
    aconn_event_t events[3] = {[2].kind = 99};
    CHECK_EQUAL(aconn.source_poll(stream.source, events, 2), 2);
    CHECK_EQUAL(events[2].kind, 99);
    CHECK_EQUAL(aconn.source_poll(stream.source, events, 3), 1);
    CHECK_EQUAL(aconn.source_poll(stream.source, events, 3), 0);
    close_stream(stream);
}

TEST(a_lent_batch_counts_as_unread) {
    const struct stream stream = open_stream("", "");
    expect_working(stream);
    CHECK_EQUAL(aconn.sink_flush(stream.sink, 0), ACONN_TIMED_OUT);
    CHECK_EQUAL(aconn.source_poll(stream.source, NULL, 0), 0);
    CHECK_EQUAL(aconn.sink_flush(stream.sink, PATIENCE_NANOS), ACONN_OK);
    close_stream(stream);
}

TEST(with_no_subscriber_only_offer_drops) {
    aconn_sink_t *sink = new_sink(", \"offerTimeoutNanos\": 0");
    const aconn_buffer_t buffer = {TEXT("x"), 0};
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_await_connected(sink, 0), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_try_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_offer_batch(sink, &buffer, 1), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_claim(sink, 1, &room), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_CONTAINS(sink_error(sink), "no subscriber");
    CHECK_EQUAL(sink_metrics(sink).dropped_count, 1);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
}

TEST(cached_events_wait_for_start_complete) {
    const struct stream stream = {new_source(", \"cacheEventLog\": true"), new_sink("")};
    CHECK_EQUAL(aconn.sink_await_connected(stream.sink, PATIENCE_NANOS), ACONN_OK);
    CHECK(aconn.sink_offer(stream.sink, TEXT("early")) > 0);
    aconn_event_t event;
    do CHECK_EQUAL(aconn.source_poll(stream.source, &event, 1), 0);
    while (aconn.sink_flush(stream.sink, 1000000) == ACONN_TIMED_OUT);
    CHECK_EQUAL(aconn.source_start_complete(stream.source), ACONN_OK);
    CHECK_EQUAL(next_event(stream.source).kind, ACONN_EVENT_SESSION_JOINED);
    CHECK_EQUAL(aconn.source_start_complete(stream.source), ACONN_OK);
    expect_message(stream.source, "early");
    expect_working(stream);
    close_stream(stream);
}
