/* Finding how long each node must wait before its shapes can be known. */
#ifndef ULNA_RUNTIME_SCHEDULE_H
#define ULNA_RUNTIME_SCHEDULE_H

#include "ops/primitive.h"
#include "runtime/program.h"

/* Whether the input's contents settle the node's shapes, and are not at hand. */
static inline bool ulna_waits_on_input(const ulna_node *node, size_t index) {
    const uint32_t shape_inputs = ulna_primitive_of(node->op)->shape_inputs;
    return index < 8 * sizeof shape_inputs && (shape_inputs >> index & 1) != 0 &&
           node->inputs[index] != nullptr && !ulna_is_constant(node->inputs[index]);
}

/* Nodes run in waves. The shapes in a wave all follow from what earlier waves made, and a lone
 * node is a wave by itself. That is control flow and, in a loop, what would otherwise be compiled
 * at every turn: a slice whose bounds come from data, and a concatenation of such slices. */
typedef struct ulna_schedule {
    size_t node_count;
    const ulna_node **nodes; /* by wave, and within one in the graph's order */
    size_t *waves;           /* by node id, counting from 1 */
    bool *is_lone;           /* by node id */
} ulna_schedule;

/* The schedule lives in the workspace. Returns false when memory runs out. */
bool ulna_schedule_graph(const ulna_graph *graph, const ulna_run_scope *run, ulna_region *workspace,
                         ulna_schedule *schedule);

#endif
