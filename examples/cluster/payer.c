/*
 * Has a cluster apply each of its requests exactly once, through any change of leader. See docs/cluster.md.
 *
 *     payer 100000 '{"ingressEndpoints": "0=127.0.0.1:9002", "egressChannel": "aeron:udp?endpoint=127.0.0.1:0"}'
 *
 * Request N pays the amount N into Till.java.
 */
#define _GNU_SOURCE
#include <aeron_connector.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 64, WINDOW = 200, REPORT_EVERY = 10000 };
/* The cluster can also drop a request and tell no one, so silence is a reason to send again. */
static const int64_t PATIENCE_NANOS = 2000000000;

struct progress {
    int64_t sent, answered, total;
};

static void take(const aconn_event_t *event, struct progress *progress) {
    if (event->kind == ACONN_EVENT_NEW_LEADER) printf("Member %" PRId64 " is the new leader.\n", event->value);
    if (event->kind == ACONN_EVENT_GAP || event->kind == ACONN_EVENT_SESSION_LEFT) {
        printf("Sending %" PRId64 " unanswered requests again.\n", progress->sent - progress->answered);
        progress->sent = progress->answered;
    }
    if (event->kind != ACONN_EVENT_MESSAGE) return;
    char reply[64];
    const int64_t before = progress->answered;
    snprintf(reply, sizeof reply, "%.*s", (int)event->length, (const char *)event->data);
    if (sscanf(reply, "%" SCNd64 " %" SCNd64, &progress->answered, &progress->total) != 2) errx(1, "%s", reply);
    if (progress->sent < progress->answered) progress->sent = progress->answered;
    if (progress->answered / REPORT_EVERY > before / REPORT_EVERY) printf("%" PRId64 " answered.\n", progress->answered);
}

int main(int argument_count, char **arguments) {
    if (argument_count != 3) errx(2, "usage: payer COUNT CONFIG_JSON");
    setlinebuf(stdout);
    const int64_t count = atoll(arguments[1]);
    aconn_sink_t *ingress;
    aconn_source_t *egress;
    char text[1024];
    if (aconn_cluster_connect(arguments[2], &ingress, &egress, text, sizeof text) < 0) errx(1, "%s", text);

    struct progress progress = {0};
    while (progress.answered < count) {
        while (progress.sent < count && progress.sent < progress.answered + WINDOW) {
            const int64_t number = progress.sent + 1;
            const int length = snprintf(text, sizeof text, "payer %" PRId64 " %" PRId64, number, number);
            /* A failure that is final reaches the source too. */
            if (aconn_sink_try_offer(ingress, (const uint8_t *)text, (size_t)length) < 0) break;
            progress.sent = number;
        }
        const int is_waiting = progress.sent > progress.answered;
        if (aconn_source_wait(egress, is_waiting ? PATIENCE_NANOS : 1000000) == ACONN_TIMED_OUT) {
            progress.sent = progress.answered;
        }
        aconn_event_t events[BATCH];
        const int32_t polled = aconn_source_poll(egress, events, BATCH);
        if (polled < 0) {
            aconn_source_last_error(egress, text, sizeof text);
            errx(1, "%s", text);
        }
        for (int32_t index = 0; index < polled; index++) take(&events[index], &progress);
    }
    /* Every request has been answered, so ACONN_DATA_LOST here is no news. */
    aconn_sink_close(ingress);
    aconn_source_close(egress);
    if (progress.total != count * (count + 1) / 2) errx(1, "the total is %" PRId64 ", which is wrong", progress.total);
    printf("All %" PRId64 " requests were applied once: their total is %" PRId64 ".\n", count, progress.total);
    return 0;
}
