/* Rewriting a graph: once for a plan, and again for each set of shapes that a session meets. */
#ifndef ULNA_PASSES_PASSES_H
#define ULNA_PASSES_PASSES_H

#include "base/error.h"
#include "graph/graph.h"
#include "passes/constant_store.h"

/* The rewrites that are looked for outside their table, where they come first. */
typedef enum ulna_rewrite_index {
    ULNA_FUSE_LAYERS,
    ULNA_SHARE_MEMORY,
    ULNA_REMOVE_DEAD_CODE,
    ULNA_MERGE_DUPLICATES,
    ULNA_FOLD_CONSTANTS,
} ulna_rewrite_index;

/* A bit for each rewrite, by its index. */
typedef uint32_t ulna_rewrite_set;

static inline bool ulna_is_enabled(ulna_rewrite_set rewrites, size_t index) {
    return (rewrites >> index & 1) != 0;
}

/* Every rewrite but those that the list names. */
ulna_status ulna_choose_rewrites(const char *disabled, ulna_rewrite_set *rewrites,
                                 ulna_error *error);

/* Takes a copy of a model's graph, gives it bodies of its own, infers its shapes anew and rewrites
 * it. Large new constants go to the store, and all that survive are marked as lasting. */
ulna_status ulna_rewrite_for_plan(ulna_graph *graph, ulna_rewrite_set rewrites,
                                  ulna_constant_store *store, ulna_error *error);

/* Takes a copy of a plan's graph whose inputs are now known, and does the same with the rewrites
 * that make no new weights. It leaves the bodies alone. */
ulna_status ulna_rewrite_for_shapes(ulna_graph *graph, ulna_rewrite_set rewrites,
                                    ulna_error *error);

/* A graph that was valid until the caller gave it shapes is not the model's fault. */
static inline ulna_status ulna_blame_shapes(ulna_status status, ulna_error *error) {
    if (status != ULNA_INVALID_MODEL) {
        return status;
    }
    if (error != nullptr) {
        error->status = ULNA_INVALID_ARGUMENT;
    }
    ulna_error_prefix(error, "the inputs do not suit the model");
    return ULNA_INVALID_ARGUMENT;
}

#endif
