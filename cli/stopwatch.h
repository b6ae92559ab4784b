/* A clock for timing runs, some of which take under the microsecond that GLib's resolves. */
#ifndef ULNA_CLI_STOPWATCH_H
#define ULNA_CLI_STOPWATCH_H

#include <time.h>

static inline double milliseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#endif
