/* Handles on the test's embedded driver. Any failure fails the test. */
#ifndef STREAM_H
#define STREAM_H

#include "check.h"
#include "library.h"

#include <string.h>

/* A string as the data and length of an offer. */
#define TEXT(string) (const uint8_t *)(string), strlen(string)

struct stream {
    aconn_source_t *source;
    aconn_sink_t *sink;
};

/* `extra` is as for embedded_config. */
aconn_source_t *new_source(const char *extra);
aconn_sink_t *new_sink(const char *extra);

/* A source and a sink that have found each other. The SESSION_JOINED event has been read. */
struct stream open_stream(const char *source_extra, const char *sink_extra);
/* Checks that nothing was lost. */
void close_stream(struct stream stream);

/* The next event, which stays lent. */
aconn_event_t next_event(aconn_source_t *source);
/* Checks that the next event is this message. */
aconn_event_t expect_message(aconn_source_t *source, const char *text);
/* Sends one message, and checks that it is the next to arrive. */
void expect_working(struct stream stream);

/* Both are valid until either is called again. */
const char *sink_error(const aconn_sink_t *sink);
const char *source_error(const aconn_source_t *source);

aconn_sink_metrics_t sink_metrics(const aconn_sink_t *sink);
aconn_source_metrics_t source_metrics(const aconn_source_t *source);

#endif
