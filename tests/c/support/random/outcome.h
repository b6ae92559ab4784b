/* Running a random graph one way, and judging what it gave against what the reference gives. */
#ifndef ULNA_TESTS_RANDOM_OUTCOME_H
#define ULNA_TESTS_RANDOM_OUTCOME_H

#include "support/random/graph.h"

/* What each run gave. It owns the tensors' data. */
typedef struct outcome {
    size_t output_count;
    ulna_error errors[MOST_GRAPH_RUNS];
    ulna_tensor outputs[MOST_GRAPH_RUNS][MOST_GRAPH_OUTPUTS];
} outcome;

typedef struct way {
    const ulna_model *model; /* null: the graph's own */
    ulna_plan_options options;
    ulna_layer_callback on_layer;
    void *user;
    bool lends_arena;
    const ulna_plan *plan; /* null: one made from the model and the options */
} way;

/* A graph, with what `reference` makes of it unrewritten. */
typedef struct judge {
    const random_graph *graph;
    outcome expected;
    guarded buffers[MOST_GRAPH_RUNS][MOST_GRAPH_OUTPUTS];
    /* A float has overflowed or is NaN, for which the numerical contract has no bounds. */
    bool is_unbounded[MOST_GRAPH_RUNS];
    /* If some result was past the bound for a model: how far, in the L2 norm, each output moves
     * when every layer errs by its own bound. */
    bool has_measured_spreads;
    double spreads[MOST_GRAPH_RUNS][MOST_GRAPH_OUTPUTS];
} judge;

void start_judging(const random_graph *graph, judge *self);
void end_judging(judge *self);

/* Does all the graph's runs in one session, with outputs written beside guard pages. */
void run_one_way(const judge *self, const way *chosen, outcome *result);
void free_outcome(outcome *result);

/* Each fails the test, with the seed and `what`, unless the results agree within the numerical
 * contract, or in every bit. */
void require_agreement(judge *self, const outcome *result, const char *what);
void require_same_bits(const judge *self, const outcome *a, const outcome *b, const char *what);

#endif
