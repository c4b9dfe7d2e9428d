/* The measurements. Every subject runs in these same loops. */
#include "flow.h"
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MIXED_LENGTHS = 1 << 14, SHORTEST_MIXED = 32, MAX_SAMPLES = 1 << 22, WARM_UP_NANOS = 20000000 };
/* Long enough for new handles to add their counters, and for the driver to free the last run's logs. */
static const int64_t SETTLING_NANOS = 150000000;

static void pin(int turn) {
    static cpu_set_t allowed;
    if (CPU_COUNT(&allowed) == 0) sched_getaffinity(0, sizeof allowed, &allowed);
    cpu_set_t chosen = allowed;
    for (int cpu = 0, index = 0; turn >= 0 && CPU_COUNT(&allowed) > 1 && cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && index++ != turn) CPU_CLR(cpu, &chosen);
    }
    sched_setaffinity(0, sizeof chosen, &chosen);
}

pthread_t start_pinned(void *(*work)(void *), void *argument) {
    pin(1);
    pthread_t thread = start_thread(work, argument);
    pin(0);
    return thread;
}

void join_pinned(pthread_t thread) {
    pthread_join(thread, NULL);
    pin(-1);
}

static void *publish(void *argument) {
    flow_t *flow = argument;
    uint64_t total = 0;
    for (int session = 0; !atomic_load_explicit(&flow->should_stop, memory_order_relaxed); total += (uint64_t)flow->batch) {
        send_all(flow, session, flow->batch);
        session = session + 1 < flow->run->sessions ? session + 1 : 0;
    }
    flow->total = total;
    return NULL;
}

/* Lengths up to the run's size, in an order that is the same for every subject and too long to favour any. */
static void *publish_mixed(void *argument) {
    static uint16_t lengths[MIXED_LENGTHS];
    flow_t *flow = argument;
    unsigned seed = 1;
    for (int i = 0; i < MIXED_LENGTHS; i++) lengths[i] = (uint16_t)(SHORTEST_MIXED + rand_r(&seed) % (flow->run->size - SHORTEST_MIXED + 1));
    uint64_t total = 0;
    while (!atomic_load_explicit(&flow->should_stop, memory_order_relaxed)) {
        for (int i = 0; i < flow->batch; i++) flow->messages[i].length = lengths[total++ % MIXED_LENGTHS];
        send_all(flow, 0, flow->batch);
    }
    flow->total = total;
    return NULL;
}

static void receive_for(flow_t *flow, int64_t nanos) {
    unsigned fruitless = 0;
    for (int64_t end = now_nanos() + nanos; now_nanos() < end;) {
        for (int i = 0; i < 64; i++) receive_some(flow, &fruitless, 0);
    }
}

static void measure_rate(const subject_t *subject, const run_t *run, void *(*publishing)(void *)) {
    flow_t *flow = open_flow(subject, run, OUT);
    pthread_t publisher = start_pinned(publishing, flow);
    receive_for(flow, run->sessions > 1 ? SETTLING_NANOS : WARM_UP_NANOS);
    uint64_t before = flow->checker.count;
    int64_t began = now_nanos();
    receive_for(flow, run->amount * 1000000);
    double rate = (double)(flow->checker.count - before) * 1e9 / (double)(now_nanos() - began);
    flow->should_stop = true;
    for (unsigned fruitless = 0; flow->checker.count < flow->total;) receive_some(flow, &fruitless, 0);
    join_pinned(publisher);
    close_flow(flow);
    printf("{\"rate\": %.0f}\n", rate);
}

void measure_throughput(const subject_t *subject, const run_t *run) { measure_rate(subject, run, publish); }

void measure_mixed_throughput(const subject_t *subject, const run_t *run) { measure_rate(subject, run, publish_mixed); }

/* Over IPC nothing but the two ends is on the path, so they need not give way. */
static unsigned spins_for(const run_t *run) { return is_udp(run) ? 0 : 100000; }

static void *echo(void *argument) {
    flow_t *out = ((flow_t **)argument)[0], *back = ((flow_t **)argument)[1];
    unsigned fruitless = 0, spins = spins_for(out->run);
    while (!atomic_load_explicit(&out->should_stop, memory_order_relaxed)) {
        receive_some(out, &fruitless, spins);
        if (out->checker.count > back->numbers[0]) send_all(back, 0, 1);
    }
    return NULL;
}

int ascending(const void *a, const void *b) { return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b); }

/* With a pace it sends on a schedule, and times from when it meant to send. */
void measure_round_trip(const subject_t *subject, const run_t *run) {
    static int64_t samples[MAX_SAMPLES];
    static bool is_touched;
    if (!is_touched) is_touched = memset(samples, 0, sizeof samples);
    flow_t *flows[] = {open_flow(subject, run, OUT), open_flow(subject, run, BACK)};
    pthread_t echoer = start_pinned(echo, flows);
    unsigned spins = spins_for(run);
    size_t count = 0;
    int64_t due = now_nanos(), warm = due + SETTLING_NANOS, end = warm + run->amount * 1000000;
    for (int64_t now = due; (now < end || count == 0) && count < MAX_SAMPLES;) {
        due = run->pace && now >= warm ? due + run->pace : now;
        for (unsigned fruitless = 0; now < due; now = now_nanos()) receive_some(flows[1], &fruitless, spins);
        send_all(flows[0], 0, 1);
        for (unsigned fruitless = 0; flows[1]->checker.count < flows[0]->numbers[0];) receive_some(flows[1], &fruitless, spins);
        now = now_nanos();
        if (due >= warm) samples[count++] = now - due;
    }
    flows[0]->should_stop = true;
    join_pinned(echoer);
    close_flow(flows[0]);
    close_flow(flows[1]);
    qsort(samples, count, sizeof *samples, ascending);
    printf("{\"p50\": %ld, \"p99\": %ld, \"p999\": %ld}\n", samples[count / 2], samples[count * 99 / 100],
        samples[count * 999 / 1000]);
}

void measure_empty_poll(const subject_t *subject, const run_t *run) {
    flow_t *flow = open_flow(subject, run, OUT);
    for (int session = 0; session < run->sessions; session++) send_all(flow, session, 1);
    for (unsigned fruitless = 0; flow->checker.count < (uint64_t)run->sessions;) receive_some(flow, &fruitless, 0);
    int64_t began = now_nanos(), polls = 0;
    for (; now_nanos() - began < run->amount * 1000000; polls += 1000) {
        for (int i = 0; i < 1000; i++) subject->receive(flow->receiver, &flow->checker);
    }
    double nanos = (double)(now_nanos() - began) / (double)polls;
    close_flow(flow);
    printf("{\"nanos\": %.2f}\n", nanos);
}

/* One full poll's worth, shared among the sessions. Gives how long it took to read. */
static int64_t send_and_drain(flow_t *flow) {
    uint64_t total = flow->checker.count + FRAGMENT_LIMIT;
    for (int burst = 0; burst < 8; burst++) send_all(flow, burst % flow->run->sessions, FRAGMENT_LIMIT / 8);
    int64_t began = now_nanos();
    for (unsigned fruitless = 0; flow->checker.count < total;) receive_some(flow, &fruitless, 0);
    return now_nanos() - began;
}

/* What a message costs its reader. The Archive would bound a rate, and so hide that. */
void measure_read_cost(const subject_t *subject, const run_t *run) {
    enum { POLLS = 4001 };
    static int64_t samples[POLLS];
    flow_t *flow = open_flow(subject, run, OUT);
    for (int i = 0; i < 2 * POLLS; i++) samples[i % POLLS] = send_and_drain(flow);
    close_flow(flow);
    qsort(samples, POLLS, sizeof *samples, ascending);
    printf("{\"nanos\": %.2f}\n", (double)samples[POLLS / 2] / FRAGMENT_LIMIT);
}

/* Tokens after each event of a batch in turn. */
void measure_token(const subject_t *subject, const run_t *run) {
    static char token[ACONN_CHECKPOINT_MAX];
    flow_t *flow = open_flow(subject, run, OUT);
    send_and_drain(flow);
    int64_t began = now_nanos(), tokens = 0;
    for (; now_nanos() - began < run->amount * 1000000; tokens += FRAGMENT_LIMIT) {
        for (uint32_t done = 1; done <= FRAGMENT_LIMIT; done++) {
            if (aconn_source_checkpoint(flow->receiver, done, token, sizeof token) < 0) fail("cannot take", "a token");
        }
    }
    double nanos = (double)(now_nanos() - began) / (double)tokens;
    close_flow(flow);
    printf("{\"nanos\": %.2f}\n", nanos);
}

void make_recording(const subject_t *subject, const run_t *run) {
    flow_t *flow = new_flow(subject, run);
    flow->senders[0] = subject->open_sender(run, run->stream_id);
    for (long left = run->amount; left > 0; left -= BATCH) send_all(flow, 0, left < BATCH ? (int)left : BATCH);
    close_flow(flow);
    printf("{}\n");
}

long status_kib(const char *format) {
    long kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, format, &kib) != 1) continue;
    fclose(status);
    return kib;
}

/* Timed from the first message. Also gives the process's peak resident memory. */
void measure_replay(const subject_t *subject, const run_t *run) {
    flow_t *flow = new_flow(subject, run);
    flow->receiver = subject->open_receiver(run, run->stream_id);
    unsigned fruitless = 0;
    while (flow->checker.count == 0) receive_some(flow, &fruitless, 0);
    int64_t began = now_nanos();
    while (flow->checker.count < (uint64_t)run->amount) receive_some(flow, &fruitless, 0);
    double rate = (double)run->amount * 1e9 / (double)(now_nanos() - began);
    close_flow(flow);
    printf("{\"rate\": %.0f, \"kib\": %ld}\n", rate, status_kib("VmHWM: %ld"));
}
