/* Numbered messages, for both demos. Any failure ends the program with its cause. */
#ifndef NUMBERED_H
#define NUMBERED_H

#include "library.h"

enum { TOTAL = 1000000, BATCH = 64, MESSAGE_BYTES = 32, PATIENCE_SECONDS = 60 };

double now_seconds(void);

aconn_sink_t *open_sink(const char *config);
aconn_source_t *open_source(const char *config);

/* Publishes the numbers from `first` up to `end` in batches, and waits until they are read or recorded. */
void publish(aconn_sink_t *sink, uint64_t first, uint64_t end);

/* Returns how many events it wrote. With none at hand, it waits for one and returns 0. */
int32_t receive(aconn_source_t *source, aconn_event_t events[BATCH]);

/* Checks a message's every byte, and returns its number. */
uint64_t number_of(const aconn_event_t *message);

#endif
