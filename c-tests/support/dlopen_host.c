#include "check.h"
#include "library.h"

void attach_library(void) { load_library(LIBRARY_PATH); }
