/* A C host with a Cluster session. The run's channel is the cluster's ingressEndpoints. ClusterPeer.java is its twin. */
#include "worker.h"
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 2048, MAX_SAMPLES = 1 << 20, MAX_SIZE = 1024 };
static const int64_t WARM_UP_NANOS = 150000000;

static aconn_sink_t *ingress;
static aconn_source_t *egress;
static checker_t checker;
static bool has_new_leader;

static void connect_to(const run_t *run) {
    char json[1024], error[1024];
    snprintf(json, sizeof json,
        "{\"aeronDirectoryName\": \"%s\", \"ingressEndpoints\": \"%s\", \"egressChannel\": \"aeron:udp?endpoint=127.0.0.1:0\", "
        "\"timeoutMillis\": 60000, \"binaryMode\": true, \"fragmentLimit\": %d}", run->directory, run->channel, FRAGMENT_LIMIT);
    if (aconn_cluster_connect(json, &ingress, &egress, error, sizeof error) < 0) fail("cannot connect", error);
    checker = (checker_t){0};
    has_new_leader = false;
}

static void disconnect(void) {
    aconn_sink_close(ingress);
    aconn_source_close(egress);
}

static int take(void) {
    _Alignas(64) aconn_event_t events[FRAGMENT_LIMIT];
    int32_t count = aconn_source_poll(egress, events, FRAGMENT_LIMIT);
    if (count < 0) fail("cannot read", aconn_status_name(count));
    for (int32_t i = 0; i < count; i++) {
        if (events[i].kind == ACONN_EVENT_MESSAGE) check(&checker, events[i].data, events[i].length);
        has_new_leader |= events[i].kind == ACONN_EVENT_NEW_LEADER;
    }
    return count;
}

/* Keeps up to `window` messages unanswered until `end`, and then waits for their replies. */
static void exchange(const run_t *run, uint64_t window, int64_t end) {
    static uint8_t payload[MAX_SIZE];
    for (uint64_t sent = checker.count, start = sent;;) {
        int64_t now = now_nanos();
        bool is_sending = now < end || sent == start;
        if (!is_sending && checker.count == sent) return;
        if (end > 0 && now > end + 30000000000LL) fail("timed out", "replies");
        uint64_t before = sent;
        for (; is_sending && sent < checker.count + window; sent++) {
            memcpy(payload, &sent, sizeof sent);
            if (aconn_sink_try_offer(ingress, payload, (size_t)run->size) < 0) break;
        }
        if (take() == 0 && sent == before) sched_yield();
    }
}

void measure_echoes(const subject_t *subject, const run_t *run) {
    (void)subject;
    connect_to(run);
    exchange(run, WINDOW, now_nanos() + WARM_UP_NANOS);
    int64_t began = now_nanos();
    uint64_t before = checker.count;
    exchange(run, WINDOW, began + run->amount * 1000000);
    printf("{\"rate\": %f}\n", (double)(checker.count - before) * 1e9 / (double)(now_nanos() - began));
    disconnect();
}

void measure_echo(const subject_t *subject, const run_t *run) {
    (void)subject;
    static int64_t samples[MAX_SAMPLES];
    size_t count = 0;
    connect_to(run);
    exchange(run, 1, now_nanos() + WARM_UP_NANOS);
    for (int64_t now = now_nanos(), end = now + run->amount * 1000000; now < end && count < MAX_SAMPLES;) {
        int64_t began = now;
        exchange(run, 1, began);
        samples[count++] = (now = now_nanos()) - began;
    }
    qsort(samples, count, sizeof *samples, ascending);
    printf("{\"p50\": %ld, \"p99\": %ld}\n", samples[count / 2], samples[count * 99 / 100]);
    disconnect();
}

void join_cluster(const subject_t *subject, const run_t *run) {
    (void)subject;
    connect_to(run);
    exchange(run, 1, now_nanos());
    puts("{}");
}

/* The runner has just killed the leader. */
void measure_election(const subject_t *subject, const run_t *run) {
    (void)subject;
    (void)run;
    int64_t began = now_nanos();
    for (take(); !has_new_leader; take()) pause_or_fail(began, "a new leader");
    printf("{\"heard\": %ld}\n", now_nanos() - began);
    disconnect();
}
