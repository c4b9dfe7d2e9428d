/* What many sources cost while nothing is published and nobody polls them, and through a driver's death. */
#include "worker.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

/* Long enough for new sources to add their counters, and for sources to notice that the driver has gone. */
static const long SETTLING_MILLIS = 1000;

static void **sources;

static long count_threads(void) {
    struct stat tasks;
    if (stat("/proc/self/task", &tasks) != 0) fail("cannot count", "threads");
    return (long)tasks.st_nlink - 2;
}

static void sleep_millis(long millis) { sleep_nanos(millis * 1000000); }

/* What this process's other threads use, as a percentage of one core. */
static double measure_cpu(const run_t *run) {
    sleep_millis(SETTLING_MILLIS);
    int64_t began = now_nanos(), before = nanos_of(CLOCK_PROCESS_CPUTIME_ID);
    sleep_millis(run->amount);
    return 100.0 * (double)(nanos_of(CLOCK_PROCESS_CPUTIME_ID) - before) / (double)(now_nanos() - began);
}

static void ignore_line(void *context, int32_t level, const char *text) { (void)context, (void)level, (void)text; }

void measure_idle(const subject_t *subject, const run_t *run) {
    /* Each source will warn of the outage. The lines are still made, but not shown. */
    aconn_set_log_handler(ignore_line, NULL, ACONN_LOG_WARN);
    long before = count_threads();
    sources = calloc((size_t)run->size, sizeof *sources);
    for (int i = 0; i < run->size; i++) sources[i] = subject->open_receiver(run, run->stream_id);
    double cpu = measure_cpu(run);
    printf("{\"threads\": %ld, \"cpu\": %.3f}\n", count_threads() - before, cpu);
}

void measure_outage(const subject_t *subject, const run_t *run) {
    (void)subject;
    printf("{\"outageCpu\": %.3f}\n", measure_cpu(run));
}

static bool has_message(aconn_source_t *source) {
    aconn_event_t event;
    int32_t count;
    while ((count = aconn_source_poll(source, &event, 1)) > 0 && event.kind != ACONN_EVENT_MESSAGE) continue;
    if (count <= ACONN_INVALID_ARGUMENT) fail("a source failed", aconn_status_name(count));
    return count > 0;
}

/* From the start of the new driver's process until every source has had a message from a new sink. */
void measure_recovery(const subject_t *subject, const run_t *run) {
    int64_t began = now_nanos();
    void *sink = subject->open_sender(run, run->stream_id);
    const aconn_buffer_t message = {(const uint8_t *)"again", 5, 0};
    bool *works = calloc((size_t)run->size, sizeof *works);
    for (int left = run->size; left > 0; sleep_millis(5)) {
        pause_or_fail(began, "the sources to work again");
        subject->send(sink, &message, 1);
        /* Those that work go on reading, or they would hold the sink back. */
        for (int i = 0; i < run->size; i++) {
            while (has_message(sources[i])) {
                left -= !works[i];
                works[i] = true;
            }
        }
    }
    printf("{\"recovery\": %ld}\n", now_nanos() - began);
    subject->close_sender(sink);
    for (int i = 0; i < run->size; i++) subject->close_receiver(sources[i]);
    free(works);
    free(sources);
    aconn_set_log_handler(NULL, NULL, ACONN_LOG_WARN);
}
