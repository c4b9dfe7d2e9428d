/* ARCHIVE sources that select or order by value. Each is timed from the call to create until its replay has ended. */
#include "flow.h"
#include <stdio.h>

/* A term of 64 MiB holds TERM_MESSAGES of 32 bytes. A minute is of a feed that sends 1,000 each second. */
enum { TERM_MESSAGES = 1 << 20, MINUTE_MESSAGES = 60000 };

typedef struct {
    checker_t checker;
    int64_t last_value, nanos;
    bool has_fallen;
} replay_t;

static void replay(replay_t *seen, const run_t *run, const char *keys) {
    char json[1024], error[1024];
    snprintf(json, sizeof json,
        "{\"aeronDirectoryName\": \"%s\", \"streamId\": %d, \"mode\": \"ARCHIVE\", \"recordings\": \"ALL\", \"binaryMode\": true, "
        "\"fragmentLimit\": %d, %s}",
        run->directory, run->stream_id, FRAGMENT_LIMIT, keys);
    int64_t began = now_nanos();
    aconn_source_t *source;
    if (aconn_source_create(json, &source, error, sizeof error) < 0) fail("cannot create a source", error);
    _Alignas(64) aconn_event_t events[FRAGMENT_LIMIT];
    unsigned fruitless = 0;
    for (bool has_ended = false; !has_ended;) {
        int32_t count = aconn_source_poll(source, events, FRAGMENT_LIMIT);
        if (count < 0) fail("cannot read", aconn_status_name(count));
        if (count == 0) idle(&fruitless, 0);
        else fruitless = 0;
        for (int32_t i = 0; i < count; i++) {
            has_ended = events[i].kind == ACONN_EVENT_REPLAY_ENDED;
            if (events[i].kind != ACONN_EVENT_MESSAGE) continue;
            check(&seen->checker, events[i].data, events[i].length);
            seen->has_fallen |= events[i].value < seen->last_value;
            seen->last_value = events[i].value;
        }
    }
    seen->nanos = now_nanos() - began;
    aconn_source_close(source);
}

/* The publishers run at once. Each one's values rise by chance amounts, so nothing predicts whose message is next. */
void record_timeline(const subject_t *subject, const run_t *run) {
    flow_t *flow = new_flow(subject, run);
    int64_t values[MAX_SESSIONS] = {0};
    uint64_t chance = 1;
    for (int session = 0; session < run->sessions; session++) flow->senders[session] = subject->open_sender(run, run->stream_id);
    for (long batch = 0; batch < run->amount / BATCH; batch++) {
        int session = (int)(batch % run->sessions);
        for (int i = 0; i < BATCH; i++) {
            chance = chance * 6364136223846793005ULL + 1442695040888963407ULL;
            flow->messages[i].value = values[session] += (int64_t)(chance >> 54);
        }
        send_all(flow, session, BATCH);
    }
    close_flow(flow);
    printf("{}\n");
}

void measure_timeline(const subject_t *subject, const run_t *run) {
    replay_t seen = {0};
    replay(&seen, run, subject == &ACONN_MANY ? "\"publishers\": \"MANY\"" : "\"order\": \"VALUE\"");
    if (seen.checker.count != (uint64_t)run->amount) fail("check", "messages are missing");
    if (seen.has_fallen && subject != &ACONN_MANY) fail("check", "the values are out of order");
    printf("{\"rate\": %.0f, \"kib\": %ld}\n", (double)run->amount * 1e9 / (double)seen.nanos, status_kib("VmHWM: %ld"));
}

/* A search reads its last term from the start, so the minute begins in the middle of one whatever the recording's length. */
void measure_minute(const subject_t *subject, const run_t *run) {
    (void)subject;
    long from = run->amount * 5 / 8 / TERM_MESSAGES * TERM_MESSAGES + TERM_MESSAGES / 2;
    char keys[128];
    snprintf(keys, sizeof keys, "\"from\": %ld, \"until\": %ld", from, from + MINUTE_MESSAGES);
    replay_t seen = {.checker.next = {(uint64_t)from}};
    replay(&seen, run, keys);
    if (seen.checker.count != MINUTE_MESSAGES) fail("check", "the range is not a minute");
    printf("{\"whole\": %ld}\n", seen.nanos);
}
