/* pools-as-means: an average pool over the whole image becomes a REDUCE. */
#include "passes/patterns.h"

ulna_value *ulna_pools_as_means(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_pool_attributes *pool = &node->attributes.pool;
    const ulna_tensor *image = ulna_input(node, 0);
    const int32_t spatial_rank = image->shape.rank - 2;
    if (pool->pooling != ULNA_POOL_AVERAGE || spatial_rank < 1 || ulna_is_plain_integer(image) ||
        !ulna_is_unpadded(&pool->window, spatial_rank)) {
        return nullptr;
    }
    int64_t axes[ULNA_MAX_SPATIAL_RANK];
    for (int32_t axis = 0; axis < spatial_rank; axis++) {
        if (pool->size[axis] != image->shape.dims[1 + axis] || pool->window.dilations[axis] > 1) {
            return nullptr;
        }
        axes[axis] = 1 + axis;
    }
    ulna_remake mean = ulna_remake_of(node);
    mean.op = ULNA_OP_REDUCE;
    mean.attributes = (ulna_attributes){.reduce = {ULNA_REDUCE_MEAN, .keep_axes = true}};
    mean.inputs[1] = ulna_emit_integers(&rewriter->builder, axes, (size_t)spatial_rank);
    mean.input_count = 2;
    return ulna_emit_remake(rewriter, &mean);
}
