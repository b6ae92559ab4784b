/* merge-transposes: two transposes become one, even with a reshape between them. */
#include "passes/permutation.h"

/* Splits the source into factors, moves those, and joins them into the result's axes. */
static ulna_value *merge_across_reshape(ulna_rewriter *rewriter, const ulna_node *node,
                                        const ulna_permutation *second) {
    const ulna_value *reshaped = node->inputs[0];
    ulna_factors factors;
    ulna_value *source =
        ulna_sole_reader(reshaped) == NULL ? NULL : ulna_match_factors(reshaped, &factors);
    if (source == NULL) {
        return NULL;
    }
    ulna_shape split = {.rank = factors.count};
    ulna_permutation whole = {0};
    for (int32_t axis = 0; axis < second->rank; axis++) {
        for (int32_t index = 0; index < factors.count; index++) {
            const ulna_factor *factor = &factors.list[index];
            if (factor->result_axis == second->axes[axis]) {
                split.dims[factor->source_place] = factor->size;
                whole.axes[whole.rank++] = factor->source_place;
            }
        }
    }
    ulna_value *moved =
        ulna_emit_permuted(rewriter, ulna_emit_reshape_to(rewriter, source, &split), &whole);
    return ulna_emit_reshape_to(rewriter, moved, &ulna_output(node, 0)->shape);
}

ulna_value *ulna_merge_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_permutation second;
    if (ulna_match_transpose(node->outputs[0], &second) == NULL) {
        return NULL;
    }
    ulna_permutation first;
    ulna_value *source = ulna_match_transpose(node->inputs[0], &first);
    if (source == NULL) {
        return merge_across_reshape(rewriter, node, &second);
    }
    ulna_permutation whole = {.rank = second.rank};
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        whole.axes[axis] = first.axes[second.axes[axis]];
    }
    const ulna_permutation identity = ulna_identity_permutation(whole.rank);
    return ulna_same_permutation(&whole, &identity) ? source
                                                    : ulna_emit_permuted(rewriter, source, &whole);
}
