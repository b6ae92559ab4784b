/* fold-into-normalizations: a constant factor or term after a NORMALIZE becomes its scale or bias.
 */
#include "passes/patterns.h"

enum { NORMALIZE_SCALE = 1, NORMALIZE_BIAS = 2 };

ulna_value *ulna_fold_into_normalizations(ulna_rewriter *rewriter, const ulna_node *node) {
    const bool scales = ulna_match_binary(node->outputs[0], ULNA_MULTIPLY) != nullptr;
    if (!scales && ulna_match_binary(node->outputs[0], ULNA_ADD) == nullptr) {
        return nullptr;
    }
    const size_t side = ulna_is_constant(node->inputs[0]) ? 0 : 1;
    const ulna_node *normalize = ulna_made_only_by(node->inputs[1 - side], ULNA_OP_NORMALIZE);
    if (normalize == nullptr || ulna_input(normalize, NORMALIZE_BIAS) != nullptr ||
        (scales && ulna_input(normalize, NORMALIZE_SCALE) != nullptr) ||
        !ulna_is_constant_within(node->inputs[side], normalize->outputs[0])) {
        return nullptr;
    }
    ulna_remake layer = ulna_remake_of(normalize);
    layer.inputs[scales ? NORMALIZE_SCALE : NORMALIZE_BIAS] = node->inputs[side];
    layer.input_count = NORMALIZE_BIAS + 1;
    return ulna_emit_remake(rewriter, &layer);
}
