#define _GNU_SOURCE
#include "stream.h"

#include <glob.h>
#include <unistd.h>

static size_t count_matches(const char *pattern) {
    glob_t found;
    CHECK_EQUAL(glob(pattern, 0, NULL, &found), 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static int driver_is_running(void) { return access(driver_directory(), F_OK) == 0; }

TEST(the_driver_stops_with_the_last_handle_in_every_order) {
    const char *orders[] = {"abs", "asb", "bas", "bsa", "sab", "sba"};
    for (size_t i = 0; i < 6; i++) {
        const struct stream stream = open_stream("", "");
        aconn_source_t *second = new_source("");
        CHECK_EQUAL(next_event(second).kind, ACONN_EVENT_SESSION_JOINED);
        expect_working(stream);
        expect_message(second, "still working");
        CHECK(aconn.source_poll(stream.source, NULL, 0) == 0 && aconn.source_poll(second, NULL, 0) == 0);
        CHECK_EQUAL(aconn.sink_flush(stream.sink, PATIENCE_NANOS), ACONN_OK);
        for (const char *step = orders[i]; *step; step++) {
            CHECK(driver_is_running());
            if (*step == 's') CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_OK);
            if (*step == 'a') CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
            if (*step == 'b') CHECK_EQUAL(aconn.source_close(second), ACONN_OK);
        }
        CHECK(!driver_is_running());
    }
}

TEST(closing_leaves_no_thread_or_descriptor) {
    const size_t threads = count_matches("/proc/self/task/*"), descriptors = count_matches("/proc/self/fd/*");
    for (int i = 0; i < 3; i++) close_stream(open_stream("", ""));
    CHECK_EQUAL(count_matches("/proc/self/fd/*"), descriptors);
    /* A joined thread stays listed for a moment. */
    for (int tries = 0; tries < 30000 && count_matches("/proc/self/task/*") != threads; tries++) usleep(1000);
    CHECK_EQUAL(count_matches("/proc/self/task/*"), threads);
}

TEST(a_source_closes_with_a_batch_lent) {
    const struct stream stream = open_stream("", "");
    expect_working(stream);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
    /* Whether the sink saw that message read depends on when it last looked. */
    const int32_t status = aconn.sink_close(stream.sink);
    CHECK(status == ACONN_OK || status == ACONN_DATA_LOST);
    CHECK(!driver_is_running());
}

TEST(a_lent_batch_outlives_the_sink_which_says_that_data_was_left) {
    const struct stream stream = open_stream("", ", \"closeTimeoutMillis\": 50");
    CHECK(aconn.sink_offer(stream.sink, TEXT("lent")) > 0 && aconn.sink_offer(stream.sink, TEXT("unread")) > 0);
    const aconn_event_t lent = expect_message(stream.source, "lent");
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_DATA_LOST);
    CHECK(memcmp(lent.data, "lent", 4) == 0);
    expect_message(stream.source, "unread");
    CHECK_EQUAL(next_event(stream.source).kind, ACONN_EVENT_SESSION_LEFT);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
}

TEST(a_sink_says_that_its_source_closed_without_reading) {
    const struct stream stream = open_stream("", "");
    CHECK(aconn.sink_offer(stream.sink, TEXT("unread")) > 0);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_DATA_LOST);
}

TEST(closing_discards_an_open_claim) {
    const struct stream stream = open_stream("", "");
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(stream.sink, 8, &room), ACONN_OK);
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_OK);
    CHECK_EQUAL(next_event(stream.source).kind, ACONN_EVENT_SESSION_LEFT);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
}

TEST(a_claim_left_open_does_not_block_a_shared_publication) {
    const char *shared = ", \"exclusivePublication\": false";
    const struct stream stream = open_stream("", shared);
    aconn_sink_t *leaver = new_sink(shared);
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(leaver, 8, &room), ACONN_OK);
    CHECK_EQUAL(aconn.sink_close(leaver), ACONN_OK);
    CHECK(aconn.sink_offer(stream.sink, TEXT("after")) > 0);
    CHECK_EQUAL(aconn.source_wait(stream.source, 0), ACONN_OK);
    expect_message(stream.source, "after");
    close_stream(stream);
}

TEST(an_open_claim_outlives_the_source) {
    const struct stream stream = open_stream("", "");
    uint8_t *room;
    CHECK_EQUAL(aconn.sink_claim(stream.sink, 8, &room), ACONN_OK);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
    memset(room, 'x', 8);
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_OK);
    CHECK(!driver_is_running());
}
