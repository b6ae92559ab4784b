/* A program: a fully known graph with no control flow, compiled and ready to run. */
#ifndef ULNA_RUNTIME_PROGRAM_H
#define ULNA_RUNTIME_PROGRAM_H

#include "runtime/partition.h"

/* What every part of one run shares. */
typedef struct ulna_run_scope {
    const ulna_plan *plan;
    ulna_layer_callback on_layer;
    void *user;
    ulna_error *error;
    bool is_in_loop;
} ulna_run_scope;

/* One call of a graph. An output is written to its target if there is one and it fits, and
 * otherwise to memory of the callee's that lasts until its next call. So no two outputs share
 * memory, and none lies on an input or a constant unless its target does. */
typedef struct ulna_arguments {
    const ulna_tensor *inputs;
    const ulna_buffer *targets; /* one for each output, or NULL */
    const ulna_tensor *outputs; /* set by the call */
} ulna_arguments;

typedef struct ulna_program ulna_program;

/* The program lives in the graph's region. */
ulna_status ulna_program_create(const ulna_plan *plan, ulna_graph *graph, ulna_program **program,
                                ulna_error *error);

/* The arena is grown if need be, and may serve other programs between runs. */
ulna_status ulna_program_run(ulna_program *program, ulna_buffer *arena, ulna_arguments *arguments,
                             const ulna_run_scope *run);

/* Shows a finished step to the run's callback, under the node's names. */
ulna_status ulna_report_layer(const ulna_run_scope *run, const ulna_node *node, ulna_layer *layer);

#endif
