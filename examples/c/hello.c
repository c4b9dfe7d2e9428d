/* Sends three messages from a sink to a source, on a media driver inside this process. */
#include <aeron_connector.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char CONFIG[] = "{\"channel\": \"aeron:ipc\", \"streamId\": 1001, \"launchEmbeddedDriver\": true}";
static const int64_t TEN_SECONDS = INT64_C(10000000000);

static void fail(const char *cause) {
    fprintf(stderr, "error: %s\n", cause);
    exit(EXIT_FAILURE);
}

int main(void) {
    char error[512];
    aconn_source_t *source;
    aconn_sink_t *sink;
    if (aconn_source_create(CONFIG, &source, error, sizeof error) < 0) fail(error);
    if (aconn_sink_create(CONFIG, &sink, error, sizeof error) < 0) fail(error);

    const char *orders[] = {"buy 100", "sell 40", "sell 60"};
    for (int i = 0; i < 3; i++) {
        if (aconn_sink_offer(sink, (const uint8_t *)orders[i], strlen(orders[i])) < 0) {
            aconn_sink_last_error(sink, error, sizeof error);
            fail(error);
        }
    }

    aconn_event_t events[64];
    for (int received = 0; received < 3;) {
        int32_t count = aconn_source_wait(source, TEN_SECONDS);
        if (count >= 0) count = aconn_source_poll(source, events, 64);
        if (count < 0) fail(aconn_status_name(count));
        for (int32_t i = 0; i < count; i++) {
            if (events[i].kind != ACONN_EVENT_MESSAGE) continue;
            printf("%.*s\n", (int)events[i].length, (const char *)events[i].data);
            received++;
        }
    }

    /* A batch counts as unread until it is given back, and the sink's close waits for it. */
    aconn_source_poll(source, NULL, 0);
    if (aconn_sink_close(sink) < 0) fail("messages were left unread");
    aconn_source_close(source);
    return EXIT_SUCCESS;
}
