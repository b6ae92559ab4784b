/* What a rewrite is, and what it has to work with.
 *
 * A rule is shown one node, and looks at it and upstream of it. It either returns null, having
 * changed nothing, or adds nodes with the rewriter's builder and returns a value that equals the
 * node's first output. The sweep then replaces that output, removes whatever has lost its last
 * reader, and shows the new nodes to the rules in turn. A rule need not check the builder's calls.
 */
#ifndef ULNA_PASSES_REWRITER_H
#define ULNA_PASSES_REWRITER_H

#include "builder/emit.h"
#include "ops/primitive.h"
#include "passes/passes.h"

/* The sweeps, in order. A rule says which it takes part in. */
typedef enum ulna_phase {
    ULNA_PHASE_SETTLE = 1 << 0,    /* infers shapes, and gives each node bodies of its own */
    ULNA_PHASE_WIDEN = 1 << 1,     /* has one rule, which can thus tell its own nodes */
    ULNA_PHASE_QUANTIZED = 1 << 2, /* the last in which quantised constants stay as they are */
    ULNA_PHASE_MAIN = 1 << 3,
    ULNA_PHASE_SHAPES = 1 << 4, /* a session's stand-in for all of the above */
    ULNA_PHASE_FINISH = 1 << 5, /* for rules that would hide a pattern from the others */
} ulna_phase;

typedef struct ulna_rewriter {
    ulna_builder builder; /* adds nodes before the one at hand, under its label */
    ulna_construction construction;
    ulna_rewrite_set rewrites;
    ulna_phase phase;
    size_t first_new_node;      /* the least id of a node that this sweep added */
    ulna_constant_store *store; /* null in a session */
    size_t allowance;           /* bytes of new constants that may yet be made */
    size_t depth;               /* of bodies around the graph at hand */
    ulna_effort *effort;
    ulna_effort most_effort;
    ulna_buffer stack; /* for removing nodes */
} ulna_rewriter;

typedef ulna_value *ulna_rule(ulna_rewriter *rewriter, const ulna_node *node);

typedef struct ulna_rewrite {
    const char *name;
    ulna_rule *rule; /* null if it is not done node by node */
    uint64_t ops;    /* a bit for each primitive that the rule is shown */
    unsigned phases;
} ulna_rewrite;

/* In the order in which they are tried, ending with one that has no name. */
extern const ulna_rewrite ulna_rewrites[];

/* Infers each node and shows it to the rules of the phase. Returns whether any applied. */
bool ulna_sweep(ulna_rewriter *rewriter, ulna_graph *graph, ulna_phase phase);

/* Gives a node copies of its bodies that know what it knows of their arguments. */
void ulna_settle_bodies(ulna_rewriter *rewriter, ulna_node *node);

void ulna_remove_dead_code(ulna_graph *graph);
void ulna_merge_duplicates(ulna_rewriter *rewriter, ulna_graph *graph);

static inline bool ulna_rewriter_failed(const ulna_rewriter *rewriter) {
    return rewriter->construction.failure.status != ULNA_OK;
}

/* Passes on the result of an allocation, recording its failure. */
void *ulna_rewriter_check(ulna_rewriter *rewriter, void *memory);

bool ulna_is_unread(const ulna_node *node);

/* Counts steps of work on constants, unless the budget has no room for them. A few are free. */
bool ulna_rewriter_afford(ulna_rewriter *rewriter, double steps);

/* A constant that borrows its description and its data. null when memory runs out. */
ulna_value *ulna_borrow_constant(ulna_rewriter *rewriter, const ulna_tensor *tensor);

/* A constant for the caller to fill. null when memory, the allowance or the budget runs out. */
ulna_value *ulna_new_constant(ulna_rewriter *rewriter, const ulna_tensor *description);

/* Says that a new constant was made from this one, whose pages in the file need not stay. */
void ulna_spare_constant(const ulna_rewriter *rewriter, const ulna_tensor *tensor);

/* A description of a node, to be changed and added anew. Its inputs are a copy. */
enum { ULNA_MOST_REMADE_INPUTS = 5 };
typedef struct ulna_remake {
    const ulna_node *label;
    ulna_op op;
    ulna_attributes attributes;
    size_t input_count;
    ulna_value *inputs[ULNA_MOST_REMADE_INPUTS];
    ulna_tensor result;
} ulna_remake;

/* The node has one output, and no more inputs than fit. */
ulna_remake ulna_remake_of(const ulna_node *node);
ulna_value *ulna_emit_remake(ulna_rewriter *rewriter, const ulna_remake *remake);

/* The node again, but reading `x` first. */
ulna_value *ulna_emit_on(ulna_rewriter *rewriter, const ulna_node *node, ulna_value *x);

ulna_value *ulna_emit_reshape_to(ulna_rewriter *rewriter, ulna_value *x, const ulna_shape *shape);

ulna_rule ulna_drop_broadcasts;
ulna_rule ulna_find_activations;
ulna_rule ulna_find_depth_to_space;
ulna_rule ulna_find_dilated_convolutions;
ulna_rule ulna_find_normalizations;
ulna_rule ulna_fold_constants;
ulna_rule ulna_fold_into_normalizations;
ulna_rule ulna_fold_into_products;
ulna_rule ulna_fold_pads;
ulna_rule ulna_fold_shapes;
ulna_rule ulna_fold_transposes;
ulna_rule ulna_hoist_quantization;
ulna_rule ulna_inline_branches;
ulna_rule ulna_merge_clamps;
ulna_rule ulna_merge_converts;
ulna_rule ulna_merge_reshapes;
ulna_rule ulna_merge_transposes;
ulna_rule ulna_narrow_transposes;
ulna_rule ulna_pools_as_means;
ulna_rule ulna_quantize_layers;
ulna_rule ulna_remove_identities;
ulna_rule ulna_sink_transposes;
ulna_rule ulna_spell_depth_shuffles;
ulna_rule ulna_transposes_as_reshapes;
ulna_rule ulna_widen_halves;

#endif
