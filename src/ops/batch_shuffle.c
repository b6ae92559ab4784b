/* BATCH_SHUFFLE: blocks of the axes after the first, to or from batches. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

/* Multiplies one dimension by a side of the block, and divides the other. */
static ulna_status trade(int64_t *grown, int64_t *shrunk, int64_t side, const char *what,
                         ulna_error *error) {
    *grown = ulna_dimension_product(*grown, side);
    return ulna_divide_dimension(shrunk, side, what, error);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list block;
    ULNA_TRY(ulna_check_rank(x, 1, ULNA_MAX_RANK, "the input", error));
    ULNA_TRY(ulna_read_list(node, 1, x->shape.rank - 1, &block, error));
    *shape = block.is_known ? x->shape : ulna_unknown_shape(x->shape.rank);
    for (int32_t index = 0; block.is_known && index < block.count; index++) {
        const int64_t side = block.values[index];
        int64_t *batch = &shape->dims[0];
        int64_t *space = &shape->dims[index + 1];
        if (side < 1) {
            return ulna_refuse(error, "a block's side must be at least 1, not %" PRId64, side);
        }
        ULNA_TRY(node->attributes.batch_shuffle.to_space
                     ? trade(space, batch, side, "the batch", error)
                     : trade(batch, space, side, "a padded dimension", error));
    }
    return ulna_keep_encoding(node, ULNA_UNKNOWN, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const bool to_space = node->attributes.batch_shuffle.to_space;
    const ulna_shape *batched = &(to_space ? ulna_input(node, 0) : ulna_output(node, 0))->shape;
    const ulna_shape *spread = &(to_space ? ulna_output(node, 0) : ulna_input(node, 0))->shape;
    const ulna_list block = ulna_list_of(node, 1);
    ulna_copy copy = ulna_block_copy(batched, batched, spread);
    copy.axes[0].size = spread->dims[0];
    int64_t place_stride = spread->dims[0] * (int64_t)ulna_shape_span(batched, 1, batched->rank);
    for (int32_t axis = block.count; axis > 0; axis--) {
        const int64_t side = block.values[axis - 1];
        copy.axes[copy.rank++] =
            (ulna_copy_axis){side, place_stride, copy.axes[axis].target_stride};
        copy.axes[axis].target_stride *= side;
        place_stride *= side;
    }
    if (!to_space) {
        ulna_reverse_copy(&copy);
    }
    ulna_emit_copy(sink, &copy);
}

const ulna_primitive ulna_batch_shuffle_primitive = {
    .name = "BATCH_SHUFFLE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
