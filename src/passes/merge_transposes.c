/* merge-transposes: two transposes become one, even with a reshape between them. */
#include "passes/permutation.h"

/* Whether the factors keep their places, but for those of the result's last axis. */
static bool shuffles_last_axis(const ulna_factors *factors, int32_t rank) {
    for (int32_t index = 0; index < factors->count; index++) {
        const ulna_factor *factor = &factors->list[index];
        if (factor->result_axis != rank - 1 && factor->source_place != index) {
            return false;
        }
    }
    return true;
}

static ulna_value *merge_across_reshape(ulna_rewriter *rewriter, const ulna_node *node,
                                        const ulna_permutation *second) {
    const ulna_value *reshaped = node->inputs[0];
    ulna_factors factors;
    ulna_value *source =
        ulna_sole_reader(reshaped) == nullptr ? nullptr : ulna_match_factors(reshaped, &factors);
    /* The transpose after a shuffle of channels may yet sink to its inverse. */
    if (source == nullptr ||
        (rewriter->phase != ULNA_PHASE_FINISH && shuffles_last_axis(&factors, second->rank))) {
        return nullptr;
    }
    return ulna_emit_factors(rewriter, source, &factors, second, &ulna_output(node, 0)->shape);
}

ulna_value *ulna_merge_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_permutation second;
    if (ulna_match_transpose(node->outputs[0], &second) == nullptr) {
        return nullptr;
    }
    ulna_permutation first;
    ulna_value *source = ulna_match_transpose(node->inputs[0], &first);
    if (source == nullptr) {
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
