/* Turning a graph into steps, by sharing its nodes out among the plan's back ends. */
#ifndef ULNA_RUNTIME_PARTITION_H
#define ULNA_RUNTIME_PARTITION_H

#include "runtime/plan.h"

/* What a layer callback is told ran the steps that no back end does. */
#define ULNA_RUNTIME_NAME "runtime"

typedef struct ulna_step {
    ulna_workload workload;
    const char *backend;
    /* Its output is its inputs' bytes end to end, and it copies those that are not there yet. */
    bool is_join;
    bool has_own_memory;
    /* These are left for the program to fill. The buffers are the inputs' and then the outputs'. */
    ulna_tensor *inputs;
    ulna_tensor *outputs;
    ulna_device_buffer **buffers;
} ulna_step;

typedef struct ulna_steps {
    size_t count;
    ulna_step *list;
} ulna_steps;

/* Which of the plan's back ends takes the node, and why the one before it refused, if one did. */
size_t ulna_choose_backend(const ulna_plan *plan, const ulna_node *node, const char **reason);

/* The graph is fully known and has no control flow. The steps live in its region, and need
 * releasing even if this fails. `sessions` has the state of each of the plan's back ends. */
ulna_status ulna_partition(const ulna_plan *plan, void *const *sessions, ulna_graph *graph,
                           ulna_region *workspace, ulna_steps *steps, ulna_error *error);

#endif
