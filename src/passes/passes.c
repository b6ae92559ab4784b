/* The table of rewrites, and the order of their sweeps. */
#include "base/limits.h"
#include "base/name_list.h"
#include "passes/rewriter.h"

static_assert(ULNA_OP_COUNT <= 64, "a rewrite's ops are the bits of one word");

#define OP(name) (UINT64_C(1) << ULNA_OP_##name)
#define ANY_OP UINT64_MAX
#define VIEWS (OP(RESHAPE) | OP(SQUEEZE) | OP(UNSQUEEZE) | OP(REINTERPRET))
#define ARITHMETIC (OP(UNARY) | OP(BINARY))

enum {
    WITHOUT_WEIGHTS = ULNA_PHASE_MAIN | ULNA_PHASE_SHAPES,
    THROUGHOUT = ULNA_PHASE_QUANTIZED | WITHOUT_WEIGHTS | ULNA_PHASE_FINISH,
    FROM_THE_START = ULNA_PHASE_SETTLE | THROUGHOUT,

    MOST_MAIN_SWEEPS = 4,
    /* New constants may take this many bytes, and this many for each byte that the graph has. */
    LEAST_ALLOWANCE = 32 << 20,
    ALLOWANCE_PER_BYTE = 32,
    /* A session keeps its constants for each set of shapes, so it makes fewer. */
    SESSION_ALLOWANCE = 2 << 20,
};

/* Beyond the context's limits, a plan may do this much for each byte of the model. */
static constexpr double STEPS_PER_BYTE = 128;
static constexpr uint64_t COPIES_OF_BODIES = 4;

const ulna_rewrite ulna_rewrites[] = {
    [ULNA_FUSE_LAYERS] = {"fuse-layers"},
    [ULNA_SHARE_MEMORY] = {"share-memory"},
    [ULNA_REMOVE_DEAD_CODE] = {"remove-dead-code"},
    [ULNA_MERGE_DUPLICATES] = {"merge-duplicates"},
    [ULNA_FOLD_CONSTANTS] = {"fold-constants", ulna_fold_constants, ANY_OP, FROM_THE_START},
    {"fold-shapes", ulna_fold_shapes, OP(GATHER) | OP(SLICE), FROM_THE_START},
    {"inline-branches", ulna_inline_branches, OP(IF), FROM_THE_START},
    {"remove-identities", ulna_remove_identities, ANY_OP, THROUGHOUT},
    {"merge-reshapes", ulna_merge_reshapes, VIEWS, THROUGHOUT},
    {"merge-transposes", ulna_merge_transposes, OP(TRANSPOSE), THROUGHOUT},
    {"merge-converts", ulna_merge_converts, OP(CONVERT), THROUGHOUT},
    {"merge-clamps", ulna_merge_clamps, ARITHMETIC, THROUGHOUT},
    {"widen-halves", ulna_widen_halves, ANY_OP, ULNA_PHASE_WIDEN},
    {"quantize-layers", ulna_quantize_layers, ANY_OP, ULNA_PHASE_QUANTIZED},
    {"drop-broadcasts", ulna_drop_broadcasts, OP(BINARY) | OP(SELECT), WITHOUT_WEIGHTS},
    {"sink-transposes", ulna_sink_transposes, ANY_OP, WITHOUT_WEIGHTS},
    {"fold-transposes", ulna_fold_transposes, OP(MATMUL), WITHOUT_WEIGHTS},
    {"fold-pads", ulna_fold_pads, OP(CONVOLUTION) | OP(POOL) | OP(PAD), WITHOUT_WEIGHTS},
    {"fold-into-products", ulna_fold_into_products, ARITHMETIC, ULNA_PHASE_MAIN},
    {"fold-into-normalizations", ulna_fold_into_normalizations, OP(BINARY), WITHOUT_WEIGHTS},
    {"find-activations", ulna_find_activations, ARITHMETIC | OP(SELECT), WITHOUT_WEIGHTS},
    {"find-normalizations", ulna_find_normalizations, OP(BINARY), WITHOUT_WEIGHTS},
    {"find-dilated-convolutions", ulna_find_dilated_convolutions, OP(BATCH_SHUFFLE),
     WITHOUT_WEIGHTS},
    {"find-depth-to-space", ulna_find_depth_to_space, OP(BATCH_SHUFFLE), WITHOUT_WEIGHTS},
    {"pools-as-means", ulna_pools_as_means, OP(POOL), WITHOUT_WEIGHTS},
    {"spell-depth-shuffles", ulna_spell_depth_shuffles, OP(DEPTH_SHUFFLE), ULNA_PHASE_FINISH},
    {"transposes-as-reshapes", ulna_transposes_as_reshapes, OP(TRANSPOSE), ULNA_PHASE_FINISH},
    {"hoist-quantization", ulna_hoist_quantization, OP(CONVERT), ULNA_PHASE_FINISH},
    {"narrow-transposes", ulna_narrow_transposes, OP(TRANSPOSE), ULNA_PHASE_FINISH},
    {nullptr},
};

static_assert(ULNA_COUNT(ulna_rewrites) <= 8 * sizeof(ulna_rewrite_set), "each needs a bit");

const char *ulna_rewrite_name(size_t index) {
    return index < ULNA_COUNT(ulna_rewrites) ? ulna_rewrites[index].name : nullptr;
}

static ulna_status refuse_name(ulna_name name, ulna_error *error) {
    ulna_error_set(error, ULNA_INVALID_ARGUMENT, "there is no rewrite '%.*s'; choose from all",
                   ulna_name_width(name), name.text);
    for (size_t index = 0; error != nullptr && ulna_rewrites[index].name != nullptr; index++) {
        const ulna_error so_far = *error;
        ulna_error_set(error, so_far.status, "%s, %s", so_far.message, ulna_rewrites[index].name);
    }
    return ULNA_INVALID_ARGUMENT;
}

ulna_status ulna_choose_rewrites(const char *disabled, ulna_rewrite_set *rewrites,
                                 ulna_error *error) {
    *rewrites = ~(ulna_rewrite_set)0;
    for (ulna_name name; ulna_next_name(&disabled, &name);) {
        ulna_rewrite_set named = ulna_name_is(name, "all") ? ~(ulna_rewrite_set)0 : 0;
        for (size_t index = 0; ulna_rewrites[index].name != nullptr; index++) {
            named |= (ulna_rewrite_set)ulna_name_is(name, ulna_rewrites[index].name) << index;
        }
        if (named == 0) {
            return refuse_name(name, error);
        }
        *rewrites &= ~named;
    }
    return ULNA_OK;
}

/* Counts each constant once, by its first use. */
static size_t allowance_for(const ulna_graph *graph) {
    size_t allowance = LEAST_ALLOWANCE;
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        for (size_t index = 0; index < node->input_count; index++) {
            size_t share = 0;
            if (ulna_is_constant(node->inputs[index]) && node->uses[index].previous == nullptr &&
                (!ulna_checked_multiply(ulna_tensor_size(ulna_input(node, index)),
                                        (size_t)ALLOWANCE_PER_BYTE, &share) ||
                 !ulna_checked_add(allowance, share, &allowance))) {
                return SIZE_MAX;
            }
        }
    }
    return allowance;
}

static void clean(ulna_rewriter *rewriter, ulna_graph *graph) {
    if (ulna_is_enabled(rewriter->rewrites, ULNA_REMOVE_DEAD_CODE)) {
        ulna_remove_dead_code(graph);
    }
    if (ulna_is_enabled(rewriter->rewrites, ULNA_MERGE_DUPLICATES) &&
        !ulna_rewriter_failed(rewriter)) {
        ulna_merge_duplicates(rewriter, graph);
    }
}

/* Rewrites a settled graph, and then its bodies. */
static void improve(ulna_rewriter *rewriter, ulna_graph *graph) {
    rewriter->allowance = ulna_max_size(rewriter->allowance, allowance_for(graph));
    if (ulna_sweep(rewriter, graph, ULNA_PHASE_WIDEN)) {
        /* Weights that several layers share are then converted once. */
        clean(rewriter, graph);
    }
    ulna_sweep(rewriter, graph, ULNA_PHASE_QUANTIZED);
    bool has_changed = true;
    for (size_t sweeps = 0; has_changed && sweeps < MOST_MAIN_SWEEPS; sweeps++) {
        clean(rewriter, graph);
        has_changed = ulna_sweep(rewriter, graph, ULNA_PHASE_MAIN);
    }
    if (ulna_sweep(rewriter, graph, ULNA_PHASE_FINISH) || has_changed) {
        clean(rewriter, graph);
    }
    rewriter->depth++;
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        for (size_t index = 0; index < ULNA_MAX_BODIES && !ulna_rewriter_failed(rewriter);
             index++) {
            if (node->bodies[index] != nullptr) {
                improve(rewriter, node->bodies[index]);
            }
        }
    }
    rewriter->depth--;
}

static ulna_status finish(ulna_rewriter *rewriter, const ulna_graph *graph, ulna_error *error) {
    ulna_release(graph->region->allocator, rewriter->stack.data);
    if (ulna_rewriter_failed(rewriter) && error != nullptr) {
        *error = rewriter->construction.failure;
    }
    return rewriter->construction.failure.status;
}

static ulna_effort most_effort(const ulna_graph *graph, const ulna_model *model) {
    const ulna_limits *limits = ulna_limits_of(graph->region->allocator);
    ulna_effort most = {(double)limits->folding, ulna_min_size(limits->expansion, SIZE_MAX / 2)};
    if (model != nullptr) {
        most.steps += STEPS_PER_BYTE * (double)model->source_size;
        most.copied += COPIES_OF_BODIES * model->cost;
    }
    return most;
}

ulna_status ulna_rewrite_for_plan(ulna_graph *graph, ulna_rewrite_set rewrites,
                                  ulna_constant_store *store, ulna_error *error) {
    ulna_rewriter rewriter = {.rewrites = rewrites,
                              .phase = ULNA_PHASE_SETTLE,
                              .store = store,
                              .allowance = allowance_for(graph),
                              .effort = &store->effort,
                              .most_effort = most_effort(graph, graph->model)};
    if (ulna_is_enabled(rewrites, ULNA_REMOVE_DEAD_CODE)) {
        ulna_remove_dead_code(graph);
    }
    ulna_sweep(&rewriter, graph, ULNA_PHASE_SETTLE);
    improve(&rewriter, graph);
    ulna_constant_store_seal(store, graph);
    return finish(&rewriter, graph, error);
}

ulna_status ulna_rewrite_for_shapes(ulna_graph *graph, ulna_rewrite_set rewrites,
                                    ulna_error *error) {
    ulna_rewriter rewriter = {.rewrites = rewrites,
                              .phase = ULNA_PHASE_SHAPES,
                              .allowance = SESSION_ALLOWANCE,
                              .effort = &(ulna_effort){},
                              .most_effort = most_effort(graph, nullptr)};
    ulna_sweep(&rewriter, graph, ULNA_PHASE_SHAPES);
    ulna_sweep(&rewriter, graph, ULNA_PHASE_FINISH);
    return finish(&rewriter, graph, error);
}
