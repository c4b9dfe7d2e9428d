#include "stream.h"

#include <pthread.h>

enum { ROOM = 512, MESSAGES = 20000 };

static void check_filled(const uint8_t *out, size_t size, int32_t result, const void *known, size_t known_size) {
    const size_t filled = size < known_size ? size / 8 * 8 : known_size;
    CHECK_EQUAL(result, filled);
    CHECK(memcmp(out, known, filled) == 0);
    for (size_t i = filled; i < ROOM; i++) CHECK_EQUAL(out[i], i < size ? 0 : 0xff);
}

TEST(older_and_newer_hosts_get_the_fields_that_fit) {
    const struct stream stream = open_stream("", "");
    expect_working(stream);
    const aconn_sink_metrics_t sent = sink_metrics(stream.sink);
    aconn_source_metrics_t read = source_metrics(stream.source);
    CHECK(sent.published_count == 1 && sent.published_bytes == strlen("still working"));
    CHECK(read.received_count == 1 && read.received_bytes == sent.published_bytes);
    CHECK(read.session_count == 1 && read.state == ACONN_STATE_LIVE);

    uint64_t room[ROOM / 8];
    for (size_t size = 0; size <= ROOM; size++) {
        void *out = memset(room, 0xff, ROOM);
        check_filled(out, size, aconn.sink_metrics(stream.sink, out, size), &sent, sizeof sent);
        memset(out, 0xff, ROOM);
        const int32_t filled = aconn.source_metrics(stream.source, out, size);
        /* A library thread samples the lag, so that field may change between two reads. */
        read.lag_bytes = room[offsetof(aconn_source_metrics_t, lag_bytes) / 8];
        check_filled(out, size, filled, &read, sizeof read);
    }
    close_stream(stream);
}

static void *send_and_receive(void *shared) {
    const struct stream *stream = shared;
    for (int i = 0; i < MESSAGES; i++) {
        CHECK_EQUAL(aconn.sink_commit(stream->sink), ACONN_INVALID_STATE);
        expect_working(*stream);
    }
    return NULL;
}

TEST(metrics_and_errors_can_be_read_while_another_thread_has_the_handles) {
    struct stream stream = open_stream("", "");
    pthread_t worker;
    CHECK_EQUAL(pthread_create(&worker, NULL, send_and_receive, &stream), 0);
    for (uint64_t seen = 0; seen < MESSAGES;) {
        const uint64_t received = source_metrics(stream.source).received_count;
        CHECK(received >= seen && sink_metrics(stream.sink).published_count >= received);
        seen = received;
        CHECK(seen == 0 || strlen(sink_error(stream.sink)) > 0);
    }
    CHECK_EQUAL(pthread_join(worker, NULL), 0);
    close_stream(stream);
}
