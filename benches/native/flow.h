/* One direction of a subject's traffic, and the loops that send and receive on it. */
#ifndef FLOW_H
#define FLOW_H

#include "worker.h"
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* Each side is on cache lines of its own. */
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

typedef enum { OUT, BACK } way_t;

/* Over UDP the driver's threads are on the path, and yielding does not give them enough of two cores. */
extern bool idles_by_sleeping;

static inline bool is_udp(const run_t *run) { return strstr(run->channel, "udp") != NULL; }

/* Has neither senders nor a receiver yet. */
flow_t *new_flow(const subject_t *subject, const run_t *run);
flow_t *open_flow(const subject_t *subject, const run_t *run, way_t way);
void close_flow(flow_t *flow);

/* The media driver needs a core too, and there may be only two. */
static inline void idle(unsigned *fruitless, unsigned spins) {
    static _Thread_local int64_t since;
    if (++*fruitless <= spins) return;
    if (idles_by_sleeping) nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    else sched_yield();
    if (*fruitless == spins + 1024) since = now_nanos();
    if (*fruitless > spins + 1024 && *fruitless % 1024 == 0 && now_nanos() - since > GIVE_UP_NANOS) fail("stalled", "no progress");
}

static inline void send_all(flow_t *flow, int session, int count) {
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

static inline void receive_some(flow_t *flow, unsigned *fruitless, unsigned spins) {
    if (flow->subject->receive(flow->receiver, &flow->checker) > 0) *fruitless = 0;
    else idle(fruitless, spins);
}

#endif
