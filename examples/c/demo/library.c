#include "library.h"

#include <dlfcn.h>
#include <err.h>
#include <string.h>

struct library aconn;

/* ISO C has no cast from dlsym's result to a function pointer. */
static void resolve(const char *name, void *slot) {
    void *address = dlsym(aconn.handle, name);
    if (!address) errx(1, "%s", dlerror());
    memcpy(slot, &address, sizeof address);
}

void load_library(const char *path) {
    aconn.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!aconn.handle) errx(1, "%s", dlerror());
#define RESOLVE(name) resolve("aconn_" #name, &aconn.name);
    LIBRARY_FUNCTIONS(RESOLVE)
    if (aconn.abi_version() >> 16 != ACONN_ABI_MAJOR) errx(1, "%s does not have ABI version %d", path, ACONN_ABI_MAJOR);
}
