/* Preloaded, it keeps a process's wall clock a minute ahead while the file `ahead` is in its working directory. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int earlier_error = errno;
    int is_ahead = (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) && access("ahead", F_OK) == 0;
    errno = earlier_error;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && is_ahead) {
        time->tv_sec += 60;
    }
    return result;
}
