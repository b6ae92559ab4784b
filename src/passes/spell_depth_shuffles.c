/* spell-depth-shuffles: a depth shuffle beside a transpose becomes a transpose between views, so
 * that the two merge and the data moves once. */
#include "passes/permutation.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS };

static bool is_beside_transpose(const ulna_node *node) {
    const ulna_node *reader = ulna_sole_reader(node->outputs[0]);
    return ulna_made_only_by(node->inputs[0], ULNA_OP_TRANSPOSE) != nullptr ||
           (reader != nullptr && reader->op == ULNA_OP_TRANSPOSE);
}

ulna_value *ulna_spell_depth_shuffles(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_depth_shuffle_attributes *shuffle = &node->attributes.depth_shuffle;
    const ulna_tensor *deep = shuffle->to_space ? ulna_input(node, 0) : ulna_output(node, 0);
    if (!is_beside_transpose(node) || ulna_shape_count(&deep->shape) == 0 ||
        ulna_has_many_scales(deep)) {
        return nullptr;
    }
    const int64_t *dims = deep->shape.dims;
    const int64_t block = shuffle->block;
    const int64_t channels = dims[CHANNELS] / (block * block);
    const ulna_shape wide = {6, {dims[BATCH], dims[HEIGHT], block, dims[WIDTH], block, channels}};
    const ulna_permutation to_space = shuffle->channel_major
                                          ? (ulna_permutation){6, {0, 1, 4, 2, 5, 3}}
                                          : (ulna_permutation){6, {0, 1, 3, 2, 4, 5}};
    const ulna_permutation order =
        shuffle->to_space ? to_space : ulna_inverse_permutation(&to_space);
    ulna_shape split = wide;
    for (int32_t axis = 0; shuffle->to_space && axis < wide.rank; axis++) {
        split.dims[to_space.axes[axis]] = wide.dims[axis];
    }
    ulna_value *moved = ulna_emit_permuted(
        rewriter, ulna_emit_reshape_to(rewriter, node->inputs[0], &split), &order);
    return ulna_emit_reshape_to(rewriter, moved, &ulna_output(node, 0)->shape);
}
