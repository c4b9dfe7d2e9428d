/* Compiles only if the header's structs have the layout of ABI 1. Metrics may grow at the end. */
#include "aeron_connector.h"

#define FIELD(type, name, offset, size)                                                                                \
    _Static_assert(offsetof(type, name) == offset && sizeof(((type *)0)->name) == size, #type "." #name " has changed")

_Static_assert(sizeof(aconn_event_t) == 64 && _Alignof(aconn_event_t) == 8, "aconn_event_t has changed");
FIELD(aconn_event_t, data, 0, 8);
FIELD(aconn_event_t, length, 8, 4);
FIELD(aconn_event_t, kind, 12, 4);
FIELD(aconn_event_t, position, 16, 8);
FIELD(aconn_event_t, recording_id, 24, 8);
FIELD(aconn_event_t, value, 32, 8);
FIELD(aconn_event_t, session_id, 40, 4);
FIELD(aconn_event_t, stream_id, 44, 4);
FIELD(aconn_event_t, flags, 48, 4);
FIELD(aconn_event_t, reserved, 52, 12);

#if ACONN_ABI_MINOR >= 1
_Static_assert(ACONN_CHECKPOINT_MAX == 16384, "hosts have buffers of this size compiled in");
#endif

_Static_assert(sizeof(aconn_buffer_t) == 24 && _Alignof(aconn_buffer_t) == 8, "aconn_buffer_t has changed");
FIELD(aconn_buffer_t, data, 0, 8);
FIELD(aconn_buffer_t, length, 8, 8);
FIELD(aconn_buffer_t, value, 16, 8);

FIELD(aconn_sink_metrics_t, published_count, 0, 8);
FIELD(aconn_sink_metrics_t, dropped_count, 8, 8);
FIELD(aconn_sink_metrics_t, not_connected_retry_count, 16, 8);
FIELD(aconn_sink_metrics_t, published_bytes, 24, 8);
FIELD(aconn_sink_metrics_t, back_pressure_count, 32, 8);
FIELD(aconn_sink_metrics_t, unconfirmed_bytes, 40, 8);
FIELD(aconn_sink_metrics_t, reconnect_count, 48, 8);

FIELD(aconn_source_metrics_t, received_count, 0, 8);
FIELD(aconn_source_metrics_t, received_bytes, 8, 8);
FIELD(aconn_source_metrics_t, session_count, 16, 8);
FIELD(aconn_source_metrics_t, gap_count, 24, 8);
FIELD(aconn_source_metrics_t, reconnect_count, 32, 8);
FIELD(aconn_source_metrics_t, replayed_count, 40, 8);
FIELD(aconn_source_metrics_t, lag_bytes, 48, 8);
FIELD(aconn_source_metrics_t, state, 56, 8);
FIELD(aconn_source_metrics_t, invalid_utf8_count, 64, 8);
FIELD(aconn_source_metrics_t, skipped_count, 72, 8);
FIELD(aconn_source_metrics_t, unclean_count, 80, 8);
FIELD(aconn_source_metrics_t, fell_behind_count, 88, 8);
FIELD(aconn_source_metrics_t, passed_over_count, 96, 8);
