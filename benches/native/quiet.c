/* Streams so quiet that every party sleeps between messages: their latency, and what the drivers or the Archive use. */
#include "flow.h"
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 1 << 18, WARM_UP_MESSAGES = 50 };
/* Long enough for the driver to set up this run's handles, and to free the last run's. */
static const long SETTLING_NANOS = 400000000;

/* The mean CPU time of the processes that the runner lists in SERVICE_PIDS, or -1 if it lists none. */
static int64_t services_cpu(void) {
    int64_t sum = 0, count = 0;
    char *rest = getenv("SERVICE_PIDS");
    for (pid_t pid; rest && (pid = (pid_t)strtol(rest, &rest, 10)) > 0; count++) {
        clockid_t clock;
        if (clock_getcpuclockid(pid, &clock) != 0) fail("a service has ended", "it has no clock");
        sum += nanos_of(clock);
    }
    return count > 0 ? sum / count : -1;
}

typedef struct {
    int64_t began, cpu;
} window_t;

static window_t open_window(void) { return (window_t){now_nanos(), services_cpu()}; }

/* Prints the last member of an answer: each service's share of a core since the window was opened. */
static void print_cpu(window_t window) {
    if (window.cpu < 0) printf("\"cpu\": null}\n");
    else printf("\"cpu\": %.3f}\n", 100.0 * (double)(services_cpu() - window.cpu) / (double)(now_nanos() - window.began));
}

/* Sends one message, and gives the time at which it had done its work. */
typedef int64_t (*exchange_t)(flow_t *flows[]);

/* The pauses vary about the pace, since a fixed one could fall in step with a party that naps. */
static void time_exchanges(const run_t *run, exchange_t exchange, flow_t *flows[]) {
    static int64_t samples[MAX_SAMPLES];
    unsigned seed = 1;
    size_t count = 0;
    for (int i = 0; i < WARM_UP_MESSAGES; i++) exchange(flows);
    window_t window = open_window();
    for (int64_t began = window.began; began < window.began + run->amount * 1000000 && count < MAX_SAMPLES;) {
        if (run->pace > 0) {
            /* Time taken by the last exchange counts towards the pause, but never so much that nobody falls asleep. */
            long pause = run->pace / 2 + rand_r(&seed) % run->pace - (now_nanos() - began);
            sleep_nanos(pause > run->pace / 4 ? pause : run->pace / 4);
        }
        began = now_nanos();
        samples[count++] = exchange(flows) - began;
    }
    qsort(samples, count, sizeof *samples, ascending);
    printf("{\"p50\": %ld, \"p99\": %ld, ", samples[count / 2], samples[count * 99 / 100]);
    print_cpu(window);
}

static void receive_one(flow_t *flow) {
    int64_t since = now_nanos();
    for (uint64_t before = flow->checker.count; flow->checker.count == before;) {
        if (flow->subject->receive(flow->receiver, &flow->checker) > 0) continue;
        if (now_nanos() - since > GIVE_UP_NANOS) fail("timed out", "a message");
        flow->subject->await_message(flow->receiver);
    }
}

/* The receiving thread is asleep, so one more message has to tell it that the run is over. */
static void finish(pthread_t receiving, flow_t *flow) {
    flow->total = flow->numbers[0] + 1;
    send_all(flow, 0, 1);
    pthread_join(receiving, NULL);
}

static void *echo(void *argument) {
    flow_t **flows = argument;
    for (receive_one(flows[OUT]); flows[OUT]->checker.count < flows[OUT]->total; receive_one(flows[OUT])) send_all(flows[BACK], 0, 1);
    return NULL;
}

static int64_t go_and_return(flow_t *flows[]) {
    send_all(flows[OUT], 0, 1);
    receive_one(flows[BACK]);
    return now_nanos();
}

void measure_quiet_round_trip(const subject_t *subject, const run_t *run) {
    flow_t *flows[] = {open_flow(subject, run, OUT), open_flow(subject, run, BACK)};
    pthread_t echoer = start_thread(echo, flows);
    time_exchanges(run, go_and_return, flows);
    finish(echoer, flows[OUT]);
    close_flow(flows[OUT]);
    close_flow(flows[BACK]);
}

static int64_t send_and_flush(flow_t *flows[]) {
    send_all(flows[OUT], 0, 1);
    flows[OUT]->subject->flush(flows[OUT]->senders[0]);
    return now_nanos();
}

void measure_quiet_flush(const subject_t *subject, const run_t *run) {
    flow_t *flow = new_flow(subject, run);
    flow->senders[0] = subject->open_sender(run, run->stream_id);
    time_exchanges(run, send_and_flush, &flow);
    uint64_t sent = flow->numbers[0];
    close_flow(flow);
    check_recording(run, sent);
}

/* When the last message arrived. The semaphore is posted after that, so waking the sender is not timed. */
static int64_t arrival;
static sem_t has_arrived;

static void *note_arrivals(void *argument) {
    flow_t *flow = argument;
    for (receive_one(flow); flow->checker.count < flow->total; receive_one(flow)) {
        arrival = now_nanos();
        sem_post(&has_arrived);
    }
    return NULL;
}

static int64_t deliver(flow_t *flows[]) {
    send_all(flows[OUT], 0, 1);
    sem_wait(&has_arrived);
    return arrival;
}

void measure_quiet_delivery(const subject_t *subject, const run_t *run) {
    flow_t *flow = open_flow(subject, run, OUT);
    sem_init(&has_arrived, 0, 0);
    pthread_t reader = start_thread(note_arrivals, flow);
    time_exchanges(run, deliver, &flow);
    finish(reader, flow);
    sem_destroy(&has_arrived);
    close_flow(flow);
}

void measure_rest(const subject_t *subject, const run_t *run) {
    (void)subject;
    sleep_nanos(SETTLING_NANOS);
    window_t window = open_window();
    sleep_nanos(run->amount * 1000000);
    printf("{");
    print_cpu(window);
}

/* A sink and a source are open, and a thread sleeps on the source. One message afterwards shows that they work. */
void measure_rest_with_handles(const subject_t *subject, const run_t *run) {
    flow_t *flow = open_flow(subject, run, OUT);
    pthread_t reader = start_thread(note_arrivals, flow);
    measure_rest(subject, run);
    finish(reader, flow);
    close_flow(flow);
}
