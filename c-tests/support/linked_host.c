#include "check.h"
#include "library.h"

struct library aconn;

void attach_library(void) {
#define LINK(name) aconn.name = aconn_##name;
    LIBRARY_FUNCTIONS(LINK)
}
