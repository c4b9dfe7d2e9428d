/* Threads that share one recording sink. Each offers a message, and awaits its receipt before the next. */
#include "flow.h"
#include <stdio.h>

static const long WARM_UP_NANOS = 50000000;

/* A sink takes one offer at a time, and a receipt is that of the last. */
static pthread_mutex_t offering = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint_fast64_t confirmed;

static void *offer_and_await(void *argument) {
    flow_t *flow = argument;
    while (!flow->should_stop) {
        pthread_mutex_lock(&offering);
        send_all(flow, 0, 1);
        int64_t receipt = aconn_sink_receipt(flow->senders[0]);
        pthread_mutex_unlock(&offering);
        int32_t status = aconn_sink_await_receipt(flow->senders[0], receipt, GIVE_UP_NANOS);
        if (status != ACONN_OK) fail("no receipt", aconn_status_name(status));
        confirmed++;
    }
    return NULL;
}

/* The run's number of sessions is that of the threads. */
void measure_receipts(const subject_t *subject, const run_t *run) {
    pthread_t threads[MAX_SESSIONS];
    flow_t *flow = new_flow(subject, run);
    flow->senders[0] = subject->open_sender(run, run->stream_id);
    for (int i = 0; i < run->sessions; i++) threads[i] = start_thread(offer_and_await, flow);
    sleep_nanos(WARM_UP_NANOS);
    uint64_t before = confirmed;
    int64_t began = now_nanos();
    sleep_nanos(run->amount * 1000000);
    double rate = (double)(confirmed - before) * 1e9 / (double)(now_nanos() - began);
    flow->should_stop = true;
    for (int i = 0; i < run->sessions; i++) pthread_join(threads[i], NULL);
    uint64_t sent = flow->numbers[0];
    close_flow(flow);
    check_recording(run, sent);
    printf("{\"rate\": %.0f}\n", rate);
}
