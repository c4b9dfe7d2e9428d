/* The library's functions as a table, for a host that loads it at run time. */
#ifndef LIBRARY_H
#define LIBRARY_H

#include <aeron_connector.h>

#define LIBRARY_FUNCTIONS(X)                                                                                           \
    X(abi_version) X(version) X(status_name) X(set_log_handler)                                                        \
    X(source_create) X(source_start_complete) X(source_poll) X(source_wait)                                            \
    X(source_metrics) X(source_last_error) X(source_close)                                                             \
    X(sink_create) X(sink_await_connected) X(sink_offer) X(sink_try_offer) X(sink_offer_batch)                         \
    X(sink_claim) X(sink_commit) X(sink_abort) X(sink_flush) X(sink_metrics) X(sink_last_error) X(sink_close)         \
    X(sink_offer_value) X(sink_resume_value) X(source_checkpoint)

#define DECLARE(name) __typeof__(aconn_##name) *name;
extern struct library {
    LIBRARY_FUNCTIONS(DECLARE)
    void *handle; /* from dlopen */
} aconn;
#undef DECLARE

/* Fills in `aconn`, or exits with the reason. */
void load_library(const char *path);

#endif
