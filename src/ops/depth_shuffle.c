/* DEPTH_SHUFFLE: square blocks of pixels to or from channels. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS, RANK };

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_depth_shuffle_attributes *shuffle = &node->attributes.depth_shuffle;
    const int64_t block = shuffle->block;
    ULNA_TRY(ulna_check_rank(ulna_input(node, 0), RANK, RANK, "the image", error));
    if (block < 1) {
        return ulna_refuse(error, "the block must be at least 1, not %" PRId64, block);
    }
    ulna_output(node, 0)->shape = ulna_input(node, 0)->shape;
    int64_t *dims = ulna_output(node, 0)->shape.dims;
    if (shuffle->to_space) {
        ULNA_TRY(ulna_divide_dimension(&dims[CHANNELS], block * block, "the depth", error));
        dims[HEIGHT] = ulna_dimension_product(dims[HEIGHT], block);
        dims[WIDTH] = ulna_dimension_product(dims[WIDTH], block);
    } else {
        ULNA_TRY(ulna_divide_dimension(&dims[HEIGHT], block, "the height", error));
        ULNA_TRY(ulna_divide_dimension(&dims[WIDTH], block, "the width", error));
        dims[CHANNELS] = ulna_dimension_product(dims[CHANNELS], block * block);
    }
    return ulna_keep_encoding(node, ULNA_UNKNOWN, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_depth_shuffle_attributes *shuffle = &node->attributes.depth_shuffle;
    const int64_t *deep = (shuffle->to_space ? node->inputs : node->outputs)[0]->tensor.shape.dims;
    const int64_t block = shuffle->block;
    const int64_t channels = deep[CHANNELS] / (block * block);
    const int64_t wide_row = deep[WIDTH] * block * channels;
    const int64_t pixel_stride = shuffle->channel_major ? 1 : channels;
    ulna_copy to_space = {
        .rank = 5,
        .axes = {{deep[BATCH] * deep[HEIGHT], deep[WIDTH] * deep[CHANNELS], block * wide_row},
                 {block, block * pixel_stride, wide_row},
                 {deep[WIDTH], deep[CHANNELS], block * channels},
                 {block, pixel_stride, channels},
                 {channels, shuffle->channel_major ? block * block : 1, 1}}};
    if (!shuffle->to_space) {
        ulna_reverse_copy(&to_space);
    }
    ulna_emit_copy(sink, &to_space);
}

const ulna_primitive ulna_depth_shuffle_primitive = {
    .name = "DEPTH_SHUFFLE",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
