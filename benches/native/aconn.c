/* A C host of the built library. */
#include "worker.h"
#include <stdio.h>
#include <stdlib.h>

static bool is(const run_t *run, const subject_t *subject) { return strcmp(run->subject, subject->name) == 0; }

static void write_config(char json[1024], const run_t *run, int stream_id, const char *more) {
    const char *driver = is(run, &ACONN_EMBEDDED) ? "\"launchEmbeddedDriver\": true, " : "";
    snprintf(json, 1024, "{%s\"aeronDirectoryName\": \"%s\", \"channel\": \"%s\", \"streamId\": %d, %s}",
        driver, run->directory, run->channel, stream_id, more);
}

bool catches_up(const run_t *run) { return is(run, &ACONN_CATCH_UP) || is(run, &ACONN_MANY) || is(run, &ACONN_ONCE_RECORDED); }

static void *open_source(const run_t *run, int stream_id) {
    const char *mode = is(run, &ACONN_REPLAY) ? "ARCHIVE" : catches_up(run) ? "CATCH_UP" : "LIVE";
    char more[256], json[1024], error[1024];
    const char *own = is(run, &ACONN_MANY) ? ", \"publishers\": \"MANY\"" : is(run, &ACONN_GATHERING) ? ", \"gatherNanos\": 3000" : "";
    if (is(run, &ACONN_ONCE_RECORDED)) own = ", \"deliver\": \"RECORDED\"";
    /* A source that falls back would be measured on its replay. */
    snprintf(more, sizeof more, "\"binaryMode\": true, \"fragmentLimit\": %d, \"mode\": \"%s\", \"fallBehindMillis\": 60000%s",
        FRAGMENT_LIMIT, mode, own);
    write_config(json, run, stream_id, more);
    aconn_source_t *source;
    if (aconn_source_create(json, &source, error, sizeof error) < 0) fail("cannot create a source", error);
    for (aconn_event_t event = {0}; catches_up(run) && event.kind != ACONN_EVENT_CAUGHT_UP;) {
        if (aconn_source_wait(source, GIVE_UP_NANOS) < 0 || aconn_source_poll(source, &event, 1) < 0) fail("cannot go", "live");
    }
    return source;
}

static void *open_sink(const run_t *run, int stream_id) {
    bool records = is(run, &ACONN_RECORDED) || catches_up(run) || is(run, &ACONN_VALUED);
    char json[1024], error[1024];
    const char *more = records ? "\"record\": true" : "\"initialBufferCapacity\": 65536, \"closeTimeoutMillis\": 50";
    if (is(run, &ACONN_PRODUCER)) more = "\"record\": true, \"producerId\": \"bench\"";
    if (is(run, &ACONN_STAMPED)) more = "\"initialBufferCapacity\": 65536, \"closeTimeoutMillis\": 50, \"stampTime\": true";
    write_config(json, run, stream_id, more);
    aconn_sink_t *sink;
    if (aconn_sink_create(json, &sink, error, sizeof error) < 0) fail("cannot create a sink", error);
    if (aconn_sink_await_connected(sink, GIVE_UP_NANOS) < 0) fail("timed out", "a subscriber");
    return sink;
}

static int check_refusal(int64_t status) {
    if (status <= ACONN_INVALID_ARGUMENT) fail("the library failed", aconn_status_name((int32_t)status));
    return 0;
}

static int send_batch(void *sink, const aconn_buffer_t *messages, int count) {
    int32_t result = aconn_sink_offer_batch(sink, messages, (uint32_t)count);
    return result >= 0 ? result : check_refusal(result);
}

/* Each message's number is its value, since a producer's values must rise. */
static int send_valued(void *sink, const aconn_buffer_t *messages, int count) {
    aconn_buffer_t *valued = (aconn_buffer_t *)messages;
    for (int i = 0; i < count; i++) memcpy(&valued[i].value, valued[i].data, sizeof valued[i].value);
    return send_batch(sink, valued, count);
}

static int send_singly(void *sink, const aconn_buffer_t *messages, int count) {
    for (int sent = 0; sent < count; sent++) {
        int64_t result = aconn_sink_try_offer(sink, messages[sent].data, messages[sent].length);
        if (result < 0) return sent + check_refusal(result);
    }
    return count;
}

static int receive(void *source, checker_t *checker) {
    _Alignas(64) aconn_event_t events[FRAGMENT_LIMIT];
    int32_t count = aconn_source_poll(source, events, FRAGMENT_LIMIT);
    for (int32_t i = 0; i < count; i++) {
        if (events[i].kind == ACONN_EVENT_MESSAGE) check(checker, events[i].data, events[i].length);
    }
    return count >= 0 ? count : check_refusal(count);
}

static void close_sink(void *sink) { aconn_sink_close(sink); }

static void close_source(void *source) { aconn_source_close(source); }

static void await_message(void *source) {
    if (aconn_source_wait(source, GIVE_UP_NANOS) != ACONN_OK) fail("timed out", "a message");
}

static void flush(void *sink) {
    int32_t status = aconn_sink_flush(sink, GIVE_UP_NANOS);
    if (status != ACONN_OK) fail("cannot flush", aconn_status_name(status));
}

#define SUBJECT(name, send) {name, open_source, open_sink, send, receive, close_sink, close_source, await_message, flush}
const subject_t ACONN_EMBEDDED = SUBJECT("aconn-embedded", send_singly);
const subject_t ACONN_ONCE_RECORDED = SUBJECT("aconn-once-recorded", send_singly);
const subject_t ACONN_BATCH = SUBJECT("aconn-batch", send_batch);
const subject_t ACONN_SINGLE = SUBJECT("aconn-single", send_singly);
const subject_t ACONN_GATHERING = SUBJECT("aconn-gathering", send_singly);
const subject_t ACONN_DESCRIPTOR = SUBJECT("aconn-descriptor", send_singly);
const subject_t ACONN_REPLAY = SUBJECT("aconn-replay", send_batch);
const subject_t ACONN_RECORDED = SUBJECT("aconn-recorded", send_batch);
const subject_t ACONN_CATCH_UP = SUBJECT("aconn-catch-up", send_batch);
const subject_t ACONN_MANY = SUBJECT("aconn-many", send_batch);
const subject_t ACONN_VALUED = SUBJECT("aconn-valued", send_valued);
const subject_t ACONN_PRODUCER = SUBJECT("aconn-producer", send_valued);
const subject_t ACONN_STAMPED = SUBJECT("aconn-stamped", send_batch);
const subject_t ACONN_RANGE = SUBJECT("aconn-range", send_batch);

void check_recording(const run_t *run, uint64_t count) {
    run_t replay = *run;
    strcpy(replay.subject, ACONN_REPLAY.name);
    aconn_source_t *source = open_source(&replay, run->stream_id);
    checker_t checker = {0};
    for (int64_t since = now_nanos(); checker.count < count;) {
        if (receive(source, &checker) == 0) pause_or_fail(since, "the recording's last message");
    }
    aconn_source_close(source);
}

/* From the call to create until one of the recording's last messages arrives: by `from`, or by reading up to it. */
void measure_range(const subject_t *subject, const run_t *run) {
    int64_t wanted = run->amount - 1000, began = now_nanos();
    char more[256], json[1024], error[1024];
    int length = snprintf(more, sizeof more, "\"binaryMode\": true, \"fragmentLimit\": %d, \"mode\": \"ARCHIVE\"", FRAGMENT_LIMIT);
    if (subject == &ACONN_RANGE) snprintf(more + length, sizeof more - (size_t)length, ", \"from\": %ld, \"until\": %ld", wanted, wanted + 500);
    write_config(json, run, run->stream_id, more);
    aconn_source_t *source;
    if (aconn_source_create(json, &source, error, sizeof error) < 0) fail("cannot create a source", error);
    _Alignas(64) aconn_event_t events[FRAGMENT_LIMIT];
    for (bool has_come = false; !has_come;) {
        int32_t count = aconn_source_wait(source, GIVE_UP_NANOS);
        if (count < 0 || (count = aconn_source_poll(source, events, FRAGMENT_LIMIT)) < 0) fail("cannot read", aconn_status_name(count));
        for (int32_t i = 0; i < count; i++) has_come |= events[i].kind == ACONN_EVENT_MESSAGE && events[i].value == wanted;
    }
    printf("{\"first\": %ld}\n", now_nanos() - began);
    aconn_source_close(source);
}
