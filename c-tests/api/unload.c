/* Only for the host that uses dlopen. */
#define _GNU_SOURCE
#include "stream.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/stat.h>

TEST(handles_survive_dlclose) {
    const struct stream stream = open_stream("", "");
    CHECK_EQUAL(dlclose(aconn.handle), 0);
    CHECK(dlopen(LIBRARY_PATH, RTLD_NOW | RTLD_NOLOAD) != NULL);
    attach_library();
    expect_working(stream);
    close_stream(stream);
}

TEST(exit_after_dlclose_with_handles_open) {
    static struct stream stream;
    stream = open_stream("", "");
    expect_working(stream);
    CHECK_EQUAL(dlclose(aconn.handle), 0);
}

TEST(a_host_can_reload_between_uses) {
    for (int i = 0; i < 3; i++) {
        const struct stream stream = open_stream("", "");
        expect_working(stream);
        close_stream(stream);
        CHECK_EQUAL(dlclose(aconn.handle), 0);
        attach_library();
    }
}

static int thread_count(void) {
    struct stat tasks;
    CHECK_EQUAL(stat("/proc/self/task", &tasks), 0);
    return (int)tasks.st_nlink - 2;
}

TEST(the_last_close_leaves_no_thread) {
    const int before = thread_count();
    aconn_sink_t *sink = new_sink(", \"offerTimeoutNanos\": 0");
    CHECK_EQUAL(aconn.sink_offer(sink, TEXT("logged")), ACONN_NOT_CONNECTED);
    CHECK(thread_count() > before);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    CHECK_EQUAL(dlclose(aconn.handle), 0);
    /* The kernel lists a thread for a moment after it was joined. The runner has the deadline. */
    while (thread_count() != before) sched_yield();
}
