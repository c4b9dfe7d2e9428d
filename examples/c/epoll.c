/* One thread sleeps on a source and a timer. At each tick it sends an order, and it prints each that arrives. */
#define _GNU_SOURCE
#include <aeron_connector.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static const char CONFIG[] = "{\"streamId\": 1001, \"launchEmbeddedDriver\": true}";

/* The descriptor stays readable until a poll finds nothing. Returns the number of messages. */
static int drain(aconn_source_t *source) {
    aconn_event_t events[64];
    int messages = 0;
    for (int32_t count; (count = aconn_source_poll(source, events, 64)) != 0;) {
        if (count < 0) errx(1, "%s", aconn_status_name(count));
        for (const aconn_event_t *event = events; event < events + count; event++) {
            if (event->kind != ACONN_EVENT_MESSAGE) continue;
            printf("%.*s\n", (int)event->length, (const char *)event->data);
            messages++;
        }
    }
    return messages;
}

static void watch(int loop, int descriptor) {
    struct epoll_event interest = {.events = EPOLLIN, .data.fd = descriptor};
    if (epoll_ctl(loop, EPOLL_CTL_ADD, descriptor, &interest) != 0) err(1, "epoll_ctl");
}

int main(void) {
    char error[512];
    aconn_source_t *source;
    aconn_sink_t *sink;
    if (aconn_source_create(CONFIG, &source, error, sizeof error) < 0) errx(1, "%s", error);
    if (aconn_sink_create(CONFIG, &sink, error, sizeof error) < 0) errx(1, "%s", error);

    const int loop = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    const struct timespec tick = {.tv_nsec = 10000000};
    timerfd_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL);
    watch(loop, timer);
    watch(loop, aconn_source_fd(source));

    const char *orders[] = {"buy 100", "sell 40", "sell 60"};
    for (int sent = 0, received = 0; received < 3;) {
        struct epoll_event ready;
        uint64_t ticks;
        if (epoll_wait(loop, &ready, 1, -1) != 1) continue;
        if (ready.data.fd != timer) {
            received += drain(source);
        } else if (read(timer, &ticks, sizeof ticks) > 0 && sent < 3) {
            /* A loop must not wait, so an order that is refused goes at the next tick. */
            sent += aconn_sink_try_offer(sink, (const uint8_t *)orders[sent], strlen(orders[sent])) >= 0;
        }
    }
    aconn_source_close(source);
    return aconn_sink_close(sink) < 0;
}
