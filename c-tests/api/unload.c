/* Only for the host that uses dlopen. */
#define _GNU_SOURCE
#include "stream.h"

#include <dlfcn.h>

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
