#include "stream.h"

#include <stdio.h>
#include <stdlib.h>

enum { CONFIG_LIMIT = 64 * 1024 };

static void expect_refused(const char *config, int32_t status, const char *cause) {
    char error[1024];
    aconn_source_t *source = (aconn_source_t *)error;
    CHECK_EQUAL(aconn.source_create(config, &source, error, sizeof error), status);
    CHECK_CONTAINS(error, cause);
    aconn_sink_t *sink = (aconn_sink_t *)error;
    CHECK_EQUAL(aconn.sink_create(config, &sink, error, sizeof error), status);
    CHECK_CONTAINS(error, cause);
    CHECK(source == NULL && sink == NULL);
}

TEST(null_arguments_are_refused) {
    char error[256];
    expect_refused(NULL, ACONN_INVALID_ARGUMENT, "config_json is NULL");
    CHECK_EQUAL(aconn.source_create(embedded_config(""), NULL, error, sizeof error), ACONN_INVALID_ARGUMENT);
    CHECK_CONTAINS(error, "out is NULL");
    CHECK_EQUAL(aconn.sink_create(NULL, NULL, NULL, sizeof error), ACONN_INVALID_ARGUMENT);
}

TEST(malformed_json_is_refused) {
    const char *not_objects[] = {"", " ", "null", "[]", "7", "aeron:ipc", "\xff\xfe{"};
    for (size_t i = 0; i < sizeof not_objects / sizeof *not_objects; i++) {
        expect_refused(not_objects[i], ACONN_INVALID_CONFIG, "one JSON object");
    }
    const char *broken[] = {"{", "{\"streamId\": 7,}", "{'streamId': 7}", "{} {}", "{\"name\": \"\xff\"}"};
    for (size_t i = 0; i < sizeof broken / sizeof *broken; i++) {
        expect_refused(broken[i], ACONN_INVALID_CONFIG, "malformed JSON");
    }
}

TEST(a_bad_setting_is_named) {
    expect_refused("{\"streamID\": 7}", ACONN_INVALID_CONFIG, "streamID");
    expect_refused("{\"streamId\": 0}", ACONN_INVALID_CONFIG, "streamId");
    expect_refused("{\"streamId\": 2147483648}", ACONN_INVALID_CONFIG, "streamId");
    expect_refused("{\"streamId\": 7, \"streamId\": 8}", ACONN_INVALID_CONFIG, "streamId");
    expect_refused("{\"launchEmbeddedDriver\": []}", ACONN_INVALID_CONFIG, "launchEmbeddedDriver");
    expect_refused("{\"channel\": \"ipc\"}", ACONN_INVALID_CONFIG, "channel");
    expect_refused("{\"a\\u0000b\": 1}", ACONN_INVALID_CONFIG, "a\\0b");
}

TEST(a_missing_driver_is_a_status) {
    expect_refused("{\"driverTimeoutMillis\": 100}", ACONN_DRIVER_LOST, driver_directory());
}

TEST(a_config_may_have_a_byte_order_mark_and_fill_the_limit) {
    char *config = calloc(CONFIG_LIMIT + 2, 1), error[64] = "stale";
    const int length = sprintf(config, "\xef\xbb\xbf\r\n%s\r\n", embedded_config(""));
    memset(config + length, ' ', (size_t)(CONFIG_LIMIT - length));
    aconn_sink_t *sink;
    CHECK_EQUAL(aconn.sink_create(config, &sink, error, sizeof error), ACONN_OK);
    CHECK_EQUAL(strlen(error), 0);
    CHECK_EQUAL(aconn.sink_close(sink), ACONN_OK);
    config[CONFIG_LIMIT] = ' ';
    expect_refused(config, ACONN_INVALID_CONFIG, "64 KiB");
    free(config);
}

TEST(an_error_is_cut_to_fit_between_characters) {
    const char *config = "{\"\xe2\x82\xac\xe2\x82\xac\": 1}";
    char whole[1024], cut[sizeof whole + 2];
    aconn_source_t *source;
    CHECK_EQUAL(aconn.source_create(config, &source, whole, sizeof whole), ACONN_INVALID_CONFIG);
    CHECK_CONTAINS(whole, "\xe2\x82\xac");
    for (size_t capacity = 0; capacity <= strlen(whole) + 1; capacity++) {
        memset(cut, '#', sizeof cut);
        CHECK_EQUAL(aconn.source_create(config, &source, cut, capacity), ACONN_INVALID_CONFIG);
        CHECK_EQUAL(cut[capacity], '#');
        if (capacity == 0) continue;
        size_t length = capacity - 1;
        while ((whole[length] & 0xc0) == 0x80) length--;
        CHECK(memcmp(cut, whole, length) == 0 && cut[length] == '\0');
    }
}

TEST(a_failed_create_leaves_other_handles_working) {
    const struct stream stream = open_stream("", "");
    expect_refused(embedded_config(", \"driver\": {\"ipcMtuLength\": 4096}"), ACONN_INVALID_CONFIG, "already runs");
    expect_working(stream);
    close_stream(stream);
}
