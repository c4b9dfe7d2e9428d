/* The measurements. Every subject runs in these same loops. */
#include "worker.h"
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MIXED_LENGTHS = 1 << 14, SHORTEST_MIXED = 32, MAX_SAMPLES = 1 << 22, WARM_UP_NANOS = 20000000 };
/* Long enough for new handles to add their counters, and for the driver to free the last run's logs. */
static const int64_t SETTLING_NANOS = 150000000;
static const int64_t GIVE_UP_NANOS = 30000000000LL;

/* One direction of traffic, with each side on cache lines of its own. */
typedef struct {
    const subject_t *subject;
    const run_t *run;
    void *senders[MAX_SESSIONS], *receiver;
    _Alignas(128) aconn_buffer_t messages[BATCH];
    uint64_t numbers[MAX_SESSIONS];
    int batch;
    _Alignas(128) checker_t checker;
    _Alignas(128) atomic_bool should_stop;
    atomic_uint_fast64_t total;
} flow_t;

/* Over UDP the driver's threads are on the path, and yielding does not give them enough of two cores. */
static bool idles_by_sleeping;

static bool is_udp(const run_t *run) { return strstr(run->channel, "udp") != NULL; }

static flow_t *new_flow(const subject_t *subject, const run_t *run) {
    idles_by_sleeping = is_udp(run);
    flow_t *flow = memset(aligned_alloc(128, sizeof *flow), 0, sizeof *flow);
    flow->subject = subject;
    flow->run = run;
    flow->total = UINT64_MAX;
    /* No more than 64 KiB is prepared at once, which keeps it in cache. */
    flow->batch = run->size <= 1024 ? BATCH : 1;
    size_t stride = ((size_t)run->size + 63) / 64 * 64;
    uint8_t *payloads = memset(aligned_alloc(64, stride * BATCH), 'x', stride * BATCH);
    for (int i = 0; i < BATCH; i++) flow->messages[i] = (aconn_buffer_t){payloads + i * stride, (size_t)run->size, 0};
    return flow;
}

typedef enum { OUT, BACK } way_t;

/* Between two drivers, a run's directory and its channel are each a pair with a comma between: out, and back. */
static void pick(char *text, size_t capacity, const char *pair, way_t way) {
    const char *comma = strchr(pair, ',');
    if (comma && way == OUT) snprintf(text, capacity, "%.*s", (int)(comma - pair), pair);
    else snprintf(text, capacity, "%s", comma ? comma + 1 : pair);
}

static flow_t *open_flow(const subject_t *subject, const run_t *run, way_t way) {
    flow_t *flow = new_flow(subject, run);
    int stream_id = run->stream_id + (way == BACK);
    char from[PATH_MAX], to[PATH_MAX];
    pick(from, sizeof from, run->directory, way);
    pick(to, sizeof to, run->directory, way == OUT ? BACK : OUT);
    run_t sending = *run;
    pick(sending.channel, sizeof sending.channel, run->channel, way);
    run_t receiving = sending;
    sending.directory = from;
    receiving.directory = to;
    /* A source that catches up needs its recording to exist. */
    if (subject != &ACONN_CATCH_UP && subject != &ACONN_MANY) flow->receiver = subject->open_receiver(&receiving, stream_id);
    for (int i = 0; i < run->sessions; i++) flow->senders[i] = subject->open_sender(&sending, stream_id);
    if (!flow->receiver) flow->receiver = subject->open_receiver(&receiving, stream_id);
    return flow;
}

static void close_flow(flow_t *flow) {
    if (flow->receiver) flow->subject->close_receiver(flow->receiver);
    for (int i = 0; flow->senders[i]; i++) flow->subject->close_sender(flow->senders[i]);
    free((void *)flow->messages[0].data);
    free(flow);
}

/* The media driver needs a core too, and there may be only two. */
static void idle(unsigned *fruitless, unsigned spins) {
    static _Thread_local int64_t since;
    if (++*fruitless <= spins) return;
    if (idles_by_sleeping) nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    else sched_yield();
    if (*fruitless == spins + 1024) since = now_nanos();
    if (*fruitless > spins + 1024 && *fruitless % 1024 == 0 && now_nanos() - since > GIVE_UP_NANOS) fail("stalled", "no progress");
}

static void send_all(flow_t *flow, int session, int count) {
    for (int i = 0; i < count; i++) {
        uint64_t stamp = (uint64_t)session << SESSION_SHIFT | (flow->numbers[session] + (uint64_t)i);
        memcpy((void *)flow->messages[i].data, &stamp, sizeof stamp);
    }
    flow->numbers[session] += (uint64_t)count;
    unsigned fruitless = 0;
    for (int sent = 0; (sent += flow->subject->send(flow->senders[session], flow->messages + sent, count - sent)) < count;) {
        idle(&fruitless, 0);
    }
}

static void receive_some(flow_t *flow, unsigned *fruitless, unsigned spins) {
    if (flow->subject->receive(flow->receiver, &flow->checker) > 0) *fruitless = 0;
    else idle(fruitless, spins);
}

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
    pthread_t thread;
    pin(1);
    if (pthread_create(&thread, NULL, work, argument) != 0) fail("cannot start", "a thread");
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
