#define _GNU_SOURCE
#include "stream.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct drops {
    int count;
    int32_t level;
    char text[1024];
};

static void note_drop(void *context, int32_t level, const char *text) {
    struct drops *drops = context;
    if (!strstr(text, "dropped a message")) return;
    drops->count++;
    drops->level = level;
    snprintf(drops->text, sizeof drops->text, "%s", text);
}

static void *drop_messages(void *unused) {
    aconn_sink_t *sink = new_sink(", \"name\": \"orders %s\\nsecond line\", \"offerTimeoutNanos\": 0");
    for (int i = 0; i < 100; i++) CHECK_EQUAL(aconn.sink_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    return unused;
}

/* What drop_messages writes to stderr. */
static const char *stderr_of_drops(void) {
    static char text[4096];
    FILE *capture = tmpfile();
    const int original = dup(STDERR_FILENO);
    CHECK(capture && dup2(fileno(capture), STDERR_FILENO) >= 0);
    drop_messages(NULL);
    CHECK(dup2(original, STDERR_FILENO) >= 0);
    rewind(capture);
    text[fread(text, 1, sizeof text - 1, capture)] = '\0';
    fclose(capture);
    return text;
}

TEST(a_flood_of_drops_is_one_line_for_the_handler) {
    struct drops drops = {0};
    CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, INT32_MAX), ACONN_OK);
    CHECK_EQUAL(strlen(stderr_of_drops()), 0);
    CHECK_EQUAL(drops.count, 1);
    CHECK_EQUAL(drops.level, ACONN_LOG_WARN);
    CHECK_CONTAINS(drops.text, "orders %s\\nsecond line");
}

TEST(levels_above_the_maximum_are_left_out) {
    struct drops drops = {0};
    for (int32_t level = ACONN_LOG_OFF; level <= ACONN_LOG_WARN; level++) {
        CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, level), ACONN_OK);
        drop_messages(NULL);
        CHECK_EQUAL(drops.count, level == ACONN_LOG_WARN);
    }
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, -1), ACONN_INVALID_ARGUMENT);
    drop_messages(NULL);
    CHECK_EQUAL(drops.count, 2);
}

TEST(with_no_handler_warnings_go_to_stderr) {
    struct drops drops = {0};
    CHECK_CONTAINS(stderr_of_drops(), "dropped a message");
    CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, ACONN_LOG_WARN), ACONN_OK);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_WARN), ACONN_OK);
    CHECK_CONTAINS(stderr_of_drops(), "dropped a message");
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_OFF), ACONN_OK);
    CHECK_EQUAL(strlen(stderr_of_drops()), 0);
    CHECK_EQUAL(drops.count, 0);
}

static sem_t handler_entered;

static void dawdle(void *has_returned, int32_t level, const char *text) {
    (void)level, (void)text;
    sem_post(&handler_entered);
    usleep(100000);
    __atomic_store_n((int *)has_returned, 1, __ATOMIC_SEQ_CST);
}

TEST(replacing_a_handler_waits_until_it_has_returned) {
    int has_returned = 0;
    pthread_t dropper;
    CHECK_EQUAL(sem_init(&handler_entered, 0, 0), 0);
    CHECK_EQUAL(aconn.set_log_handler(dawdle, &has_returned, ACONN_LOG_WARN), ACONN_OK);
    CHECK_EQUAL(pthread_create(&dropper, NULL, drop_messages, NULL), 0);
    CHECK_EQUAL(sem_wait(&handler_entered), 0);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_OFF), ACONN_OK);
    CHECK(__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST));
    CHECK_EQUAL(pthread_join(dropper, NULL), 0);
}

/* Makes stderr a pipe, and returns its reading end. */
static int pipe_stderr(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[1]) == 0);
    return ends[0];
}

TEST(stderr_with_no_reader_raises_no_signal) {
    sigset_t pending;
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    CHECK_EQUAL(close(pipe_stderr()), 0);
    drop_messages(NULL);
    CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGPIPE));
}

static void overfill_stderr(int flags) {
    static char text[1 << 16];
    const int reader = pipe_stderr();
    CHECK_EQUAL(fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK), 0);
    while (write(STDERR_FILENO, "x", 1) == 1) continue;
    CHECK_EQUAL(fcntl(STDERR_FILENO, F_SETFL, flags), 0);
    drop_messages(NULL);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_WARN), ACONN_OK);
    /* The line was kept for when there is room. */
    while (!strstr(text, "dropped a message")) {
        const ssize_t length = read(reader, text, sizeof text - 1);
        CHECK(length > 0);
        text[length] = '\0';
    }
}

TEST(a_full_stderr_holds_up_no_call) { overfill_stderr(0); }

TEST(a_full_stderr_that_does_not_block_loses_no_line) { overfill_stderr(O_NONBLOCK); }

static void never_return(void *context, int32_t level, const char *text) {
    (void)context, (void)level, (void)text;
    sem_post(&handler_entered);
    for (;;) pause();
}

/* The sink stays open, with its warning in the handler. */
static aconn_sink_t *jam_the_handler(void) {
    CHECK_EQUAL(sem_init(&handler_entered, 0, 0), 0);
    CHECK_EQUAL(aconn.set_log_handler(never_return, NULL, ACONN_LOG_WARN), ACONN_OK);
    aconn_sink_t *sink = new_sink(", \"offerTimeoutNanos\": 0");
    CHECK_EQUAL(aconn.sink_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(sem_wait(&handler_entered), 0);
    return sink;
}

TEST(a_handler_that_never_returns_holds_up_no_call) {
    aconn_sink_t *sink = jam_the_handler();
    drop_messages(NULL);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    const struct stream stream = open_stream("", "");
    expect_working(stream);
    close_stream(stream);
}

/* AddressSanitizer's allocator can be left locked by a fork among threads. */
#ifndef ADDRESS_SANITIZER
static void log_through_the_parents_driver(void) {
    struct drops drops = {0};
    aconn_sink_t *sink;
    CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, ACONN_LOG_WARN), ACONN_OK);
    CHECK_EQUAL(aconn.sink_create("{\"offerTimeoutNanos\": 0}", &sink, NULL, 0), ACONN_OK);
    CHECK_EQUAL(aconn.sink_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    CHECK_EQUAL(drops.count, 1);
}

TEST(a_child_forked_while_the_handler_runs_has_a_log_of_its_own) {
    aconn_sink_t *sink = jam_the_handler();
    CHECK_EQUAL(run_in_child(log_through_the_parents_driver), 0);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
}
#endif
