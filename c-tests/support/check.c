#define _GNU_SOURCE
#include "check.h"

#include <err.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TESTS = 256, DEADLINE_SECONDS = 120 };

static struct test {
    const char *suite, *name;
    void (*body)(void);
} tests[MOST_TESTS], *current;
static int test_count;
static char directory[64];

void register_test(const char *file, const char *name, void (*body)(void)) {
    if (test_count == MOST_TESTS) errx(2, "raise MOST_TESTS");
    tests[test_count++] = (struct test){basename(file), name, body};
}

void check_equal(const char *file, int line, const char *expression, int64_t actual, int64_t expected) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, expression, actual, expected);
    _exit(1);
}

void check_contains(const char *file, int line, const char *text, const char *part) {
    if (strstr(text, part)) return;
    fprintf(stderr, "%s:%d: \"%s\" is not in \"%s\"\n", file, line, part, text);
    _exit(1);
}

int run_in_child(void (*body)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(DEADLINE_SECONDS);
        body();
        exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child) err(2, "cannot run a child process");
    return status;
}

const char *driver_directory(void) { return directory; }

const char *embedded_config(const char *extra) {
    static char config[1024];
    snprintf(config, sizeof config,
             "{\"aeronDirectoryName\": \"%s\", \"launchEmbeddedDriver\": true, \"streamId\": 7%s}", directory, extra);
    return config;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void run_current(void) {
    attach_library();
    current->body();
}

static int current_passes(void) {
    char scratch[] = "/dev/shm/aconn-test-XXXXXX";
    if (!mkdtemp(scratch)) err(2, "%s", scratch);
    snprintf(directory, sizeof directory, "%s/driver", scratch);
    /* A handle that names no directory must not find a driver of the machine's. */
    setenv("AERON_DIR", directory, 1);
    const int status = run_in_child(run_current);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    fprintf(stderr, "%s %s%s%s\n", status ? "FAILED" : "ok", current->name, WIFSIGNALED(status) ? ": " : "",
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
    return status == 0;
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: %s (FILE | TEST)", argv[0]);
    int ran = 0, passed = 0;
    for (current = tests; current < tests + test_count; current++) {
        if (strcmp(argv[1], current->suite) != 0 && strcmp(argv[1], current->name) != 0) continue;
        ran++;
        passed += current_passes();
    }
    if (ran == 0) errx(2, "no test matches %s", argv[1]);
    return passed != ran;
}
