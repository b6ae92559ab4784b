/* An executor runs one graph on inputs of any shape, keeping what it compiled for the latest. */
#ifndef ULNA_RUNTIME_EXECUTOR_H
#define ULNA_RUNTIME_EXECUTOR_H

#include "runtime/program.h"

enum { ULNA_CACHED_SHAPES = 16 };

/* Start one with its graph, and the rest zeroed. */
typedef struct ulna_executor {
    const ulna_graph *graph;
    /* For each input, or null for none: whether it is compiled in as a constant, because its
     * contents settle shapes. */
    const bool *is_baked;
    size_t depth;                       /* of executors around this one */
    struct ulna_specialization *latest; /* the rest follow, in order of last use */
    ulna_buffer arena;                  /* which they all share */
} ulna_executor;

/* The inputs have the graph's types. */
ulna_status ulna_executor_run(ulna_executor *executor, ulna_arguments *arguments,
                              const ulna_run_scope *run);

/* Runs nothing, but gives the graph with as much of its shapes as those of the inputs tell. It
 * lasts until the next call. */
ulna_status ulna_executor_foresee(ulna_executor *executor, const ulna_tensor *inputs,
                                  const ulna_graph **graph, const ulna_run_scope *run);

/* As ulna_program_takes_buffer, for the inputs that were last foreseen. */
bool ulna_executor_takes_buffer(const ulna_executor *executor, size_t index, size_t size);

/* For those inputs too. It is 0 where there are stages, which have arenas of their own. */
size_t ulna_executor_arena_size(const ulna_executor *executor);

void ulna_executor_clear(ulna_executor *executor, const ulna_allocator *allocator);

#endif
