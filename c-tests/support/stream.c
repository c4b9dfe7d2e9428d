#include "stream.h"

#include <err.h>

static char cause[2048];

aconn_source_t *new_source(const char *extra) {
    aconn_source_t *source;
    if (aconn.source_create(embedded_config(extra), &source, cause, sizeof cause) != ACONN_OK) errx(1, "%s", cause);
    return source;
}

aconn_sink_t *new_sink(const char *extra) {
    aconn_sink_t *sink;
    if (aconn.sink_create(embedded_config(extra), &sink, cause, sizeof cause) != ACONN_OK) errx(1, "%s", cause);
    return sink;
}

struct stream open_stream(const char *source_extra, const char *sink_extra) {
    const struct stream stream = {new_source(source_extra), new_sink(sink_extra)};
    CHECK_EQUAL(aconn.sink_await_connected(stream.sink, PATIENCE_NANOS), ACONN_OK);
    CHECK_EQUAL(next_event(stream.source).kind, ACONN_EVENT_SESSION_JOINED);
    return stream;
}

void close_stream(struct stream stream) {
    CHECK_EQUAL(aconn.source_poll(stream.source, NULL, 0), 0);
    CHECK_EQUAL(aconn.sink_close(stream.sink), ACONN_OK);
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
}

aconn_event_t next_event(aconn_source_t *source) {
    aconn_event_t event;
    memset(&event, 0xff, sizeof event);
    CHECK_EQUAL(aconn.source_wait(source, PATIENCE_NANOS), ACONN_OK);
    CHECK_EQUAL(aconn.source_poll(source, &event, 1), 1);
    CHECK_EQUAL(event.reserved[0] | event.reserved[1] | event.reserved[2], 0);
    return event;
}

aconn_event_t expect_message(aconn_source_t *source, const char *text) {
    const aconn_event_t event = next_event(source);
    CHECK_EQUAL(event.kind, ACONN_EVENT_MESSAGE);
    CHECK_EQUAL(event.length, strlen(text));
    CHECK(event.data && memcmp(event.data, text, event.length) == 0);
    return event;
}

void expect_working(struct stream stream) {
    const int64_t position = aconn.sink_offer(stream.sink, TEXT("still working"));
    CHECK(position > 0);
    CHECK_EQUAL(expect_message(stream.source, "still working").position, position);
}

const char *sink_error(const aconn_sink_t *sink) {
    const int32_t length = aconn.sink_last_error(sink, cause, sizeof cause);
    CHECK_EQUAL(length, strlen(cause));
    return cause;
}

const char *source_error(const aconn_source_t *source) {
    const int32_t length = aconn.source_last_error(source, cause, sizeof cause);
    CHECK_EQUAL(length, strlen(cause));
    return cause;
}

aconn_sink_metrics_t sink_metrics(const aconn_sink_t *sink) {
    aconn_sink_metrics_t metrics;
    CHECK_EQUAL(aconn.sink_metrics(sink, &metrics, sizeof metrics), sizeof metrics);
    return metrics;
}

aconn_source_metrics_t source_metrics(const aconn_source_t *source) {
    aconn_source_metrics_t metrics;
    CHECK_EQUAL(aconn.source_metrics(source, &metrics, sizeof metrics), sizeof metrics);
    return metrics;
}
