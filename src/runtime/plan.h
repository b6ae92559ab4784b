/* The plan: a model's graphs rewritten, the back ends to try, and the packed weights. */
#ifndef ULNA_RUNTIME_PLAN_H
#define ULNA_RUNTIME_PLAN_H

#include "backends/backend.h"
#include "base/names.h"
#include "graph/model.h"
#include "passes/passes.h"

enum { ULNA_MOST_BACKENDS = 8 };

struct ulna_plan {
    const ulna_model *model;
    const ulna_context *context;
    ulna_region region;
    ulna_constant_store constants;
    ulna_precision precision;
    ulna_weight_cache *weights;
    ulna_rewrite_set rewrites;
    /* In order of preference. The caller listed the first few; the next are to fall back on, and
     * any after those are only hinted at. */
    const ulna_backend *backends[ULNA_MOST_BACKENDS];
    void *backend_states[ULNA_MOST_BACKENDS];
    void *libraries[ULNA_MOST_BACKENDS]; /* of those that were loaded */
    size_t backend_count;
    size_t listed_backend_count;
    ulna_names hints;    /* from a layer's name to an element of `backends` */
    ulna_entry *entries; /* one for each of the model's */
};

#endif
