/* hoist-quantization: quantises before a reshape, not after it, so that the step that makes the
 * floats can do it. */
#include "passes/patterns.h"

ulna_value *ulna_hoist_quantization(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_value *x = node->inputs[0];
    if (ulna_output(node, 0)->quantization.count != 1 || !ulna_is_float(&x->tensor) ||
        !ulna_is_reshaping(x->producer) || ulna_sole_reader(x) == nullptr) {
        return nullptr;
    }
    const ulna_node *view = x->producer;
    ulna_remake reshape = ulna_remake_of(view);
    reshape.inputs[0] = ulna_emit_on(rewriter, node, view->inputs[0]);
    reshape.result = *ulna_output(node, 0);
    return ulna_emit_remake(rewriter, &reshape);
}
