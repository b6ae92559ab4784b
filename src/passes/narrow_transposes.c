/* narrow-transposes: a transpose that has come to rest after a widening conversion goes back before
 * it, where it moves fewer bytes. */
#include "passes/permutation.h"

ulna_value *ulna_narrow_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_permutation permutation;
    const ulna_node *convert =
        ulna_made_only_by(ulna_match_transpose(node->outputs[0], &permutation), ULNA_OP_CONVERT);
    if (convert == nullptr || ulna_has_many_scales(ulna_input(convert, 0))) {
        return nullptr;
    }
    const size_t size = ulna_type_size(ulna_input(convert, 0)->type);
    if (size == 0 || size >= ulna_type_size(ulna_output(node, 0)->type)) {
        return nullptr;
    }
    return ulna_emit_on(rewriter, convert,
                        ulna_emit_permuted(rewriter, convert->inputs[0], &permutation));
}
