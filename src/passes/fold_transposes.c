/* fold-transposes: a swap of a matrix's two axes becomes a flag of the MATMUL that reads it. */
#include "passes/permutation.h"

static ulna_value *source_of_swap(const ulna_value *value) {
    ulna_permutation permutation;
    ulna_value *source = ulna_match_transpose(value, &permutation);
    if (source == nullptr || permutation.rank < 2) {
        return nullptr;
    }
    ulna_permutation swap = ulna_identity_permutation(permutation.rank);
    swap.axes[swap.rank - 2] = swap.rank - 1;
    swap.axes[swap.rank - 1] = swap.rank - 2;
    return ulna_same_permutation(&permutation, &swap) ? source : nullptr;
}

ulna_value *ulna_fold_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_value *a = source_of_swap(node->inputs[0]);
    ulna_value *b = source_of_swap(node->inputs[1]);
    if (a == nullptr && b == nullptr) {
        return nullptr;
    }
    ulna_remake product = ulna_remake_of(node);
    if (a != nullptr) {
        product.inputs[0] = a;
        product.attributes.matmul.transpose_a = !node->attributes.matmul.transpose_a;
    }
    if (b != nullptr) {
        product.inputs[1] = b;
        product.attributes.matmul.transpose_b = !node->attributes.matmul.transpose_b;
    }
    return ulna_emit_remake(rewriter, &product);
}
