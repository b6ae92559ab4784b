/* find-dilated-convolutions: space to batches, a plain convolution (perhaps with an activation) and
 * batches back to space is one dilated convolution. fold-pads then takes the pad and crop. */
#include <string.h>

#include "ops/products.h"
#include "passes/patterns.h"

/* Reads a block that covers the spatial axes of an image. */
static bool match_block(const ulna_node *shuffle, bool to_space, int64_t *block) {
    size_t count = 0;
    return shuffle != nullptr && shuffle->attributes.batch_shuffle.to_space == to_space &&
           ulna_match_integers(shuffle->inputs[1], block, ULNA_MAX_SPATIAL_RANK, &count) &&
           (int32_t)count == ulna_rank_of(shuffle->inputs[0]) - 2;
}

ulna_value *ulna_find_dilated_convolutions(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_node *activation = ulna_made_only_by(node->inputs[0], ULNA_OP_UNARY);
    const ulna_node *convolution = ulna_made_only_by(
        activation == nullptr ? node->inputs[0] : activation->inputs[0], ULNA_OP_CONVOLUTION);
    /* Dynamic-range products quantise each batch by itself, so theirs may not be regrouped. */
    if (convolution == nullptr || ulna_product_kind_of(convolution) == ULNA_PRODUCT_DYNAMIC) {
        return nullptr;
    }
    const ulna_node *spread = ulna_made_by(convolution->inputs[0], ULNA_OP_BATCH_SHUFFLE);
    int64_t block[ULNA_MAX_SPATIAL_RANK] = {};
    int64_t block_back[ULNA_MAX_SPATIAL_RANK] = {};
    if (!match_block(spread, false, block) || !match_block(node, true, block_back) ||
        memcmp(block, block_back, sizeof block) != 0) {
        return nullptr;
    }
    ulna_remake layer = ulna_remake_of(convolution);
    ulna_window *window = &layer.attributes.convolution.window;
    const int32_t spatial_rank = ulna_rank_of(spread->inputs[0]) - 2;
    for (int32_t axis = 0; axis < spatial_rank; axis++) {
        if (window->strides[axis] > 1 || window->dilations[axis] > 1 || block[axis] > INT16_MAX) {
            return nullptr;
        }
        window->dilations[axis] = (int32_t)block[axis];
    }
    if (!ulna_is_unpadded(window, spatial_rank)) {
        return nullptr;
    }
    layer.inputs[0] = spread->inputs[0];
    ulna_value *dilated = ulna_emit_remake(rewriter, &layer);
    return activation == nullptr ? dilated : ulna_emit_on(rewriter, activation, dilated);
}
