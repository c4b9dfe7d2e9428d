/* Preloaded, it makes each sync of a mapped file, as of a member's vote, take 120 ms longer. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int msync(void *address, size_t length, int flags) {
    usleep(120000);
    return (int)syscall(SYS_msync, address, length, flags);
}
