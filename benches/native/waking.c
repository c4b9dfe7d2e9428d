/* How soon a reader that sleeps has a message, and what its sleep costs. */
#include "worker.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { MAX_SAMPLES = 1 << 16, WARM_UP_MESSAGES = 100, MESSAGE_WORDS = 4 };

typedef struct {
    const subject_t *subject;
    const run_t *run;
    void *sink, *source;
    int pipe[2], epoll;
    long count;
    int64_t senders_cpu;
} line_t;

/* Each message holds the time at which it was sent. */
static void *send_paced(void *argument) {
    line_t *line = argument;
    int64_t due = now_nanos(), cpu_before = 0;
    for (long number = 0; number < line->count; number++) {
        due += line->run->pace;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        if (number == WARM_UP_MESSAGES) cpu_before = nanos_of(CLOCK_THREAD_CPUTIME_ID);
        int64_t message[MESSAGE_WORDS] = {now_nanos()};
        int64_t result = line->sink ? aconn_sink_offer(line->sink, (const uint8_t *)message, sizeof message)
                                    : write(line->pipe[1], message, sizeof message);
        if (result < 0) fail("cannot send", "a message");
    }
    line->senders_cpu = nanos_of(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    return NULL;
}

/* Sleeps until there is a message, and gives the time at which that was sent. */
static int64_t await_message(line_t *line) {
    int64_t message[MESSAGE_WORDS];
    if (!line->source) {
        if (read(line->pipe[0], message, sizeof message) != sizeof message) fail("cannot read", "the pipe");
        return message[0];
    }
    for (aconn_event_t event;;) {
        int32_t count = aconn_source_poll(line->source, &event, 1);
        if (count < 0) fail("the library failed", aconn_status_name(count));
        if (count > 0 && event.kind == ACONN_EVENT_MESSAGE) return *(int64_t *)memcpy(message, event.data, sizeof *message);
        if (count > 0) continue;
        bool is_woken = line->subject == &ACONN_DESCRIPTOR ? epoll_wait(line->epoll, &(struct epoll_event){0}, 1, 30000) == 1
                                                           : aconn_source_wait(line->source, 30000000000LL) == ACONN_OK;
        if (!is_woken) fail("timed out", "a message");
    }
}

void measure_waking(const subject_t *subject, const run_t *run) {
    static int64_t samples[MAX_SAMPLES];
    long count = run->amount * 1000000 / run->pace;
    line_t line = {subject, run, .epoll = epoll_create1(0), .count = WARM_UP_MESSAGES + count};
    if (count > MAX_SAMPLES || pipe(line.pipe) != 0) fail("cannot begin", "waking");
    if (subject != &PIPE) {
        line.source = subject->open_receiver(run, run->stream_id);
        line.sink = subject->open_sender(run, run->stream_id);
    }
    struct epoll_event readable = {.events = EPOLLIN};
    if (subject == &ACONN_DESCRIPTOR) epoll_ctl(line.epoll, EPOLL_CTL_ADD, aconn_source_fd(line.source), &readable);

    pthread_t sender = start_pinned(send_paced, &line);
    for (int i = 0; i < WARM_UP_MESSAGES; i++) await_message(&line);
    int64_t began = now_nanos(), cpu_before = nanos_of(CLOCK_PROCESS_CPUTIME_ID);
    for (long i = 0; i < count; i++) {
        int64_t sent = await_message(&line);
        samples[i] = now_nanos() - sent;
    }
    join_pinned(sender);
    int64_t cpu = nanos_of(CLOCK_PROCESS_CPUTIME_ID) - cpu_before - line.senders_cpu, elapsed = now_nanos() - began;

    if (line.source) subject->close_receiver(line.source);
    if (line.sink) subject->close_sender(line.sink);
    close(line.epoll);
    close(line.pipe[0]);
    close(line.pipe[1]);
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    printf("{\"p50\": %ld, \"p99\": %ld, \"cpu\": %.3f}\n", samples[count / 2], samples[count * 99 / 100],
        100.0 * (double)cpu / (double)elapsed);
}

const subject_t PIPE = {.name = "pipe"};
