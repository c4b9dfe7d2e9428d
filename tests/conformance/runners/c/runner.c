// The conformance suite's runner for C, which also plays the peer of every host. ../../README.md has the protocol.
#define _POSIX_C_SOURCE 200809L
#include <aeron_connector.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TASKS = 64, HANDLES = 65536, BATCH = 64, NANOS_PER_MILLI = 1000000 };

typedef struct {
    // The header allows one caller at a time, except for receipts, metrics and the last error.
    pthread_mutex_t lock;
    aconn_source_t *source;
    aconn_sink_t *sink;
} handle_t;

typedef struct {
    int number;
    bool is_started;
    sem_t has_line;
    char *next_line;
    // What is left of the present command.
    char *rest;
    handle_t *handle;
    // The words that follow "ok", or the text of an error that is not the handle's last.
    char answer[ACONN_CHECKPOINT_MAX];
} task_t;

static handle_t handles[HANDLES];
static task_t tasks[TASKS];

// In the order of their numbers in the header.
static const char *const KINDS[] = {
    "MESSAGE",      "SESSION_JOINED", "SESSION_LEFT", "GAP",             "CAUGHT_UP",       "REPLAY_ENDED",
    "DISCONNECTED", "RECONNECTED",    "FELL_BEHIND",  "MESSAGE_SKIPPED", "ARCHIVE_CHANGED", "NEW_LEADER",
};
// The result of a command that has aborted its claim. It is none of the library's statuses.
static const int64_t THROWN = INT32_MIN;

__attribute__((format(printf, 2, 3))) static void say(const task_t *task, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    flockfile(stdout);
    printf("%d ", task->number);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
    va_end(arguments);
}

static const char *name_of(int64_t status) {
    return status == THROWN ? "THROWN" : aconn_status_name(status < 0 ? (int32_t)status : 0) + strlen("ACONN_");
}

static char *next_word(task_t *task) { return strtok_r(NULL, " \n", &task->rest); }
static int64_t next_number(task_t *task) { return strtoll(next_word(task), NULL, 10); }
static int64_t next_timeout(task_t *task) { return next_number(task) * NANOS_PER_MILLI; }

static int nibble(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

// Decodes the payload in place. Gives whether the message has a value.
static bool decode(char *word, aconn_buffer_t *message) {
    const char *value = strchr(word, ':');
    size_t length = strcspn(word, ":-") / 2;
    *message = (aconn_buffer_t){(uint8_t *)word, length, value ? strtoll(value + 1, NULL, 10) : 0};
    for (size_t at = 0; at < length; at++) word[at] = (char)(nibble(word[2 * at]) << 4 | nibble(word[2 * at + 1]));
    return value != NULL;
}

// An upper bound: each takes a letter and a space.
static size_t words_left(const task_t *task) { return strlen(task->rest) / 2 + 1; }

static void note_event(const task_t *task, const aconn_event_t *event) {
    char *payload = calloc(2 * (size_t)event->length + 2, 1);
    payload[0] = '-';
    for (size_t at = 0; at < event->length; at++) {
        payload[2 * at] = "0123456789abcdef"[event->data[at] >> 4];
        payload[2 * at + 1] = "0123456789abcdef"[event->data[at] & 15];
    }
    const char *kind = event->kind < sizeof KINDS / sizeof *KINDS ? KINDS[event->kind] : "UNKNOWN";
    say(task, "event %s %s %" PRId64 " %" PRId32 " %" PRId64 " %" PRId64 " %" PRId32 " %" PRIu32, kind, payload,
        event->value, event->session_id, event->position, event->recording_id, event->stream_id, event->flags);
    free(payload);
}

static int64_t open_source(task_t *task) {
    return aconn_source_create(next_word(task), &task->handle->source, task->answer, sizeof task->answer);
}

static int64_t open_sink(task_t *task) {
    return aconn_sink_create(next_word(task), &task->handle->sink, task->answer, sizeof task->answer);
}

static int64_t open_cluster(task_t *task) {
    aconn_source_t **egress = &handles[next_number(task)].source;
    return aconn_cluster_connect(next_word(task), &task->handle->sink, egress, task->answer, sizeof task->answer);
}

static int64_t close_handle(task_t *task) {
    handle_t *handle = task->handle;
    int32_t status = handle->source ? aconn_source_close(handle->source) : aconn_sink_close(handle->sink);
    handle->source = NULL;
    handle->sink = NULL;
    return status;
}

#define METRIC(name) at += (size_t)snprintf(task->answer + at, sizeof task->answer - at, #name "=%" PRIu64 " ", all.name)

static int64_t metrics(task_t *task) {
    size_t at = 0;
    if (task->handle->sink) {
        aconn_sink_metrics_t all;
        int32_t status = aconn_sink_metrics(task->handle->sink, &all, sizeof all);
        METRIC(published_count), METRIC(dropped_count), METRIC(not_connected_retry_count), METRIC(published_bytes);
        METRIC(back_pressure_count), METRIC(unconfirmed_bytes), METRIC(reconnect_count), METRIC(repeat_count);
        return status;
    }
    aconn_source_metrics_t all;
    int32_t status = aconn_source_metrics(task->handle->source, &all, sizeof all);
    METRIC(received_count), METRIC(received_bytes), METRIC(session_count), METRIC(gap_count), METRIC(reconnect_count);
    METRIC(replayed_count), METRIC(lag_bytes), METRIC(state), METRIC(invalid_utf8_count), METRIC(skipped_count);
    METRIC(unclean_count), METRIC(fell_behind_count), METRIC(passed_over_count), METRIC(malformed_count);
    return status;
}

static int64_t read_events(task_t *task) {
    aconn_source_t *source = task->handle->source;
    const char *kind = next_word(task);
    aconn_event_t events[BATCH];
    for (int64_t left = next_number(task); left > 0;) {
        int32_t status = aconn_source_wait(source, INT64_MAX);
        if (status < 0) return status;
        // A poll takes no more than the loop will handle.
        int32_t count = aconn_source_poll(source, events, left < BATCH ? (uint32_t)left : BATCH);
        if (count < 0) return count;
        for (int32_t index = 0; index < count; index++) {
            note_event(task, &events[index]);
            left -= events[index].kind < sizeof KINDS / sizeof *KINDS && strcmp(KINDS[events[index].kind], kind) == 0;
            if (events[index].kind == ACONN_EVENT_REPLAY_ENDED) left = 0;
        }
    }
    // The last batch counts as unread until it is given back. A failure here comes again with the next poll.
    aconn_source_poll(source, NULL, 0);
    return ACONN_OK;
}

static int64_t poll_one(task_t *task) {
    aconn_event_t event;
    int32_t status = aconn_source_wait(task->handle->source, next_timeout(task));
    if (status >= 0) status = aconn_source_poll(task->handle->source, &event, 1);
    if (status > 0) note_event(task, &event);
    return status == 0 ? ACONN_TIMED_OUT : status;
}

static int64_t start(task_t *task) { return aconn_source_start_complete(task->handle->source); }

static int64_t checkpoint(task_t *task) {
    return aconn_source_checkpoint(task->handle->source, UINT32_MAX, task->answer, sizeof task->answer);
}

static int64_t connected(task_t *task) { return aconn_sink_await_connected(task->handle->sink, next_timeout(task)); }

// Offers one message under the lock, and gives its receipt.
static int64_t offer_one(handle_t *handle, char *word) {
    aconn_buffer_t message;
    bool has_value = decode(word, &message);
    pthread_mutex_lock(&handle->lock);
    int64_t result = has_value ? aconn_sink_offer_value(handle->sink, message.data, message.length, message.value)
                               : aconn_sink_offer(handle->sink, message.data, message.length);
    if (result >= 0) result = aconn_sink_receipt(handle->sink);
    pthread_mutex_unlock(&handle->lock);
    return result;
}

static int64_t offer(task_t *task) {
    int64_t result = ACONN_OK;
    for (char *word; result >= 0 && (word = next_word(task));) result = offer_one(task->handle, word);
    return result;
}

static int64_t try_offer(task_t *task) {
    aconn_buffer_t message;
    decode(next_word(task), &message);
    return aconn_sink_try_offer(task->handle->sink, message.data, message.length);
}

static int64_t batch(task_t *task) {
    aconn_buffer_t *messages = calloc(words_left(task), sizeof *messages);
    uint32_t count = 0, accepted = 0;
    for (char *word; (word = next_word(task));) decode(word, &messages[count++]);
    int32_t result = ACONN_OK;
    while (accepted < count && result > ACONN_INVALID_ARGUMENT) {
        result = aconn_sink_offer_batch(task->handle->sink, messages + accepted, count - accepted);
        if (result > 0) accepted += (uint32_t)result;
        else nanosleep(&(struct timespec){.tv_nsec = NANOS_PER_MILLI}, NULL);
    }
    free(messages);
    say(task, "accepted %" PRIu32, accepted);
    return result;
}

static int64_t claim_and_fill(task_t *task) {
    aconn_buffer_t message;
    decode(next_word(task), &message);
    uint8_t *room;
    int32_t status = aconn_sink_claim(task->handle->sink, message.length, &room);
    if (status >= 0) memcpy(room, message.data, message.length);
    return status;
}

static int64_t claim(task_t *task) {
    int64_t status = claim_and_fill(task);
    return status < 0 ? status : aconn_sink_commit(task->handle->sink);
}

static int64_t claim_and_abort(task_t *task) {
    int64_t status = claim_and_fill(task);
    if (status >= 0) status = aconn_sink_abort(task->handle->sink);
    return status < 0 ? status : THROWN;
}

static int64_t flush(task_t *task) { return aconn_sink_flush(task->handle->sink, next_timeout(task)); }

static int64_t receipt(task_t *task) {
    int64_t result = offer_one(task->handle, next_word(task));
    if (result >= 0) snprintf(task->answer, sizeof task->answer, "%" PRId64, result);
    return result;
}

static int64_t await_receipt(task_t *task) {
    int64_t awaited = next_number(task);
    return aconn_sink_await_receipt(task->handle->sink, awaited, next_timeout(task));
}

// In C, a send is an offer and its receipt.
static int64_t send_all(task_t *task) {
    int64_t *receipts = calloc(words_left(task), sizeof *receipts);
    size_t count = 0;
    for (char *word; (word = next_word(task));) receipts[count++] = offer_one(task->handle, word);
    say(task, "started");
    for (size_t index = 0; index < count; index++) {
        int64_t outcome = receipts[index];
        if (outcome >= 0) outcome = aconn_sink_await_receipt(task->handle->sink, outcome, INT64_MAX);
        say(task, "outcome %zu %s", index, name_of(outcome));
    }
    free(receipts);
    return ACONN_OK;
}

static int64_t resume(task_t *task) {
    int64_t value;
    int32_t count = aconn_sink_resume_value(task->handle->sink, &value);
    if (count > 0) snprintf(task->answer, sizeof task->answer, "%" PRId64, value);
    if (count == 0) strcpy(task->answer, "none");
    return count;
}

static const struct {
    const char *name;
    int64_t (*run)(task_t *task);
    bool holds_lock;
} COMMANDS[] = {
    {"source", open_source, true},    {"sink", open_sink, true},    {"cluster", open_cluster, true},
    {"close", close_handle, true},    {"metrics", metrics, false},  {"read", read_events, true},
    {"poll", poll_one, true},         {"start", start, true},       {"checkpoint", checkpoint, true},
    {"connected", connected, true},   {"offer", offer, false},      {"try", try_offer, true},
    {"batch", batch, true},           {"claim", claim, true},       {"abort", claim_and_abort, true},
    {"flush", flush, true},           {"receipt", receipt, false},  {"await", await_receipt, false},
    {"send", send_all, false},        {"resume", resume, true},
};

static void obey(task_t *task, char *line) {
    strtok_r(line, " ", &task->rest);
    const char *name = next_word(task);
    for (size_t index = 0; index < sizeof COMMANDS / sizeof *COMMANDS; index++) {
        if (strcmp(COMMANDS[index].name, name) != 0) continue;
        handle_t *handle = task->handle = &handles[next_number(task)];
        task->answer[0] = '\0';
        if (COMMANDS[index].holds_lock) pthread_mutex_lock(&handle->lock);
        int64_t result = COMMANDS[index].run(task);
        if (result < 0 && handle->source) aconn_source_last_error(handle->source, task->answer, sizeof task->answer);
        if (result < 0 && handle->sink) aconn_sink_last_error(handle->sink, task->answer, sizeof task->answer);
        if (COMMANDS[index].holds_lock) pthread_mutex_unlock(&handle->lock);
        for (char *newline; (newline = strchr(task->answer, '\n'));) *newline = ' ';
        if (result < 0) say(task, "error %s %s", name_of(result), task->answer);
        else say(task, "ok %s", task->answer);
        return;
    }
    say(task, "error BUG no command is %s", name);
}

static void *serve(void *argument) {
    for (task_t *task = argument;;) {
        if (sem_wait(&task->has_line) != 0) continue;
        char *line = task->next_line;
        obey(task, line);
        free(line);
    }
    return NULL;
}

int main(void) {
    for (size_t index = 0; index < HANDLES; index++) pthread_mutex_init(&handles[index].lock, NULL);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; line = NULL, capacity = 0) {
        task_t *task = &tasks[atoi(line)];
        if (!task->is_started) {
            pthread_t thread;
            task->number = atoi(line);
            task->is_started = true;
            if (sem_init(&task->has_line, 0, 0) != 0 || pthread_create(&thread, NULL, serve, task) != 0) return 1;
        }
        task->next_line = line;
        sem_post(&task->has_line);
    }
    return 0;
}
