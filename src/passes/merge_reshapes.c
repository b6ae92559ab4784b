/* merge-reshapes: a view of a view becomes one view. */
#include "passes/patterns.h"

ulna_value *ulna_merge_reshapes(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_node *inner = node->inputs[0]->producer;
    if (ulna_is_relabelling(node) && ulna_is_relabelling(inner)) {
        return ulna_emit_on(rewriter, node, inner->inputs[0]);
    }
    const ulna_tensor *output = ulna_output(node, 0);
    if (!ulna_is_reshaping(node) || !ulna_is_reshaping(inner) || ulna_has_many_scales(output)) {
        return nullptr;
    }
    if (ulna_shape_is_known(&output->shape)) {
        return ulna_emit_reshape_to(rewriter, inner->inputs[0], &output->shape);
    }
    /* A RESHAPE reads nothing of its input's shape but the count, unless zeros copy from it. */
    return node->op == ULNA_OP_RESHAPE && !node->attributes.reshape.zero_keeps_dimension
               ? ulna_emit_on(rewriter, node, inner->inputs[0])
               : nullptr;
}
