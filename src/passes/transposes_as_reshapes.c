/* transposes-as-reshapes: a transpose that moves only axes of size 1 becomes a view. */
#include "passes/permutation.h"

ulna_value *ulna_transposes_as_reshapes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_permutation permutation;
    ulna_value *source = ulna_match_transpose(node->outputs[0], &permutation);
    return source != nullptr && ulna_moves_nothing(&permutation, &source->tensor.shape)
               ? ulna_emit_permuted_view(rewriter, source, &permutation)
               : nullptr;
}
