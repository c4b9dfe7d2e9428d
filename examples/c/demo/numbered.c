#define _GNU_SOURCE
#include "numbered.h"

#include <err.h>
#include <sched.h>
#include <string.h>
#include <time.h>

static const int64_t PATIENCE_NANOS = PATIENCE_SECONDS * INT64_C(1000000000);

struct message {
    uint64_t words[MESSAGE_BYTES / 8];
};

static struct message numbered(uint64_t number) { return (struct message){{number, ~number, number * 3, number * 7}}; }

double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

aconn_sink_t *open_sink(const char *config) {
    char cause[1024];
    aconn_sink_t *sink;
    if (aconn.sink_create(config, &sink, cause, sizeof cause) < 0) errx(1, "sink: %s", cause);
    return sink;
}

aconn_source_t *open_source(const char *config) {
    char cause[1024];
    aconn_source_t *source;
    if (aconn.source_create(config, &source, cause, sizeof cause) < 0) errx(1, "source: %s", cause);
    return source;
}

static void fail_sink(const aconn_sink_t *sink) {
    char cause[1024];
    aconn.sink_last_error(sink, cause, sizeof cause);
    errx(1, "sink: %s", cause);
}

void publish(aconn_sink_t *sink, uint64_t first, uint64_t end) {
    struct message messages[BATCH];
    aconn_buffer_t buffers[BATCH];
    const double deadline = now_seconds() + PATIENCE_SECONDS;
    for (uint64_t next = first; next < end;) {
        uint32_t count = 0;
        for (; count < BATCH && next + count < end; count++) {
            messages[count] = numbered(next + count);
            buffers[count] = (aconn_buffer_t){(const uint8_t *)&messages[count], MESSAGE_BYTES, 0};
        }
        const int32_t accepted = aconn.sink_offer_batch(sink, buffers, count);
        if (accepted >= 0) {
            next += (uint64_t)accepted;
        } else if (accepted > -100 && now_seconds() < deadline) { /* -1 to -99 mean "try again" */
            sched_yield();
        } else {
            fail_sink(sink);
        }
    }
    if (aconn.sink_flush(sink, PATIENCE_NANOS) < 0) fail_sink(sink);
}

int32_t receive(aconn_source_t *source, aconn_event_t events[BATCH]) {
    int32_t result = aconn.source_poll(source, events, BATCH);
    if (result == 0) result = aconn.source_wait(source, PATIENCE_NANOS);
    if (result >= 0) return result;
    char cause[1024];
    aconn.source_last_error(source, cause, sizeof cause);
    errx(1, "source: %s", cause);
}

uint64_t number_of(const aconn_event_t *message) {
    uint64_t number;
    if (message->length != MESSAGE_BYTES) errx(1, "a message has %u bytes", message->length);
    memcpy(&number, message->data, sizeof number);
    const struct message expected = numbered(number);
    if (memcmp(message->data, &expected, MESSAGE_BYTES) != 0) errx(1, "a message is damaged");
    return number;
}
