/* A graph that has control flow, or shapes that wait on data, runs as a series of stages. */
#ifndef ULNA_RUNTIME_STAGES_H
#define ULNA_RUNTIME_STAGES_H

#include "runtime/executor.h"

typedef struct ulna_stages ulna_stages;

bool ulna_needs_stages(const ulna_graph *graph);

/* They live in the graph's region, but are cleared first: even if this fails, and even if null. */
ulna_status ulna_stages_create(const ulna_graph *graph, size_t depth, ulna_stages **stages,
                               const ulna_run_scope *run);
void ulna_stages_clear(ulna_stages *stages, const ulna_allocator *allocator);

ulna_status ulna_stages_run(ulna_stages *stages, ulna_arguments *arguments,
                            const ulna_run_scope *run);

#endif
