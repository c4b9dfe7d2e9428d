/* Reads one run per line, `SUBJECT KIND SIZE AMOUNT STREAM_ID CHANNEL SESSIONS PACE`, and prints one line of JSON. */
#include "worker.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const subject_t *const SUBJECTS[] = {&AERON, &AERON_REPLAY, &RING, &PIPE, &ACONN_BATCH, &ACONN_SINGLE,
    &ACONN_DESCRIPTOR, &ACONN_REPLAY, &ACONN_RECORDED, &ACONN_CATCH_UP, &ACONN_MANY, &ACONN_VALUED, &ACONN_PRODUCER,
    &ACONN_STAMPED, &ACONN_RANGE, &ACONN_GATHERING, &ACONN_EMBEDDED, &ACONN_ONCE_RECORDED, &AERON_RECORDED, &SOCKETS,
    &SYNCED_SOCKETS};

static const struct {
    const char *name;
    void (*measure)(const subject_t *, const run_t *);
} KINDS[] = {{"throughput", measure_throughput}, {"mixed", measure_mixed_throughput}, {"rtt", measure_round_trip},
    {"empty", measure_empty_poll}, {"record", make_recording}, {"replay", measure_replay},
    {"waking", measure_waking}, {"cost", measure_read_cost}, {"token", measure_token},
    {"empty-recordings", measure_empty_recordings}, {"churn", measure_churn}, {"range", measure_range},
    {"record-timeline", record_timeline}, {"timeline", measure_timeline}, {"minute", measure_minute},
    {"resuming", measure_resuming}, {"record-streams", record_streams}, {"following", start_following},
    {"noticing", measure_noticing}, {"quiet-rtt", measure_quiet_round_trip}, {"flush", measure_quiet_flush},
    {"delivery", measure_quiet_delivery}, {"rest", measure_rest}, {"rest-with-handles", measure_rest_with_handles},
    {"receipts", measure_receipts},
    {"echoes", measure_echoes}, {"echo", measure_echo}, {"join", join_cluster}, {"election", measure_election},
    {"idle", measure_idle}, {"outage", measure_outage}, {"recovery", measure_recovery}};

void fail(const char *doing, const char *cause) {
    fprintf(stderr, "%s: %s\n", doing, cause);
    exit(1);
}

int64_t nanos_of(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time) != 0) fail("cannot read", "a clock");
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int64_t now_nanos(void) { return nanos_of(CLOCK_MONOTONIC); }

void sleep_nanos(long nanos) { nanosleep(&(struct timespec){nanos / 1000000000, nanos % 1000000000}, NULL); }

pthread_t start_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0) fail("cannot start", "a thread");
    return thread;
}

void pause_or_fail(int64_t since, const char *awaited) {
    if (now_nanos() - since > GIVE_UP_NANOS) fail("timed out", awaited);
    sleep_nanos(200000);
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage", "worker AERON_DIR");
    char line[512];
    while (fgets(line, sizeof line, stdin)) {
        run_t run = {.directory = argv[1]};
        int fields = sscanf(line, "%31s %31s %d %ld %d %255s %d %ld", run.subject, run.kind, &run.size, &run.amount,
            &run.stream_id, run.channel, &run.sessions, &run.pace);
        if (fields < 8 || run.size < 8 || run.sessions < 1 || run.sessions > MAX_SESSIONS) fail("bad run", line);
        size_t subject = 0, subjects = sizeof SUBJECTS / sizeof *SUBJECTS, kind = 0, kinds = sizeof KINDS / sizeof *KINDS;
        while (subject < subjects && strcmp(SUBJECTS[subject]->name, run.subject) != 0) subject++;
        while (kind < kinds && strcmp(KINDS[kind].name, run.kind) != 0) kind++;
        if (subject == subjects || kind == kinds) fail("unknown subject or kind", line);
        KINDS[kind].measure(SUBJECTS[subject], &run);
        close_aeron_client();
        fflush(stdout);
    }
    return 0;
}
