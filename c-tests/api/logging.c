#define _GNU_SOURCE
#include "stream.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

struct drops {
    int count;
    int32_t level;
    char text[1024];
};

static void note_drop(void *context, int32_t level, const char *text) {
    struct drops *drops = context;
    if (!strstr(text, "dropped a message")) return;
    drops->count++;
    drops->level = level;
    snprintf(drops->text, sizeof drops->text, "%s", text);
}

static void *drop_messages(void *unused) {
    aconn_sink_t *sink = new_sink(", \"name\": \"orders %s\\nsecond line\", \"offerTimeoutNanos\": 0");
    for (int i = 0; i < 100; i++) CHECK_EQUAL(aconn.sink_offer(sink, TEXT("x")), ACONN_NOT_CONNECTED);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    return unused;
}

/* What drop_messages writes to stderr. */
static const char *stderr_of_drops(void) {
    static char text[4096];
    FILE *capture = tmpfile();
    const int original = dup(STDERR_FILENO);
    CHECK(capture && dup2(fileno(capture), STDERR_FILENO) >= 0);
    drop_messages(NULL);
    CHECK(dup2(original, STDERR_FILENO) >= 0);
    rewind(capture);
    text[fread(text, 1, sizeof text - 1, capture)] = '\0';
    fclose(capture);
    return text;
}

TEST(a_flood_of_drops_is_one_line_for_the_handler) {
    struct drops drops = {0};
    CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, INT32_MAX), ACONN_OK);
    CHECK_EQUAL(strlen(stderr_of_drops()), 0);
    CHECK_EQUAL(drops.count, 1);
    CHECK_EQUAL(drops.level, ACONN_LOG_WARN);
    CHECK_CONTAINS(drops.text, "orders %s\\nsecond line");
}

TEST(levels_above_the_maximum_are_left_out) {
    struct drops drops = {0};
    for (int32_t level = ACONN_LOG_OFF; level <= ACONN_LOG_WARN; level++) {
        CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, level), ACONN_OK);
        drop_messages(NULL);
        CHECK_EQUAL(drops.count, level == ACONN_LOG_WARN);
    }
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, -1), ACONN_INVALID_ARGUMENT);
    drop_messages(NULL);
    CHECK_EQUAL(drops.count, 2);
}

TEST(with_no_handler_warnings_go_to_stderr) {
    struct drops drops = {0};
    CHECK_CONTAINS(stderr_of_drops(), "dropped a message");
    CHECK_EQUAL(aconn.set_log_handler(note_drop, &drops, ACONN_LOG_WARN), ACONN_OK);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_WARN), ACONN_OK);
    CHECK_CONTAINS(stderr_of_drops(), "dropped a message");
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_OFF), ACONN_OK);
    CHECK_EQUAL(strlen(stderr_of_drops()), 0);
    CHECK_EQUAL(drops.count, 0);
}

static sem_t handler_entered;

static void dawdle(void *has_returned, int32_t level, const char *text) {
    (void)level, (void)text;
    sem_post(&handler_entered);
    usleep(100000);
    __atomic_store_n((int *)has_returned, 1, __ATOMIC_SEQ_CST);
}

TEST(replacing_a_handler_waits_until_it_has_returned) {
    int has_returned = 0;
    pthread_t dropper;
    CHECK_EQUAL(sem_init(&handler_entered, 0, 0), 0);
    CHECK_EQUAL(aconn.set_log_handler(dawdle, &has_returned, ACONN_LOG_WARN), ACONN_OK);
    CHECK_EQUAL(pthread_create(&dropper, NULL, drop_messages, NULL), 0);
    CHECK_EQUAL(sem_wait(&handler_entered), 0);
    CHECK_EQUAL(aconn.set_log_handler(NULL, NULL, ACONN_LOG_OFF), ACONN_OK);
    CHECK(__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST));
    CHECK_EQUAL(pthread_join(dropper, NULL), 0);
}
