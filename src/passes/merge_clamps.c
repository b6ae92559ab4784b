/* merge-clamps: a minimum or maximum with a number becomes a clamp, and two clamps become one. */
#include <math.h>

#include "passes/patterns.h"

static ulna_value *bound_as_clamp(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_binary_function function = node->attributes.binary.function;
    if (function != ULNA_MINIMUM && function != ULNA_MAXIMUM) {
        return nullptr;
    }
    for (size_t side = 0; side < 2; side++) {
        double bound = 0;
        ulna_value *x = node->inputs[1 - side];
        if (ulna_match_scalar(node, side, &bound) && (float)bound == bound &&
            !ulna_is_plain_integer(&x->tensor) &&
            ulna_same_encoding(&x->tensor, ulna_output(node, 0))) {
            const ulna_unary_attributes clamp = {
                ULNA_CLAMP, .alpha = function == ULNA_MAXIMUM ? (float)bound : -INFINITY,
                .beta = function == ULNA_MINIMUM ? (float)bound : INFINITY};
            return ulna_emit_unary(&rewriter->builder, clamp, x, nullptr);
        }
    }
    return nullptr;
}

static bool is_plain_clamp(const ulna_node *node) {
    return node != nullptr && node->attributes.unary.function == ULNA_CLAMP &&
           node->attributes.unary.alpha <= node->attributes.unary.beta &&
           ulna_same_encoding(ulna_input(node, 0), ulna_output(node, 0));
}

ulna_value *ulna_merge_clamps(ulna_rewriter *rewriter, const ulna_node *node) {
    if (node->op == ULNA_OP_BINARY) {
        return bound_as_clamp(rewriter, node);
    }
    const ulna_node *inner = ulna_made_only_by(node->inputs[0], ULNA_OP_UNARY);
    if (!is_plain_clamp(node) || !is_plain_clamp(inner)) {
        return nullptr;
    }
    const ulna_unary_attributes *outer = &node->attributes.unary;
    ulna_remake merged = ulna_remake_of(inner);
    ulna_unary_attributes *clamp = &merged.attributes.unary;
    clamp->alpha = fminf(fmaxf(clamp->alpha, outer->alpha), outer->beta);
    clamp->beta = fminf(fmaxf(clamp->beta, outer->alpha), outer->beta);
    return ulna_emit_remake(rewriter, &merged);
}
