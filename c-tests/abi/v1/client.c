/* A host written for ABI 1.0, which calls every function. Never edit it: it must run on every later 1.x library. */
#include "aeron_connector.h"

#include <err.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

static const int64_t PATIENCE = INT64_C(30000000000);
static const char CONFIG[] = "{\"channel\": \"aeron:ipc\", \"streamId\": 1001, \"launchEmbeddedDriver\": true}";

static void count_warning(void *count, int32_t level, const char *text) {
    if (level == ACONN_LOG_WARN && *text) __atomic_add_fetch((int *)count, 1, __ATOMIC_SEQ_CST);
}

static int64_t send_all(aconn_sink_t *sink) {
    const aconn_buffer_t batch[] = {{(const uint8_t *)"c", 1, 30}, {(const uint8_t *)"d", 1, 40}};
    uint8_t *room;
    REQUIRE(aconn_sink_await_connected(sink, PATIENCE) == ACONN_OK);
    REQUIRE(aconn_sink_offer(sink, (const uint8_t *)"a", 1) > 0);
    REQUIRE(aconn_sink_try_offer(sink, (const uint8_t *)"b", 1) > 0);
    REQUIRE(aconn_sink_offer_batch(sink, batch, 2) == 2);
    REQUIRE(aconn_sink_claim(sink, 1, &room) == ACONN_OK && aconn_sink_abort(sink) == ACONN_OK);
    REQUIRE(aconn_sink_claim(sink, 1, &room) == ACONN_OK);
    *room = 0xff;
    return aconn_sink_commit(sink);
}

static void receive_all(aconn_source_t *source, int64_t last_position) {
    const int64_t values[] = {0, 0, 30, 40, 0};
    aconn_event_t events[8];
    for (int seen = 0; seen < 5;) {
        REQUIRE(aconn_source_wait(source, PATIENCE) == ACONN_OK);
        const int32_t count = aconn_source_poll(source, events, 8);
        REQUIRE(count > 0);
        for (const aconn_event_t *event = events; event < events + count; event++) {
            if (event->kind != ACONN_EVENT_MESSAGE) continue;
            REQUIRE(seen < 5 && event->length == 1 && *event->data == (uint8_t) "abcd\xff"[seen]);
            REQUIRE(event->value == values[seen] && event->stream_id == 1001 && event->recording_id == -1);
            REQUIRE(event->flags == (seen == 4 ? ACONN_FLAG_INVALID_UTF8 : 0));
            REQUIRE((event->position == last_position) == (seen == 4));
            seen++;
        }
    }
    REQUIRE(aconn_source_poll(source, NULL, 0) == 0);
}

int main(void) {
    static const uint8_t oversize[4097];
    char text[512];
    int warnings = 0;
    aconn_source_t *source;
    aconn_sink_t *sink;
    REQUIRE(aconn_abi_version() >> 16 == ACONN_ABI_MAJOR && strchr(aconn_version(), '.'));
    REQUIRE(strcmp(aconn_status_name(ACONN_TOO_LARGE), "ACONN_TOO_LARGE") == 0);
    REQUIRE(aconn_set_log_handler(count_warning, &warnings, ACONN_LOG_WARN) == ACONN_OK);
    REQUIRE(aconn_source_create("{", &source, text, sizeof text) == ACONN_INVALID_CONFIG && !source && *text);
    REQUIRE(aconn_source_create(CONFIG, &source, text, sizeof text) == ACONN_OK);
    REQUIRE(aconn_sink_create(CONFIG, &sink, text, sizeof text) == ACONN_OK);
    REQUIRE(aconn_source_start_complete(source) == ACONN_OK);

    receive_all(source, send_all(sink));
    REQUIRE(aconn_sink_flush(sink, PATIENCE) == ACONN_OK);
    REQUIRE(aconn_sink_offer(sink, oversize, sizeof oversize) == ACONN_TOO_LARGE);
    REQUIRE(aconn_sink_last_error(sink, text, sizeof text) > 0);
    REQUIRE(aconn_source_poll(source, NULL, 1) == ACONN_INVALID_ARGUMENT);
    REQUIRE(aconn_source_last_error(source, text, sizeof text) > 0);

    aconn_sink_metrics_t sent;
    aconn_source_metrics_t read;
    REQUIRE(aconn_sink_metrics(sink, &sent, sizeof sent) == sizeof sent);
    REQUIRE(sent.published_count == 5 && sent.published_bytes == 5 && sent.dropped_count == 1);
    REQUIRE(aconn_source_metrics(source, &read, sizeof read) == sizeof read);
    REQUIRE(read.received_count == 5 && read.session_count == 1 && read.invalid_utf8_count == 1);
    REQUIRE(read.state == ACONN_STATE_LIVE);

    REQUIRE(aconn_sink_close(sink) == ACONN_OK && aconn_source_close(source) == ACONN_OK);
    REQUIRE(aconn_set_log_handler(NULL, NULL, ACONN_LOG_OFF) == ACONN_OK && warnings > 0);
    return 0;
}
