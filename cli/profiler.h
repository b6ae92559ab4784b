/* Timing each layer over many runs. */
#ifndef ULNA_CLI_PROFILER_H
#define ULNA_CLI_PROFILER_H

#include "engine.h"
#include "timing.h"

/* One step of the model. A loop's turns are all counted in one row. Times are in nanoseconds. */
typedef struct profile_row {
    char *name;
    char *operator_name;
    char *backend;
    char *kernel;
    ulna_shape shape; /* of its first output */
    /* Those of one call. */
    uint64_t multiply_adds;
    uint64_t bytes;
    /* Those of one run: the mean, and the median. */
    double calls;
    double time;
    GArray *times; /* of double, for each run */
} profile_row;

typedef struct profile_event {
    const profile_row *row;
    uint64_t time;
} profile_event;

typedef struct profile {
    size_t runs;
    GPtrArray *rows; /* the slowest first */
    GArray *events;  /* of profile_event: those of the fastest run, in order */
    double time;     /* the sum of the rows' */
} profile;

bool ulna_cli_profile(const engine *model, const ulna_tensor *inputs, const schedule *plan,
                      profile *result, GError **error);

void ulna_cli_profile_clear(profile *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(profile, ulna_cli_profile_clear)

#endif
