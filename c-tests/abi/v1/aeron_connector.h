/* The header of ABI 1.0 without its comments, as the first hosts were compiled against it. Never edit it. */
#ifndef AERON_CONNECTOR_H
#define AERON_CONNECTOR_H
#include <stddef.h>
#include <stdint.h>
typedef struct aconn_source aconn_source_t;
typedef struct aconn_sink aconn_sink_t;
typedef struct aconn_event aconn_event_t;
typedef struct aconn_buffer aconn_buffer_t;
typedef struct aconn_source_metrics_record aconn_source_metrics_t;
typedef struct aconn_sink_metrics_record aconn_sink_metrics_t;
#define ACONN_ABI_MAJOR 1
#define ACONN_ABI_MINOR 0
#define ACONN_LOG_OFF 0
#define ACONN_LOG_ERROR 1
#define ACONN_LOG_WARN 2
#define ACONN_LOG_INFO 3
#define ACONN_LOG_DEBUG 4
#define ACONN_OK 0
#define ACONN_NOT_CONNECTED -1
#define ACONN_BACK_PRESSURED -2
#define ACONN_RECONNECTING -3
#define ACONN_TIMED_OUT -4
#define ACONN_NOT_RECORDING -5
#define ACONN_INVALID_ARGUMENT -100
#define ACONN_INVALID_CONFIG -101
#define ACONN_TOO_LARGE -102
#define ACONN_INVALID_STATE -103
#define ACONN_UNSUPPORTED -104
#define ACONN_DATA_LOST -105
#define ACONN_DRIVER_REFUSED -106
#define ACONN_DRIVER_LOST -200
#define ACONN_MAX_POSITION -201
#define ACONN_ARCHIVE_FAILED -202
#define ACONN_NO_RECORDING -203
#define ACONN_AMBIGUOUS_RECORDING -204
#define ACONN_BAD_CHECKPOINT -205
#define ACONN_PANIC -206
#define ACONN_EVENT_MESSAGE 0
#define ACONN_EVENT_SESSION_JOINED 1
#define ACONN_EVENT_SESSION_LEFT 2
#define ACONN_EVENT_GAP 3
#define ACONN_EVENT_CAUGHT_UP 4
#define ACONN_EVENT_REPLAY_ENDED 5
#define ACONN_EVENT_DISCONNECTED 6
#define ACONN_EVENT_RECONNECTED 7
#define ACONN_EVENT_FELL_BEHIND 8
#define ACONN_EVENT_MESSAGE_SKIPPED 9
#define ACONN_FLAG_REPLAYED 1
#define ACONN_FLAG_INVALID_UTF8 2
#define ACONN_FLAG_UNCLEAN 4
#define ACONN_FLAG_BATCH_SUSPECT 8
#define ACONN_STATE_LIVE 1
#define ACONN_STATE_REPLAYING 2
#define ACONN_STATE_ENDED 3
#define ACONN_STATE_RECONNECTING 4
#define ACONN_STATE_FAILED 5
struct aconn_sink;
struct aconn_source;
struct aconn_buffer {
  const uint8_t *data;
  size_t length;
  int64_t value;
};
struct aconn_sink_metrics_record {
  uint64_t published_count;
  uint64_t dropped_count;
  uint64_t not_connected_retry_count;
  uint64_t published_bytes;
  uint64_t back_pressure_count;
  uint64_t unconfirmed_bytes;
  uint64_t reconnect_count;
};
struct aconn_event {
  const uint8_t *data;
  uint32_t length;
  uint32_t kind;
  int64_t position;
  int64_t recording_id;
  int64_t value;
  int32_t session_id;
  int32_t stream_id;
  uint32_t flags;
  uint32_t reserved[3];
};
struct aconn_source_metrics_record {
  uint64_t received_count;
  uint64_t received_bytes;
  uint64_t session_count;
  uint64_t gap_count;
  uint64_t reconnect_count;
  uint64_t replayed_count;
  uint64_t lag_bytes;
  uint64_t state;
  uint64_t invalid_utf8_count;
  uint64_t skipped_count;
  uint64_t unclean_count;
  uint64_t fell_behind_count;
  uint64_t passed_over_count;
};
#ifdef __cplusplus
extern "C" {
#endif
uint32_t aconn_abi_version(void);
const char *aconn_version(void);
const char *aconn_status_name(int32_t status);
int32_t aconn_set_log_handler(void (*handler)(void *context, int32_t level, const char *text),
                              void *context,
                              int32_t max_level);
int32_t aconn_sink_create(const char *config_json, struct aconn_sink **out, char *error, size_t error_capacity);
int32_t aconn_sink_await_connected(struct aconn_sink *sink, int64_t timeout_nanos);
int64_t aconn_sink_offer(struct aconn_sink *sink, const uint8_t *data, size_t length);
int64_t aconn_sink_try_offer(struct aconn_sink *sink, const uint8_t *data, size_t length);
int32_t aconn_sink_offer_batch(struct aconn_sink *sink, const struct aconn_buffer *messages, uint32_t count);
int32_t aconn_sink_claim(struct aconn_sink *sink, size_t length, uint8_t **out);
int64_t aconn_sink_commit(struct aconn_sink *sink);
int32_t aconn_sink_abort(struct aconn_sink *sink);
int32_t aconn_sink_flush(struct aconn_sink *sink, int64_t timeout_nanos);
int32_t aconn_sink_metrics(const struct aconn_sink *sink, struct aconn_sink_metrics_record *out, size_t size);
int32_t aconn_sink_last_error(const struct aconn_sink *sink, char *text, size_t capacity);
int32_t aconn_sink_close(struct aconn_sink *sink);
int32_t aconn_source_create(const char *config_json, struct aconn_source **out, char *error, size_t error_capacity);
int32_t aconn_source_start_complete(struct aconn_source *source);
int32_t aconn_source_poll(struct aconn_source *source, struct aconn_event *events, uint32_t capacity);
int32_t aconn_source_wait(struct aconn_source *source, int64_t timeout_nanos);
int32_t aconn_source_metrics(const struct aconn_source *source, struct aconn_source_metrics_record *out, size_t size);
int32_t aconn_source_last_error(const struct aconn_source *source, char *text, size_t capacity);
int32_t aconn_source_close(struct aconn_source *source);
#ifdef __cplusplus
}
#endif
#endif
