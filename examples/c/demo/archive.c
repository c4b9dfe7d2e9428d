/*
 * Records a stream, kills its consumer part-way, and restarts it from its checkpoint.
 *
 * The consumer's work is to append each message's number to a journal. The checkpoint is in the same entry, so no
 * crash can store one without the other. The media driver is the one that AERON_DIR names, and has an Archive.
 */
#define _GNU_SOURCE
#include "numbered.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not the default streamId, 10: the Archive takes its requests there. The timeouts allow for its JVM to start. */
#define STREAM "\"streamId\": 1001, \"driverTimeoutMillis\": 60000, \"archive\": {\"timeoutMillis\": 60000}"

enum { KILL_AFTER = TOTAL / 5, SENT_BEFORE_KILL = TOTAL / 10 * 6, SENT_BEFORE_RESTART = TOTAL / 10 * 9 };

/* Both files are in the current directory. */
static const char JOURNAL[] = "journal", CAUGHT_UP_MARK[] = "caught-up";

struct entry {
    uint64_t number;
    int64_t recording_id, position;
};

static uint64_t journal_length(void) {
    struct stat facts;
    return stat(JOURNAL, &facts) == 0 ? (uint64_t)facts.st_size / sizeof(struct entry) : 0;
}

static aconn_source_t *resume(int journal, uint64_t length) {
    char checkpoint[128] = "", config[512];
    if (length > 0) {
        struct entry last;
        if (pread(journal, &last, sizeof last, (off_t)((length - 1) * sizeof last)) != sizeof last) err(1, JOURNAL);
        snprintf(checkpoint, sizeof checkpoint, ", \"recordingId\": %" PRId64 ", \"startPosition\": %" PRId64,
                 last.recording_id, last.position);
        printf("consumer: resuming from recording %" PRId64 ", position %" PRId64 "\n", last.recording_id,
               last.position);
    } else {
        puts("consumer: no checkpoint, so starting at the beginning");
    }
    snprintf(config, sizeof config, "{" STREAM ", \"mode\": \"CATCH_UP\", \"binaryMode\": true%s}", checkpoint);
    return open_source(config);
}

static void consume(void) {
    const int journal = open(JOURNAL, O_RDWR | O_CREAT | O_APPEND, 0600);
    const uint64_t length = journal_length();
    /* A kill may have left part of an entry. */
    if (journal < 0 || ftruncate(journal, (off_t)(length * sizeof(struct entry))) != 0) err(1, JOURNAL);
    aconn_source_t *source = resume(journal, length);

    aconn_event_t events[BATCH];
    struct entry entries[BATCH];
    for (uint64_t number = 0; number != TOTAL - 1;) {
        const int32_t count = receive(source, events);
        size_t filled = 0;
        for (const aconn_event_t *event = events; event < events + count; event++) {
            if (event->kind == ACONN_EVENT_MESSAGE) {
                number = number_of(event);
                entries[filled++] = (struct entry){number, event->recording_id, event->position};
            } else if (event->kind == ACONN_EVENT_CAUGHT_UP && close(creat(CAUGHT_UP_MARK, 0600)) != 0) {
                err(1, CAUGHT_UP_MARK);
            }
        }
        if (write(journal, entries, filled * sizeof *entries) != (ssize_t)(filled * sizeof *entries)) err(1, JOURNAL);
    }

    aconn_source_metrics_t metrics;
    aconn.source_metrics(source, &metrics, sizeof metrics);
    printf("consumer: read %" PRIu64 " messages from the Archive and %" PRIu64 " live\n", metrics.replayed_count,
           metrics.received_count - metrics.replayed_count);
    aconn.source_close(source);
}

static pid_t start_consumer(const char *library) {
    unlink(CAUGHT_UP_MARK);
    const pid_t consumer = fork();
    if (consumer < 0) err(1, "fork");
    if (consumer > 0) return consumer;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl("/proc/self/exe", "consumer", library, "consume", (char *)NULL);
    _exit(127);
}

static int is_part_way(void) { return journal_length() >= KILL_AFTER; }
static int has_caught_up(void) { return access(CAUGHT_UP_MARK, F_OK) == 0; }

static void await(pid_t consumer, int (*is_reached)(void)) {
    for (const double deadline = now_seconds() + PATIENCE_SECONDS; !is_reached(); usleep(500)) {
        if (waitpid(consumer, NULL, WNOHANG) != 0) errx(1, "the consumer ended early");
        if (now_seconds() > deadline) errx(1, "the consumer is stuck after %" PRIu64 " messages", journal_length());
    }
}

static void audit_journal(void) {
    FILE *journal = fopen(JOURNAL, "rb");
    if (!journal) err(1, JOURNAL);
    uint64_t count = 0;
    for (struct entry entry; fread(&entry, sizeof entry, 1, journal) == 1; count++) {
        if (entry.number != count) errx(1, "journal entry %" PRIu64 " holds message %" PRIu64, count, entry.number);
    }
    fclose(journal);
    if (count != TOTAL) errx(1, "the journal holds %" PRIu64 " messages, not %d", count, TOTAL);
    printf("Caught up: the journal holds all %d messages in order, with nothing missing or repeated.\n", TOTAL);
}

static void direct(const char *library) {
    aconn_sink_t *sink = open_sink("{" STREAM ", \"record\": true}");
    publish(sink, 0, SENT_BEFORE_KILL);
    printf("Recorded %d messages.\n", SENT_BEFORE_KILL);

    pid_t consumer = start_consumer(library);
    await(consumer, is_part_way);
    kill(consumer, SIGKILL);
    waitpid(consumer, NULL, 0);
    printf("Killed the consumer with SIGKILL after %" PRIu64 " messages.\n", journal_length());

    publish(sink, SENT_BEFORE_KILL, SENT_BEFORE_RESTART);
    printf("Recorded %d more while it was down.\n", SENT_BEFORE_RESTART - SENT_BEFORE_KILL);

    consumer = start_consumer(library);
    await(consumer, has_caught_up);
    printf("The consumer has joined the live stream. Sending the last %d.\n", TOTAL - SENT_BEFORE_RESTART);
    publish(sink, SENT_BEFORE_RESTART, TOTAL);

    int status;
    if (waitpid(consumer, &status, 0) != consumer || status != 0) errx(1, "the consumer failed");
    if (aconn.sink_close(sink) < 0) errx(1, "the sink closed with messages unrecorded");
    audit_journal();
}

int main(int argc, char **argv) {
    const int is_consumer = argc == 3 && strcmp(argv[2], "consume") == 0;
    if (argc != 2 && !is_consumer) errx(2, "usage: archive LIBRARY [consume]");
    setvbuf(stdout, NULL, _IOLBF, 0);
    load_library(argv[1]);
    if (is_consumer) {
        consume();
    } else {
        direct(argv[1]);
    }
    return 0;
}
