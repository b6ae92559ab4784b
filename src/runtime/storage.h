/* Deciding where each value of a compiled graph lives. */
#ifndef ULNA_RUNTIME_STORAGE_H
#define ULNA_RUNTIME_STORAGE_H

#include "runtime/partition.h"

/* Bases are the addresses that a run settles: the arena's, then each input's, then each output's.
 * ULNA_NO_BASE goes with an address that is fixed. */
enum { ULNA_ARENA_BASE = 0, ULNA_FIRST_INPUT_BASE = 1 };
#define ULNA_NO_BASE SIZE_MAX

typedef struct ulna_location {
    size_t base;
    size_t offset;
    void *fixed;
} ulna_location;

typedef struct ulna_storage {
    ulna_location *values;  /* by id */
    size_t *output_offsets; /* where in the arena each output goes when it has no other place */
    size_t scratch_offset;
    size_t arena_size;
} ulna_storage;

/* Also drops the joins that have nothing left to copy. The result lives in the workspace. Returns
 * false when memory runs out. */
bool ulna_plan_storage(const ulna_graph *graph, ulna_steps *steps, bool may_share,
                       ulna_region *workspace, ulna_storage *storage);

#endif
