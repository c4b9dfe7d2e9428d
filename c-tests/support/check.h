/* A small test runner for C and C++. Each test runs in a process of its own, with a scratch directory. */
#ifndef CHECK_H
#define CHECK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its suite is the name of the file that holds it. */
#define TEST(name)                                                                                                     \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void) { register_test(__FILE__, #name, name); }           \
    static void name(void)

#define CHECK(condition) check_equal(__FILE__, __LINE__, #condition, (condition) ? 1 : 0, 1)
#define CHECK_EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

#define PATIENCE_NANOS INT64_C(30000000000)

void register_test(const char *file, const char *name, void (*body)(void));
void check_equal(const char *file, int line, const char *expression, int64_t actual, int64_t expected);
void check_contains(const char *file, int line, const char *text, const char *part);

/* Runs `body` in a child process, which then calls exit(0). Returns its wait status. */
int run_in_child(void (*body)(void));

/* The directory of this test's media driver. It does not exist at first. */
const char *driver_directory(void);

/* For IPC on this test's embedded driver. `extra` is "" or starts with a comma. Valid until the next call. */
const char *embedded_config(const char *extra);

/* Each kind of host defines it. It runs in the test's process, before the test. */
void attach_library(void);

#ifdef __cplusplus
}
#endif

#endif
