/* Seeded random graphs, each with the inputs for a few runs. */
#ifndef ULNA_TESTS_RANDOM_GRAPH_H
#define ULNA_TESTS_RANDOM_GRAPH_H

#include "base/byte_stream.h"
#include "support/agreement.h"
#include "support/guard.h"

enum { MOST_GRAPH_RUNS = 4, MOST_GRAPH_OUTPUTS = 12 };

/* The name of each layer that docs/numerics.md lets differ by a step between back ends. */
#define INEXACT_LABEL "inexact"
/* That of each output that a loop has stacked. */
#define STACK_LABEL "stack"

typedef struct random_graph {
    uint64_t seed;
    ulna_model *model;
    /* If so, some dimensions of the first input are unknown, and differ from run to run. */
    bool is_open;
    size_t run_count;
    size_t input_count;
    ulna_tensor inputs[MOST_GRAPH_RUNS][MOST_TRIAL_INPUTS]; /* read-only, and beside guard pages */
    guarded first_inputs[MOST_GRAPH_RUNS];
    guarded other_inputs[MOST_TRIAL_INPUTS];
} random_graph;

/* Most graphs are small. Every sixteenth has layers that threads share, and a few have images that
 * outgrow a core's cache. */
void make_random_graph(ulna_context *context, uint64_t seed, random_graph *graph);
void free_random_graph(random_graph *graph);

/* Lists its nodes among the test's messages. */
void print_random_graph(const random_graph *graph);

bool is_small_seed(uint64_t seed);

/* Appends the model to the stream, as a .ulna file. */
void write_model(const ulna_model *model, ulna_byte_stream *file);

#endif
