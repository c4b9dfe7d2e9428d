/* Linked into the library that scripts/sanitize.sh builds for ThreadSanitizer. */
#include <pthread.h>
#include <stdlib.h>

/* The driver is a file of its own there, and must still read its variables through the library's hidden getenv. */
char *__wrap_getenv(const char *name) { return getenv(name); }

static void *do_nothing(void *unused) { return unused; }

/* The sanitizer starts a thread along with the process's first. A test that counts threads must not see it come. */
__attribute__((constructor)) static void start_the_sanitizers_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) == 0) pthread_join(thread, NULL);
}
