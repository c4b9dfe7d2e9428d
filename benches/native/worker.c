/* Reads one run per line, `SUBJECT KIND SIZE AMOUNT STREAM_ID CHANNEL SESSIONS PACE`, and prints one line of JSON. */
#include "worker.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const subject_t *const SUBJECTS[] = {&AERON, &AERON_REPLAY, &RING, &PIPE, &ACONN_BATCH, &ACONN_SINGLE,
    &ACONN_DESCRIPTOR, &ACONN_REPLAY, &ACONN_RECORDED, &ACONN_CATCH_UP, &ACONN_MANY, &ACONN_VALUED, &ACONN_PRODUCER,
    &ACONN_STAMPED, &ACONN_RANGE, &ACONN_GATHERING};

static const struct {
    const char *name;
    void (*measure)(const subject_t *, const run_t *);
} KINDS[] = {{"throughput", measure_throughput}, {"mixed", measure_mixed_throughput}, {"rtt", measure_round_trip},
    {"empty", measure_empty_poll}, {"record", make_recording}, {"replay", measure_replay},
    {"waking", measure_waking}, {"cost", measure_read_cost}, {"token", measure_token},
    {"empty-recordings", measure_empty_recordings}, {"churn", measure_churn}, {"range", measure_range},
    {"resuming", measure_resuming}, {"record-streams", record_streams}, {"following", start_following},
    {"noticing", measure_noticing},
    {"echoes", measure_echoes}, {"echo", measure_echo}, {"join", join_cluster}, {"election", measure_election},
    {"idle", measure_idle}, {"outage", measure_outage}, {"recovery", measure_recovery}};

void fail(const char *doing, const char *cause) {
    fprintf(stderr, "%s: %s\n", doing, cause);
    exit(1);
}

int64_t now_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void pause_or_fail(int64_t since, const char *awaited) {
    if (now_nanos() - since > 30000000000LL) fail("timed out", awaited);
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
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
