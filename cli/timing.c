/* How many runs to time, and what their times come to. */
#include "timing.h"

#include <math.h>
#include <string.h>

#include "command.h"
#include "progress.h"

enum { MOST_RUNS = 10000000, DEFAULT_WARMUP_RUNS = 3 };

/* Without --runs: for this long, but within these counts. */
static constexpr int DEFAULT_MILLISECONDS = 2000;
static constexpr int FEWEST_DEFAULT_RUNS = 5;
static constexpr int MOST_DEFAULT_RUNS = 10000;

struct poptOption ulna_cli_schedule_options(schedule *self) {
    const struct poptOption table[TIMING_OPTION_COUNT + 1] = {
        {"runs", 0, POPT_ARG_ARGV, &self->runs_option, 0,
         "runs to time; by default as many as take 2 seconds", "N"},
        {"warmup", 0, POPT_ARG_ARGV, &self->warmup_option, 0,
         "untimed runs after the first one; by default 3", "N"},
        POPT_TABLEEND,
    };
    memcpy(self->table, table, sizeof table);
    return (struct poptOption){nullptr, 0, POPT_ARG_INCLUDE_TABLE, self->table};
}

bool ulna_cli_schedule_read(schedule *self, GError **error) {
    self->warmup_runs = DEFAULT_WARMUP_RUNS;
    return ulna_cli_whole_number("--runs", self->runs_option, 1, MOST_RUNS, &self->runs, error) &&
           ulna_cli_whole_number("--warmup", self->warmup_option, 0, MOST_RUNS, &self->warmup_runs,
                                 error);
}

bool ulna_cli_needs_another_run(const schedule *self, size_t runs, double milliseconds) {
    constexpr int WHOLE = 1000;
    double by_clock = fmax(milliseconds / DEFAULT_MILLISECONDS, (double)runs / MOST_DEFAULT_RUNS);
    double share = self->runs ? (double)runs / (double)self->runs
                              : fmin(by_clock, (double)runs / FEWEST_DEFAULT_RUNS);
    ulna_cli_progress("Timing", (size_t)(share * WHOLE), WHOLE);
    return share < 1;
}

void ulna_cli_schedule_clear(schedule *self) {
    g_strfreev(self->runs_option);
    g_strfreev(self->warmup_option);
}

static int compare_times(const void *first, const void *second) {
    double left = *(const double *)first;
    double right = *(const double *)second;
    return (left > right) - (left < right);
}

void ulna_cli_sort_times(GArray *times) {
    g_array_sort(times, compare_times);
}

double ulna_cli_percentile(const GArray *sorted, double fraction) {
    guint rank = (guint)ceil(fraction * sorted->len);
    return g_array_index(sorted, double, rank ? rank - 1 : 0);
}
