/* The library is a guest in the host's process. */
#define _GNU_SOURCE
#include "stream.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Static, so that handles left open on purpose do not count as leaks. */
static struct stream stream;
static struct sigaction original_actions[NSIG];

/* Before dlopen, so that loading the library is covered too. */
__attribute__((constructor)) static void remember_signal_actions(void) {
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &original_actions[number]);
}

static void expect_signals_unchanged(const sigset_t *original_mask) {
    sigset_t mask;
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        /* The C library keeps a few numbers to itself. */
        if (sigaction(number, NULL, &action) != 0) continue;
        CHECK(action.sa_handler == original_actions[number].sa_handler);
        CHECK_EQUAL(action.sa_flags, original_actions[number].sa_flags);
        CHECK_EQUAL(sigismember(&mask, number), sigismember(original_mask, number));
    }
}

TEST(signal_handlers_and_the_mask_are_unchanged) {
    sigset_t mask;
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
    stream = open_stream("", "");
    expect_working(stream);
    expect_signals_unchanged(&mask);
    close_stream(stream);
    expect_signals_unchanged(&mask);
}

/* A library thread that took one of these would end the process. */
TEST(signals_that_the_host_blocks_later_stay_its_own) {
    stream = open_stream(", \"driver\": {\"threadingMode\": \"DEDICATED\"}", "");
    const int numbers[] = {SIGINT, SIGTERM, SIGUSR1};
    for (size_t i = 0; i < 3; i++) {
        sigset_t one;
        int taken;
        CHECK(sigemptyset(&one) == 0 && sigaddset(&one, numbers[i]) == 0);
        CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &one, NULL), 0);
        CHECK_EQUAL(kill(getpid(), numbers[i]), 0);
        CHECK(sigwait(&one, &taken) == 0 && taken == numbers[i]);
    }
    expect_working(stream);
    close_stream(stream);
}

TEST(a_variable_that_the_driver_is_not_shown_stays_the_hosts) {
    CHECK_EQUAL(setenv("AERON_SENDER_IDLE_STRATEGY", "no-such-strategy", 1), 0);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_OFF), ACONN_OK);
    stream = open_stream("", "");
    expect_working(stream);
    close_stream(stream);
    const char *value = getenv("AERON_SENDER_IDLE_STRATEGY");
    CHECK(value && strcmp(value, "no-such-strategy") == 0);
}

static void use_the_parents_handles(void) {
#define REFUSED(call) CHECK_EQUAL(aconn.call, ACONN_INVALID_STATE)
    const aconn_buffer_t buffer = {TEXT("child"), 0};
    aconn_event_t event;
    aconn_source_metrics_t read;
    aconn_sink_metrics_t sent;
    uint8_t *room;
    REFUSED(source_start_complete(stream.source));
    REFUSED(source_poll(stream.source, &event, 1));
    REFUSED(source_wait(stream.source, 0));
    REFUSED(source_metrics(stream.source, &read, sizeof read));
    REFUSED(sink_await_connected(stream.sink, 0));
    REFUSED(sink_offer(stream.sink, TEXT("child")));
    REFUSED(sink_try_offer(stream.sink, TEXT("child")));
    REFUSED(sink_offer_batch(stream.sink, &buffer, 1));
    REFUSED(sink_claim(stream.sink, 1, &room));
    REFUSED(sink_commit(stream.sink));
    REFUSED(sink_abort(stream.sink));
    REFUSED(sink_flush(stream.sink, 0));
    REFUSED(sink_metrics(stream.sink, &sent, sizeof sent));
    CHECK_CONTAINS(source_error(stream.source), "fork()");
    CHECK_CONTAINS(sink_error(stream.sink), "fork()");
    REFUSED(source_close(stream.source));
    REFUSED(sink_close(stream.sink));
    /* What the parent's other threads held would look like leaks. */
    _exit(0);
}

TEST(a_forked_child_is_refused_and_the_parent_goes_on) {
    stream = open_stream("", "");
    CHECK(aconn.sink_offer(stream.sink, TEXT("for the parent")) > 0);
    CHECK_EQUAL(run_in_child(use_the_parents_handles), 0);
    expect_message(stream.source, "for the parent");
    expect_working(stream);
    close_stream(stream);
}

/* AddressSanitizer's allocator can be left locked by a fork among threads. */
#ifndef ADDRESS_SANITIZER
static void publish_through_the_parents_driver(void) {
    aconn_sink_t *sink;
    CHECK_EQUAL(aconn.sink_create("{\"streamId\": 7}", &sink, NULL, 0), ACONN_OK);
    CHECK_EQUAL(aconn.sink_await_connected(sink, PATIENCE_NANOS), ACONN_OK);
    CHECK(aconn.sink_offer(sink, TEXT("from the child")) > 0);
}

TEST(a_forked_child_can_create_handles_of_its_own) {
    stream.source = new_source("");
    CHECK_EQUAL(run_in_child(publish_through_the_parents_driver), 0);
    CHECK_EQUAL(next_event(stream.source).kind, ACONN_EVENT_SESSION_JOINED);
    expect_message(stream.source, "from the child");
    CHECK_EQUAL(aconn.source_close(stream.source), ACONN_OK);
}
#endif

static void exit_with_a_batch_lent_and_a_claim_open(void) {
    uint8_t *room;
    stream = open_stream("", "");
    expect_working(stream);
    CHECK_EQUAL(aconn.sink_claim(stream.sink, 8, &room), ACONN_OK);
    exit(42);
}

TEST(exit_with_handles_open_keeps_the_hosts_status) {
    const int status = run_in_child(exit_with_a_batch_lent_and_a_claim_open);
    CHECK(WIFEXITED(status));
    CHECK_EQUAL(WEXITSTATUS(status), 42);
}

static void close_at_exit(void) {
    expect_working(stream);
    close_stream(stream);
}

/* As a C++ host's static destructors do, after the thread's own storage has gone. */
TEST(handles_work_and_close_in_an_exit_handler) {
    CHECK_EQUAL(atexit(close_at_exit), 0);
    stream = open_stream("", "");
}
