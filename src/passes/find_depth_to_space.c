/* find-depth-to-space: swapping one image's channels into batches, and spreading all of those over
 * square blocks, is a DEPTH_SHUFFLE. */
#include "passes/permutation.h"

ulna_value *ulna_find_depth_to_space(ulna_rewriter *rewriter, const ulna_node *node) {
    static const ulna_permutation SWAP = {4, {3, 1, 2, 0}};
    ulna_permutation permutation;
    ulna_value *image = ulna_match_transpose(node->inputs[0], &permutation);
    int64_t block[2];
    size_t count = 0;
    if (!node->attributes.batch_shuffle.to_space || image == nullptr ||
        !ulna_same_permutation(&permutation, &SWAP) ||
        !ulna_match_integers(node->inputs[1], block, ULNA_COUNT(block), &count) ||
        count != ULNA_COUNT(block) || block[0] != block[1] || block[0] > INT32_MAX) {
        return nullptr;
    }
    const int64_t *dims = image->tensor.shape.dims;
    if (dims[0] != 1 || dims[3] != block[0] * block[1]) {
        return nullptr;
    }
    const ulna_attributes shuffle = {.depth_shuffle = {(int32_t)block[0], .to_space = true}};
    return ulna_emit(&rewriter->builder, ULNA_OP_DEPTH_SHUFFLE, &shuffle, &image, 1, nullptr);
}
