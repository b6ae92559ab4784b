/* Sorts a graph's nodes into waves in one sweep, so that a long chain of waits stays linear. */
#include "runtime/schedule.h"

#include <stdlib.h>

#include "base/arithmetic.h"

/* The first rounds that can be compiled knowing a value's shape, and knowing its contents. Each
 * round is one wave of plain nodes and then the lone nodes that those made ready. */
typedef struct readiness {
    size_t shape;
    size_t contents;
    bool folds;
    bool is_cut; /* by a lone slice, so its shape may be new at every turn */
} readiness;

typedef struct turn {
    size_t round;
    size_t place; /* in the graph */
    const ulna_node *node;
    bool is_lone;
} turn;

static bool changes_by_turn(const ulna_node *node, const readiness *values) {
    bool changes = false;
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->op == ULNA_OP_SLICE && ulna_waits_on_input(node, index)) {
            changes |= !values[node->inputs[index]->id].folds;
        } else if (node->op == ULNA_OP_CONCAT) {
            changes |= values[node->inputs[index]->id].is_cut;
        }
    }
    return changes;
}

static size_t round_of(const ulna_node *node, bool is_lone, const readiness *values) {
    size_t round = 0;
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == nullptr) {
            continue;
        }
        const readiness *input = &values[node->inputs[index]->id];
        const bool waits = !is_lone && ulna_waits_on_input(node, index);
        round = ulna_max_size(round, waits ? ulna_max_size(input->contents, 1) : input->shape);
    }
    return round;
}

static bool folds_in_round(const ulna_node *node, size_t round, const readiness *values) {
    for (size_t index = 0; index < node->input_count && node->op != ULNA_OP_SHAPE; index++) {
        const ulna_value *input = node->inputs[index];
        if (input != nullptr && !ulna_is_constant(input) &&
            !(values[input->id].folds && values[input->id].shape == round)) {
            return false;
        }
    }
    /* What could be folded in the first round has been. */
    return round > 0;
}

static int compare_sizes(size_t a, size_t b) {
    return (a > b) - (a < b);
}

static int compare_turns(const void *first, const void *second) {
    const turn *a = first;
    const turn *b = second;
    if (a->round != b->round) {
        return compare_sizes(a->round, b->round);
    }
    const int kinds = a->is_lone - b->is_lone;
    return kinds != 0 ? kinds : compare_sizes(a->place, b->place);
}

static size_t list_turns(const ulna_graph *graph, const ulna_run_scope *run, readiness *values,
                         turn *turns) {
    const bool will_fold = ulna_is_enabled(run->plan->rewrites, ULNA_FOLD_CONSTANTS);
    size_t count = 0;
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        const bool is_lone =
            node->bodies[0] != nullptr || (run->is_in_loop && changes_by_turn(node, values));
        const size_t round = round_of(node, is_lone, values);
        const bool folds = will_fold && !is_lone && folds_in_round(node, round, values);
        for (size_t index = 0; index < node->output_count; index++) {
            values[node->outputs[index]->id] =
                (readiness){.shape = round + is_lone,
                            .contents = round + !folds,
                            .folds = folds,
                            .is_cut = is_lone && node->op == ULNA_OP_SLICE};
        }
        turns[count] = (turn){round, count, node, is_lone};
        count++;
    }
    return count;
}

bool ulna_schedule_graph(const ulna_graph *graph, const ulna_run_scope *run, ulna_region *workspace,
                         ulna_schedule *schedule) {
    readiness *values = ulna_region_array(workspace, graph->value_count, sizeof *values);
    turn *turns = ulna_region_array(workspace, graph->node_count, sizeof *turns);
    schedule->nodes = ulna_region_array(workspace, graph->node_count, sizeof(ulna_node *));
    schedule->waves = ulna_region_array(workspace, graph->node_count, sizeof(size_t));
    schedule->is_lone = ulna_region_array(workspace, graph->node_count, sizeof(bool));
    if (values == nullptr || turns == nullptr || schedule->nodes == nullptr ||
        schedule->waves == nullptr || schedule->is_lone == nullptr) {
        return false;
    }
    schedule->node_count = list_turns(graph, run, values, turns);
    qsort(turns, schedule->node_count, sizeof *turns, compare_turns);
    size_t wave = 0;
    for (size_t index = 0; index < schedule->node_count; index++) {
        const ulna_node *node = turns[index].node;
        wave += index == 0 || turns[index].is_lone || turns[index].round != turns[index - 1].round;
        schedule->nodes[index] = node;
        schedule->waves[node->id] = wave;
        schedule->is_lone[node->id] = turns[index].is_lone;
    }
    return true;
}
