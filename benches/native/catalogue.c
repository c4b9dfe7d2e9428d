/* What a long history, or many streams, cost sources. Each run has an Archive of its own. */
#include "worker.h"
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first creates warm the Archive up. */
enum { THREADS = 12, WARM_UPS = 10, SAMPLES = 11 };
static const int64_t PATIENCE_NANOS = 30000000000LL;

static atomic_long publishers_left;

static void publish_once(const run_t *run) {
    void *sink = ACONN_MANY.open_sender(run, run->stream_id);
    if (aconn_sink_offer(sink, (const uint8_t *)"a message", 9) < 0) fail("cannot offer", "a message");
    if (aconn_sink_close(sink) < 0) fail("cannot close", "a sink");
}

static void *come_and_go(void *run) {
    while (publishers_left-- > 0) publish_once(run);
    return NULL;
}

static aconn_source_t *open_from(const run_t *run, const char *token) {
    static char json[ACONN_CHECKPOINT_MAX + 1024], error[1024];
    snprintf(json, sizeof json,
        "{\"aeronDirectoryName\": \"%s\", \"channel\": \"%s\", \"streamId\": %d, \"mode\": \"CATCH_UP\", "
        "\"publishers\": \"MANY\", \"recordings\": \"ALL\", \"awaitRecording\": true%s%s%s}",
        run->directory, run->channel, run->stream_id, *token ? ", \"checkpoint\": \"" : "", token, *token ? "\"" : "");
    aconn_source_t *source;
    if (aconn_source_create(json, &source, error, sizeof error) < 0) fail("cannot create a source", error);
    return source;
}

static void read_to(aconn_source_t *source, uint32_t kind) {
    for (aconn_event_t event = {.kind = UINT32_MAX}; event.kind != kind;) {
        int32_t status = aconn_source_wait(source, PATIENCE_NANOS);
        if (status < 0 || (status = aconn_source_poll(source, &event, 1)) < 0) fail("cannot read", aconn_status_name(status));
    }
}

/* Records one more message, and gives the median time from the call to create until it arrives. */
static int64_t time_first_message(const run_t *run, const char *token) {
    int64_t samples[WARM_UPS + SAMPLES];
    publish_once(run);
    for (int i = 0; i < WARM_UPS + SAMPLES; i++) {
        int64_t began = now_nanos();
        aconn_source_t *source = open_from(run, token);
        read_to(source, ACONN_EVENT_MESSAGE);
        samples[i] = now_nanos() - began;
        aconn_source_close(source);
    }
    qsort(samples + WARM_UPS, SAMPLES, sizeof *samples, ascending);
    return samples[WARM_UPS + SAMPLES / 2];
}

/* The runner has put the empty recordings in the catalogue. */
void measure_empty_recordings(const subject_t *subject, const run_t *run) {
    (void)subject;
    printf("{\"first\": %ld}\n", time_first_message(run, ""));
}

/* In a process of their own, so that the source's memory is measured alone. */
static pid_t start_publishers(const run_t *run) {
    pid_t child = fork();
    if (child < 0) fail("cannot start", "a process");
    if (child > 0) return child;
    pthread_t threads[THREADS];
    publishers_left = run->amount;
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, come_and_go, (void *)run) != 0) fail("cannot start", "a thread");
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    exit(0);
}

/* The token is kept beside the driver's directory, where the runner finds it too. */
static FILE *open_token_file(const run_t *run, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s.token", run->directory);
    FILE *file = fopen(path, mode);
    if (!file) fail("cannot open", path);
    return file;
}

static size_t heap_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

void measure_churn(const subject_t *subject, const run_t *run) {
    (void)subject;
    static char token[ACONN_CHECKPOINT_MAX];
    pid_t publishers = start_publishers(run);
    aconn_source_t *source = open_from(run, "");
    for (long i = 0; i < run->amount; i++) read_to(source, ACONN_EVENT_SESSION_LEFT);
    waitpid(publishers, NULL, 0);
    if (aconn_source_checkpoint(source, UINT32_MAX, token, sizeof token) < 0) fail("cannot take", "a token");
    long kib = status_kib("RssAnon: %ld");
    size_t heap = heap_in_use();
    aconn_source_close(source);
    FILE *file = open_token_file(run, "w");
    if (fputs(token, file) < 0 || fclose(file) != 0) fail("cannot store", "a token");
    printf("{\"first\": %ld, \"kib\": %ld, \"heap\": %zu}\n", time_first_message(run, token), kib, heap);
}

/* From the token that `measure_churn` left. */
void measure_resuming(const subject_t *subject, const run_t *run) {
    (void)subject;
    static char token[ACONN_CHECKPOINT_MAX];
    FILE *file = open_token_file(run, "r");
    if (!fgets(token, sizeof token, file)) fail("cannot read", "a token");
    fclose(file);
    aconn_source_t *source = open_from(run, token);
    read_to(source, ACONN_EVENT_MESSAGE);
    size_t heap = heap_in_use();
    aconn_source_close(source);
    printf("{\"first\": %ld, \"heap\": %zu}\n", time_first_message(run, token), heap);
}

static run_t on_stream(const run_t *run, int index) {
    run_t one = *run;
    one.stream_id += index;
    return one;
}

void record_streams(const subject_t *subject, const run_t *run) {
    (void)subject;
    for (int i = 0; i < run->size; i++) {
        run_t one = on_stream(run, i);
        publish_once(&one);
    }
    puts("{}");
}

/* One for each stream. They are left for the end of the process to close. */
static aconn_source_t **followers;

void start_following(const subject_t *subject, const run_t *run) {
    (void)subject;
    followers = calloc((size_t)run->size, sizeof *followers);
    for (int i = 0; i < run->size; i++) {
        run_t one = on_stream(run, i);
        followers[i] = open_from(&one, "");
        read_to(followers[i], ACONN_EVENT_SESSION_LEFT);
        /* A batch counts as read from the next poll on. */
        for (aconn_event_t event; aconn_source_poll(followers[i], &event, 1) > 0;) continue;
    }
    printf("{\"pid\": %d}\n", getpid());
}

/* The median time from the return of a new sink's create until its stream's source has its first message. */
void measure_noticing(const subject_t *subject, const run_t *run) {
    (void)subject;
    int64_t samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        int index = i * run->size / SAMPLES;
        void *sink = ACONN_MANY.open_sender(run, run->stream_id + index);
        int64_t began = now_nanos();
        if (aconn_sink_offer(sink, (const uint8_t *)"a message", 9) < 0) fail("cannot offer", "a message");
        read_to(followers[index], ACONN_EVENT_MESSAGE);
        samples[i] = now_nanos() - began;
        aconn_sink_close(sink);
    }
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    printf("{\"noticed\": %ld}\n", samples[SAMPLES / 2]);
}
