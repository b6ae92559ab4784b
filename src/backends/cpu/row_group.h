/* Workloads that run together, each a few rows ahead of the ones that read it.
 *
 * Every member but the last writes to a buffer of the thread's own, which holds a window of its
 * rows and stays in the cache. A member is given addresses at which its whole tensors would start,
 * so it needs to know nothing of this. A thread that takes the next band keeps the rows that the
 * two share; one that starts elsewhere computes them again.
 */
#ifndef ULNA_BACKENDS_CPU_ROW_GROUP_H
#define ULNA_BACKENDS_CPU_ROW_GROUP_H

#include "backends/cpu/compiler.h"

enum { ULNA_MOST_MEMBERS = 12, ULNA_MOST_MEMBER_INPUTS = 12, ULNA_OUTSIDE = -1 };

typedef struct ulna_rows {
    size_t first;
    size_t end;
} ulna_rows;

typedef struct ulna_member {
    const ulna_workload *workload;
    const ulna_cpu_stages *stages;
    size_t height;
    size_t row_size;
    int makers[ULNA_MOST_MEMBER_INPUTS]; /* of its inputs: an earlier member, or ULNA_OUTSIDE */
} ulna_member;

typedef struct ulna_row_group {
    size_t count;
    ulna_member members[ULNA_MOST_MEMBERS];
    size_t band_rows; /* of the last member */
} ulna_row_group;

/* Moves each member's window on to what a band needs, and gives the rows that it must compute for
 * that. Windows start empty. */
void ulna_advance_windows(const ulna_row_group *group, size_t band, ulna_rows *windows,
                          ulna_rows *computed);

/* Makes the compiler's workload run the group. */
void ulna_row_group_emit(ulna_compiler *compiler, const ulna_row_group *group);

#endif
