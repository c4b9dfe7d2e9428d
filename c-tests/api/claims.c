#include "stream.h"

#define OUT_OF_TURN(call) CHECK_EQUAL(aconn.call, ACONN_INVALID_STATE)

static void claim_text(aconn_sink_t *sink, const char *text) {
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(sink, strlen(text), &room), ACONN_OK);
    memcpy(room, text, strlen(text));
}

static void claim_in_and_out_of_turn(const char *sink_extra) {
    const struct stream stream = open_stream("", sink_extra);
    OUT_OF_TURN(sink_commit(stream.sink));
    OUT_OF_TURN(sink_abort(stream.sink));
    CHECK_CONTAINS(sink_error(stream.sink), "no claim is open");

    claim_text(stream.sink, "aborted");
    CHECK_EQUAL(aconn.sink_abort(stream.sink), ACONN_OK);
    OUT_OF_TURN(sink_abort(stream.sink));
    OUT_OF_TURN(sink_commit(stream.sink));

    claim_text(stream.sink, "committed");
    const aconn_buffer_t buffer = {TEXT("x"), 0};
    uint8_t other, *room = &other;
    OUT_OF_TURN(sink_claim(stream.sink, 1, &room));
    CHECK(room == NULL);
    OUT_OF_TURN(sink_offer(stream.sink, TEXT("x")));
    OUT_OF_TURN(sink_try_offer(stream.sink, NULL, 0));
    OUT_OF_TURN(sink_offer_batch(stream.sink, &buffer, 1));
    OUT_OF_TURN(sink_await_connected(stream.sink, 0));
    OUT_OF_TURN(sink_flush(stream.sink, 0));
    CHECK_CONTAINS(sink_error(stream.sink), "a claim is open");
    CHECK_EQUAL(aconn.source_wait(stream.source, 0), ACONN_TIMED_OUT);

    const int64_t position = aconn.sink_commit(stream.sink);
    OUT_OF_TURN(sink_commit(stream.sink));
    CHECK_EQUAL(expect_message(stream.source, "committed").position, position);
    CHECK_EQUAL(sink_metrics(stream.sink).published_count, 1);
    CHECK_EQUAL(sink_metrics(stream.sink).dropped_count, 0);
    expect_working(stream);
    close_stream(stream);
}

TEST(claims_take_turns_on_an_exclusive_publication) { claim_in_and_out_of_turn(""); }

TEST(claims_take_turns_on_a_shared_publication) { claim_in_and_out_of_turn(", \"exclusivePublication\": false"); }

TEST(a_claim_runs_from_empty_to_one_frame) {
    enum { ONE_FRAME = 1408 - 32 };
    const struct stream stream = open_stream("", "");
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(stream.sink, ONE_FRAME + 1, &room), ACONN_TOO_LARGE);
    CHECK_CONTAINS(sink_error(stream.sink), "mtu");
    char text[ONE_FRAME + 1] = "";
    for (int i = 0; i < 2; i++) {
        claim_text(stream.sink, text);
        CHECK(aconn.sink_commit(stream.sink) > 0);
        expect_message(stream.source, text);
        memset(text, 'x', ONE_FRAME);
    }
    close_stream(stream);
}
