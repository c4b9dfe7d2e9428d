/* What the subjects of the native benchmark have in common. */
#ifndef WORKER_H
#define WORKER_H

#include <aeron_connector.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

enum { BATCH = 64, FRAGMENT_LIMIT = 256, MAX_SESSIONS = 128, SESSION_SHIFT = 48 };
static const int64_t GIVE_UP_NANOS = 30000000000LL;

typedef struct {
    const char *directory;
    char subject[32], kind[32], channel[256];
    /* The size is that of a message, or else the number of idle sources. */
    int size, stream_id, sessions;
    /* Milliseconds, or for a recording its number of messages, or for a catalogue its number of recordings. */
    long amount;
    /* Nanoseconds between the starts of round trips. 0 sends each as soon as the last is back. */
    long pace;
} run_t;

/* A payload begins with its session's index and its number in that session. */
typedef struct {
    uint64_t count, next[MAX_SESSIONS], sum;
} checker_t;

_Noreturn void fail(const char *doing, const char *cause);

static inline void check(checker_t *checker, const uint8_t *payload, size_t length) {
    uint64_t stamp, sum = 0;
    memcpy(&stamp, payload, sizeof stamp);
    for (size_t offset = 64; offset + sizeof sum <= length; offset += 64) {
        uint64_t word;
        memcpy(&word, payload + offset, sizeof word);
        sum += word;
    }
    uint64_t *next = &checker->next[(stamp >> SESSION_SHIFT) % MAX_SESSIONS];
    uint64_t number = stamp & ((1ULL << SESSION_SHIFT) - 1);
    if (number != *next) fail("check", "messages were lost or out of order");
    *next = number + 1;
    checker->sum += sum;
    checker->count++;
}

typedef struct {
    const char *name;
    void *(*open_receiver)(const run_t *run, int stream_id);
    /* Returns once it is connected. */
    void *(*open_sender)(const run_t *run, int stream_id);
    /* Returns how many leading messages were taken without waiting. */
    int (*send)(void *sender, const aconn_buffer_t *messages, int count);
    /* Returns above 0 if there was anything to read. */
    int (*receive)(void *receiver, checker_t *checker);
    void (*close_sender)(void *sender);
    void (*close_receiver)(void *receiver);
    /* Sleeps until there may be something to read. Only the subjects of the quiet cases have this and the next. */
    void (*await_message)(void *receiver);
    /* Sleeps until all that was sent is recorded. */
    void (*flush)(void *sender);
} subject_t;

extern const subject_t AERON, AERON_REPLAY, AERON_RECORDED, RING, PIPE, SOCKETS, SYNCED_SOCKETS;
extern const subject_t ACONN_BATCH, ACONN_SINGLE, ACONN_DESCRIPTOR, ACONN_REPLAY, ACONN_RECORDED, ACONN_CATCH_UP;
extern const subject_t ACONN_MANY, ACONN_VALUED, ACONN_PRODUCER, ACONN_STAMPED, ACONN_RANGE, ACONN_GATHERING;
extern const subject_t ACONN_EMBEDDED, ACONN_ONCE_RECORDED;

/* Whether the run's source reads a recording before it goes live. */
bool catches_up(const run_t *run);

/* Left open, its thread would wake, and unmap old logs, during other subjects' runs. */
void close_aeron_client(void);

pthread_t start_thread(void *(*work)(void *), void *argument);
/* Puts the new thread and this one on a core each, until `join_pinned`. */
pthread_t start_pinned(void *(*work)(void *), void *argument);
void join_pinned(pthread_t thread);

int64_t nanos_of(clockid_t clock);
int64_t now_nanos(void);
void sleep_nanos(long nanos);
/* Sleeps briefly. Fails once `since` is half a minute ago. */
void pause_or_fail(int64_t since, const char *awaited);
/* For qsort, of int64_t. */
int ascending(const void *a, const void *b);
/* The number in the line of /proc/self/status that fits `format`. */
long status_kib(const char *format);

void measure_throughput(const subject_t *subject, const run_t *run);
void measure_mixed_throughput(const subject_t *subject, const run_t *run);
void measure_round_trip(const subject_t *subject, const run_t *run);
void measure_waking(const subject_t *subject, const run_t *run);
void measure_quiet_round_trip(const subject_t *subject, const run_t *run);
void measure_quiet_flush(const subject_t *subject, const run_t *run);
void measure_quiet_delivery(const subject_t *subject, const run_t *run);
void measure_rest(const subject_t *subject, const run_t *run);
void measure_rest_with_handles(const subject_t *subject, const run_t *run);
void measure_receipts(const subject_t *subject, const run_t *run);
/* Fails unless the recording of the run's stream holds this many messages, in order. */
void check_recording(const run_t *run, uint64_t count);
void measure_empty_poll(const subject_t *subject, const run_t *run);
void measure_read_cost(const subject_t *subject, const run_t *run);
void measure_token(const subject_t *subject, const run_t *run);
void measure_empty_recordings(const subject_t *subject, const run_t *run);
void measure_churn(const subject_t *subject, const run_t *run);
void measure_resuming(const subject_t *subject, const run_t *run);
void record_streams(const subject_t *subject, const run_t *run);
void start_following(const subject_t *subject, const run_t *run);
void measure_noticing(const subject_t *subject, const run_t *run);
void make_recording(const subject_t *subject, const run_t *run);
void measure_range(const subject_t *subject, const run_t *run);
void record_timeline(const subject_t *subject, const run_t *run);
void measure_timeline(const subject_t *subject, const run_t *run);
void measure_minute(const subject_t *subject, const run_t *run);
void measure_echoes(const subject_t *subject, const run_t *run);
void measure_echo(const subject_t *subject, const run_t *run);
void join_cluster(const subject_t *subject, const run_t *run);
void measure_election(const subject_t *subject, const run_t *run);
void measure_replay(const subject_t *subject, const run_t *run);

/* The steps of one run, in this order. The runner kills the driver after the first, and starts it after the second. */
void measure_idle(const subject_t *subject, const run_t *run);
void measure_outage(const subject_t *subject, const run_t *run);
void measure_recovery(const subject_t *subject, const run_t *run);

#endif
