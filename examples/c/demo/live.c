/* Streams numbered messages from a sink to a source on an embedded driver, and checks each one. */
#include "numbered.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#define STREAM "\"channel\": \"aeron:ipc\", \"streamId\": 1001, \"launchEmbeddedDriver\": true"

static void *publish_all(void *sink) {
    publish(sink, 0, TOTAL);
    return NULL;
}

static void check_all(aconn_source_t *source) {
    aconn_event_t events[BATCH];
    for (uint64_t expected = 0; expected < TOTAL;) {
        const int32_t count = receive(source, events);
        for (int32_t i = 0; i < count; i++) {
            if (events[i].kind != ACONN_EVENT_MESSAGE) continue;
            const uint64_t number = number_of(&events[i]);
            if (number != expected) errx(1, "expected message %" PRIu64 ", but got %" PRIu64, expected, number);
            expected++;
        }
    }
    /* Gives the last batch back, which the sink's flush waits for. */
    aconn.source_poll(source, NULL, 0);
}

static void print_metrics(const aconn_sink_t *sink, const aconn_source_t *source) {
    aconn_sink_metrics_t sent;
    aconn_source_metrics_t read;
    aconn.sink_metrics(sink, &sent, sizeof sent);
    aconn.source_metrics(source, &read, sizeof read);
#define SHOW(metrics, field) printf("  %-20s %9" PRIu64 "\n", #field, metrics.field)
    puts("sink");
    SHOW(sent, published_count);
    SHOW(sent, published_bytes);
    SHOW(sent, dropped_count);
    SHOW(sent, back_pressure_count);
    SHOW(sent, unconfirmed_bytes);
    puts("source");
    SHOW(read, received_count);
    SHOW(read, received_bytes);
    SHOW(read, session_count);
    SHOW(read, gap_count);
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: live LIBRARY");
    load_library(argv[1]);
    printf("Loaded aeron-connector %s with dlopen.\n", aconn.version());
    aconn_source_t *source = open_source("{" STREAM ", \"binaryMode\": true, \"fragmentLimit\": 64}");
    aconn_sink_t *sink = open_sink("{" STREAM "}");
    if (aconn.source_wait(source, PATIENCE_SECONDS * INT64_C(1000000000)) < 0) errx(1, "the sink never joined");

    pthread_t publisher;
    const double start = now_seconds();
    if (pthread_create(&publisher, NULL, publish_all, sink) != 0) errx(1, "cannot start a thread");
    check_all(source);
    const double seconds = now_seconds() - start;
    pthread_join(publisher, NULL);

    printf("%d messages of %d bytes, in batches of %d over IPC: all intact and in order.\n", TOTAL, MESSAGE_BYTES,
           BATCH);
    printf("%.3f s, %.1f million messages a second\n", seconds, TOTAL / seconds / 1e6);
    print_metrics(sink, source);
    if (aconn.sink_close(sink) < 0) errx(1, "the sink closed with messages left");
    aconn.source_close(source);
    return 0;
}
