/*
 * A matching engine on a sequencer. Any number run side by side, and each fill is published once. See docs/sequencer.md.
 *
 *     engine primary '"sequencer": "0=127.0.0.1:9000", "launchEmbeddedDriver": true'
 *
 * Its arguments are its name as a replica, and the keys that say where the sequencer is. It reads orders such as
 * "gateway-1/7 BUY 30 101" on stream 1, and publishes fills on stream 2 and on its standard output. "CLOSE" ends it.
 *
 * Every engine reads the same orders in the same order, and uses no clock and no random number. So all make the same
 * fills, with the same numbers, and the sequencer takes each number from whichever engine is first.
 */
#define _GNU_SOURCE
#include <aeron_connector.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { BATCH = 64, PRICES = 1000 };
enum side { BUY, SELL };
static const int64_t WAIT_NANOS = 1000000000;

struct order {
    char id[32];
    int quantity;
    STAILQ_ENTRY(order) next;
};

/* The resting orders of each side and price, oldest first. */
static STAILQ_HEAD(level, order) book[2][PRICES];
static aconn_sink_t *sink;

static int should_retry(int64_t result) {
    if (result > -100) return result < 0;
    char error[1024];
    aconn_sink_last_error(sink, error, sizeof error);
    errx(1, "%s", error);
}

/* A message's value is its number among the engine's outputs. */
static void publish(const char *text) {
    static int64_t number;
    number++;
    while (should_retry(aconn_sink_offer_value(sink, (const uint8_t *)text, strlen(text), number))) continue;
    puts(text);
}

/* Trades with the best resting orders, at their prices. What is left rests. */
static void match(struct order order, enum side side, int limit) {
    const int step = side == BUY ? 1 : -1;
    for (int price = side == BUY ? 0 : PRICES - 1; price != limit + step; price += step) {
        struct level *level = &book[side == BUY ? SELL : BUY][price];
        while (order.quantity > 0 && !STAILQ_EMPTY(level)) {
            struct order *resting = STAILQ_FIRST(level);
            const int quantity = order.quantity < resting->quantity ? order.quantity : resting->quantity;
            char fill[128];
            snprintf(fill, sizeof fill, "FILL %d at %d between %s and %s", quantity, price, order.id, resting->id);
            publish(fill);
            order.quantity -= quantity;
            resting->quantity -= quantity;
            if (resting->quantity > 0) continue;
            STAILQ_REMOVE_HEAD(level, next);
            free(resting);
        }
    }
    if (order.quantity == 0) return;
    struct order *rest = malloc(sizeof *rest);
    if (!rest) err(1, "malloc");
    *rest = order;
    STAILQ_INSERT_TAIL(&book[side][limit], rest, next);
}

/* Returns whether the market is still open. A bad order is rejected and ends nothing, since every engine would meet it. */
static int take(const aconn_event_t *event) {
    char text[128], side[5];
    snprintf(text, sizeof text, "%.*s", (int)event->length, event->length ? (const char *)event->data : "");
    if (strcmp(text, "CLOSE") == 0) return 0;
    struct order order = {0};
    int limit;
    const int is_whole = sscanf(text, "%31s %4s %6d %6d", order.id, side, &order.quantity, &limit) == 4;
    const int has_side = is_whole && (strcmp(side, "BUY") == 0 || strcmp(side, "SELL") == 0);
    if (has_side && order.quantity > 0 && limit >= 0 && limit < PRICES) {
        match(order, strcmp(side, "BUY") == 0 ? BUY : SELL, limit);
    } else {
        publish("REJECTED");
    }
    return 1;
}

int main(int argument_count, char **arguments) {
    if (argument_count != 3) errx(2, "usage: engine REPLICA SEQUENCER_KEYS");
    setlinebuf(stdout);
    for (int price = 0; price < PRICES; price++) {
        STAILQ_INIT(&book[BUY][price]);
        STAILQ_INIT(&book[SELL][price]);
    }
    char *config, error[1024];
    const char *output = "{%s, \"streamId\": 2, \"producerId\": \"engine\", \"replica\": \"%s\"}";
    if (asprintf(&config, output, arguments[2], arguments[1]) < 0) err(1, "asprintf");
    if (aconn_sink_create(config, &sink, error, sizeof error) < 0) errx(1, "%s", error);
    free(config);
    aconn_source_t *source;
    if (asprintf(&config, "{%s, \"streamId\": 1}", arguments[2]) < 0) err(1, "asprintf");
    if (aconn_source_create(config, &source, error, sizeof error) < 0) errx(1, "%s", error);
    free(config);

    for (int is_open = 1; is_open;) {
        aconn_event_t events[BATCH];
        aconn_source_wait(source, WAIT_NANOS);
        const int32_t count = aconn_source_poll(source, events, BATCH);
        if (count < 0) {
            aconn_source_last_error(source, error, sizeof error);
            errx(1, "%s", error);
        }
        for (const aconn_event_t *event = events; is_open && event < events + count; event++) {
            if (event->kind == ACONN_EVENT_MESSAGE) is_open = take(event);
        }
    }
    publish("CLOSED");
    while (should_retry(aconn_sink_flush(sink, WAIT_NANOS))) continue;
    aconn_source_close(source);
    return aconn_sink_close(sink) < 0;
}
