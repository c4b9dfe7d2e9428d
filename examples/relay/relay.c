/*
 * Copies one stream to another, each message exactly once, however often it is killed. See docs/exactly-once.md.
 *
 *     relay relay.state '"streamId": 1001' '"streamId": 1002'
 *
 * The last two arguments are the configuration keys that say where its input and its output are.
 */
#define _GNU_SOURCE
#include <aeron_connector.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 64, SAVE_EVERY = 1000 };
static const int64_t WAIT_NANOS = 100000000;

/* With copyPayloads, a pause of any length cannot spoil a message between its poll and its offer. */
#define INPUT "\"mode\": \"CATCH_UP\", \"deliver\": \"RECORDED\", \"recordings\": \"ALL\", \"awaitRecording\": true, " \
              "\"binaryMode\": true, \"copyPayloads\": true"
#define OUTPUT "\"record\": true, \"producerId\": \"relay\""

/* The input up to `token` gave the outputs 1 to `number`. An engine would keep the rest of its state here too. */
struct state {
    int64_t number;
    char token[ACONN_CHECKPOINT_MAX];
};

static void load(const char *path, struct state *state) {
    *state = (struct state){0};
    FILE *file = fopen(path, "r");
    if (!file && errno == ENOENT) return;
    if (!file) err(1, "%s", path);
    if (fscanf(file, "%" SCNd64 " %16383s", &state->number, state->token) != 2) errx(1, "%s is damaged", path);
    fclose(file);
}

/* Replaces the file whole, so that no crash can store the number without its token. */
static void store(const char *path, const struct state *state) {
    char *draft;
    if (asprintf(&draft, "%s.tmp", path) < 0) err(1, "asprintf");
    const int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (file < 0 || dprintf(file, "%" PRId64 " %s\n", state->number, state->token) < 0) err(1, "%s", draft);
    if (fsync(file) != 0 || close(file) != 0 || rename(draft, path) != 0) err(1, "%s", path);
    free(draft);
}

/* It naps, since a sink that is reconnecting refuses at once. */
static int should_retry(int64_t result) {
    if (result >= 0 || result <= -100) return 0;
    usleep(10000);
    return 1;
}

/* Relays until a handle fails. */
static int32_t relay(const char *path, struct state *state, aconn_source_t *source, aconn_sink_t *sink) {
    aconn_event_t events[BATCH];
    for (int64_t stored = state->number;;) {
        const int32_t waited = aconn_source_wait(source, WAIT_NANOS);
        const int32_t count = aconn_source_poll(source, events, BATCH);
        if (count < 0) return count;

        int64_t result;
        for (const aconn_event_t *event = events; event < events + count; event++) {
            if (event->kind == ACONN_EVENT_MESSAGE_SKIPPED) errx(1, "an input is longer than maxMessageBytes");
            if (event->kind != ACONN_EVENT_MESSAGE) continue;
            /* The same input gets the same number in every run, and the sink drops those that are recorded. */
            state->number++;
            do result = aconn_sink_offer_value(sink, event->data, event->length, state->number);
            while (should_retry(result));
            if (result < 0) return (int32_t)result;
        }

        if (state->number - stored < (waited == ACONN_TIMED_OUT ? 1 : SAVE_EVERY)) continue;
        /* Take a token, flush, and only then store: the state is never ahead of the recorded output. */
        result = aconn_source_checkpoint(source, (uint32_t)count, state->token, sizeof state->token);
        if (result < 0) return (int32_t)result;
        do result = aconn_sink_flush(sink, WAIT_NANOS);
        while (should_retry(result));
        if (result < 0) return (int32_t)result;
        store(path, state);
        stored = state->number;
    }
}

/* One life, from the stored state. Returns whether another could do better. */
static int live(const char *path, const char *input, const char *output) {
    static struct state state;
    load(path, &state);
    char *source_config, *sink_config, error[1024];
    const char *format = *state.token ? "{" INPUT ", %s, \"checkpoint\": \"%s\"}" : "{" INPUT ", %s}";
    if (asprintf(&source_config, format, input, state.token) < 0) err(1, "asprintf");
    if (asprintf(&sink_config, "{" OUTPUT ", %s}", output) < 0) err(1, "asprintf");

    aconn_source_t *source = NULL;
    aconn_sink_t *sink = NULL;
    int32_t status = aconn_sink_create(sink_config, &sink, error, sizeof error);
    if (status >= 0) status = aconn_source_create(source_config, &source, error, sizeof error);
    int is_curable = status == ACONN_DRIVER_LOST || status == ACONN_ARCHIVE_FAILED;
    if (status >= 0) {
        int64_t recorded = 0;
        aconn_sink_resume_value(sink, &recorded);
        /* The outputs in between came of inputs before the token, so going on would leave a hole. */
        if (recorded < state.number) errx(1, "the output ends at %" PRId64 ", before %" PRId64, recorded, state.number);
        printf("relay: resuming after input %" PRId64 ", with %" PRId64 " recorded\n", state.number, recorded);

        status = relay(path, &state, source, sink);
        is_curable = status == ACONN_SEQUENCE_LOST;
        if (aconn_source_poll(source, NULL, 0) < 0) {
            aconn_source_last_error(source, error, sizeof error);
        } else {
            aconn_sink_last_error(sink, error, sizeof error);
        }
    }
    warnx("%s: %s", aconn_status_name(status), error);
    aconn_source_close(source);
    aconn_sink_close(sink);
    free(source_config);
    free(sink_config);
    return is_curable;
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: relay STATE_FILE INPUT_KEYS OUTPUT_KEYS");
    setvbuf(stdout, NULL, _IOLBF, 0);
    while (live(argv[1], argv[2], argv[3])) sleep(1);
    return 1;
}
