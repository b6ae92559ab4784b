/* How many runs to time, and what their times come to. */
#ifndef ULNA_CLI_TIMING_H
#define ULNA_CLI_TIMING_H

#include <glib.h>
#include <popt.h>

enum { TIMING_OPTION_COUNT = 2 };

typedef struct schedule {
    size_t warmup_runs;
    size_t runs; /* 0: decided by the clock */
    char **runs_option;
    char **warmup_option;
    struct poptOption table[TIMING_OPTION_COUNT + 1];
} schedule;

/* The row for a command's option table, which ulna_cli_schedule_read then reads. */
struct poptOption ulna_cli_schedule_options(schedule *self);
bool ulna_cli_schedule_read(schedule *self, GError **error);

/* Whether to time another run after so many, which took so long. It also shows the progress. */
bool ulna_cli_needs_another_run(const schedule *self, size_t runs, double milliseconds);

void ulna_cli_schedule_clear(schedule *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(schedule, ulna_cli_schedule_clear)

/* Of an array of doubles. By nearest rank, so that each figure is a time that some run took. */
void ulna_cli_sort_times(GArray *times);
double ulna_cli_percentile(const GArray *sorted, double fraction);

#endif
