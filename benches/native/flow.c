/* Opens and closes the ends of a flow. */
#include "flow.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

bool idles_by_sleeping;

flow_t *new_flow(const subject_t *subject, const run_t *run) {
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

/* Between two drivers, a run's directory and its channel are each a pair with a comma between: out, and back. */
static void pick(char *text, size_t capacity, const char *pair, way_t way) {
    const char *comma = strchr(pair, ',');
    if (comma && way == OUT) snprintf(text, capacity, "%.*s", (int)(comma - pair), pair);
    else snprintf(text, capacity, "%s", comma ? comma + 1 : pair);
}

flow_t *open_flow(const subject_t *subject, const run_t *run, way_t way) {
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
    if (!catches_up(run)) flow->receiver = subject->open_receiver(&receiving, stream_id);
    for (int i = 0; i < run->sessions; i++) flow->senders[i] = subject->open_sender(&sending, stream_id);
    if (!flow->receiver) flow->receiver = subject->open_receiver(&receiving, stream_id);
    return flow;
}

void close_flow(flow_t *flow) {
    if (flow->receiver) flow->subject->close_receiver(flow->receiver);
    for (int i = 0; flow->senders[i]; i++) flow->subject->close_sender(flow->senders[i]);
    free((void *)flow->messages[0].data);
    free(flow);
}
