#include "stream.h"

#define REFUSED(call) CHECK_EQUAL(aconn.call, ACONN_INVALID_ARGUMENT)

TEST(a_null_handle_is_refused) {
    char text[8];
    aconn_event_t event;
    aconn_source_metrics_t read;
    REFUSED(source_start_complete(NULL));
    REFUSED(source_poll(NULL, &event, 1));
    REFUSED(source_wait(NULL, 0));
    REFUSED(source_checkpoint(NULL, 0, text, sizeof text));
    REFUSED(source_metrics(NULL, &read, sizeof read));
    REFUSED(source_last_error(NULL, text, sizeof text));
    CHECK_EQUAL(aconn.source_close(NULL), ACONN_OK);

    const aconn_buffer_t buffer = {TEXT("x"), 0};
    uint8_t *room = (uint8_t *)text;
    aconn_sink_metrics_t sent;
    REFUSED(sink_await_connected(NULL, 0));
    REFUSED(sink_offer(NULL, TEXT("x")));
    REFUSED(sink_try_offer(NULL, TEXT("x")));
    REFUSED(sink_offer_batch(NULL, &buffer, 1));
    REFUSED(sink_claim(NULL, 1, &room));
    CHECK(room == NULL);
    REFUSED(sink_commit(NULL));
    REFUSED(sink_abort(NULL));
    REFUSED(sink_flush(NULL, 0));
    REFUSED(sink_metrics(NULL, &sent, sizeof sent));
    REFUSED(sink_last_error(NULL, text, sizeof text));
    CHECK_EQUAL(aconn.sink_close(NULL), ACONN_OK);
}

TEST(null_pointers_are_refused_and_the_handles_go_on) {
    const struct stream stream = open_stream("", "");
    const aconn_buffer_t no_data = {NULL, 1, 0};
    REFUSED(source_poll(stream.source, NULL, 1));
    CHECK_CONTAINS(source_error(stream.source), "events is NULL");
    REFUSED(source_checkpoint(stream.source, 0, NULL, 8));
    CHECK_CONTAINS(source_error(stream.source), "text is NULL");
    REFUSED(sink_offer(stream.sink, NULL, 1));
    CHECK_CONTAINS(sink_error(stream.sink), "data is NULL");
    REFUSED(sink_try_offer(stream.sink, NULL, 1));
    REFUSED(sink_offer_batch(stream.sink, &no_data, 1));
    REFUSED(sink_offer_batch(stream.sink, NULL, 1));
    CHECK_CONTAINS(sink_error(stream.sink), "messages is NULL");
    REFUSED(sink_claim(stream.sink, 1, NULL));
    CHECK_CONTAINS(sink_error(stream.sink), "out is NULL");
    REFUSED(source_metrics(stream.source, NULL, 8));
    REFUSED(sink_metrics(stream.sink, NULL, 8));
    REFUSED(source_last_error(stream.source, NULL, 8));
    REFUSED(sink_last_error(stream.sink, NULL, 8));
    CHECK_EQUAL(aconn.sink_offer_batch(stream.sink, NULL, 0), 0);
    expect_working(stream);
    close_stream(stream);
}

TEST(a_live_source_has_no_token_and_goes_on) {
    const struct stream stream = open_stream("", "");
    char token[ACONN_CHECKPOINT_MAX] = "stale";
    CHECK_EQUAL(aconn.source_checkpoint(stream.source, UINT32_MAX, token, sizeof token), ACONN_INVALID_STATE);
    CHECK_CONTAINS(source_error(stream.source), "LIVE");
    CHECK_EQUAL(token[0], 0);
    expect_working(stream);
    close_stream(stream);
}

TEST(timeouts_run_from_zero_to_the_largest) {
    const struct stream stream = open_stream("", "");
    REFUSED(source_wait(stream.source, -1));
    CHECK_CONTAINS(source_error(stream.source), "negative");
    REFUSED(sink_await_connected(stream.sink, INT64_MIN));
    REFUSED(sink_flush(stream.sink, -1));
    CHECK_EQUAL(aconn.source_wait(stream.source, 0), ACONN_TIMED_OUT);
    CHECK_EQUAL(aconn.source_wait(stream.source, 1000000), ACONN_TIMED_OUT);
    CHECK_EQUAL(aconn.sink_await_connected(stream.sink, INT64_MAX), ACONN_OK);
    CHECK_EQUAL(aconn.sink_flush(stream.sink, INT64_MAX), ACONN_OK);
    CHECK(aconn.sink_offer(stream.sink, TEXT("one")) > 0);
    CHECK_EQUAL(aconn.source_wait(stream.source, INT64_MAX), ACONN_OK);
    expect_message(stream.source, "one");
    close_stream(stream);
}

TEST(an_impossible_length_is_refused_unread) {
    const struct stream stream = open_stream("", "");
    const uint8_t byte = 0;
    const size_t lengths[] = {4097, (size_t)UINT32_MAX + 2, SIZE_MAX};
    for (size_t i = 0; i < 3; i++) {
        const aconn_buffer_t buffer = {&byte, lengths[i], 0};
        uint8_t *room;
        CHECK_EQUAL(aconn.sink_offer(stream.sink, &byte, lengths[i]), ACONN_TOO_LARGE);
        CHECK_CONTAINS(sink_error(stream.sink), i == 0 ? "initialBufferCapacity" : "the most that Aeron ever takes");
        CHECK_EQUAL(aconn.sink_try_offer(stream.sink, &byte, lengths[i]), ACONN_TOO_LARGE);
        CHECK_EQUAL(aconn.sink_offer_batch(stream.sink, &buffer, 1), ACONN_TOO_LARGE);
        CHECK_EQUAL(aconn.sink_claim(stream.sink, lengths[i], &room), ACONN_TOO_LARGE);
    }
    CHECK_EQUAL(sink_metrics(stream.sink).dropped_count, 12);
    expect_working(stream);
    close_stream(stream);
}

TEST(the_last_error_starts_empty_and_is_cut_to_fit) {
    const struct stream stream = open_stream("", "");
    CHECK_EQUAL(strlen(source_error(stream.source)), 0);
    CHECK_EQUAL(strlen(sink_error(stream.sink)), 0);
    REFUSED(sink_offer(stream.sink, NULL, 1));
    REFUSED(source_poll(stream.source, NULL, 1));
    char text[] = "########";
    CHECK_EQUAL(aconn.sink_last_error(stream.sink, text, 0), 0);
    CHECK_EQUAL(text[0], '#');
    CHECK_EQUAL(aconn.sink_last_error(stream.sink, text, 1), 0);
    CHECK(memcmp(text, "\0#", 2) == 0);
    CHECK_EQUAL(aconn.sink_last_error(stream.sink, text, 5), 4);
    CHECK(memcmp(text, "data\0#", 6) == 0);
    CHECK_EQUAL(aconn.source_last_error(stream.source, text, 7), 6);
    CHECK(memcmp(text, "events\0#", 8) == 0);
    close_stream(stream);
}
