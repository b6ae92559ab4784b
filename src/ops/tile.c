/* TILE: the whole of x, repeated along each axis. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list repeats;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &repeats, error));
    ULNA_TRY(ulna_check_list_length(&repeats, x->shape.rank, "the repeats", error));
    repeats.count = x->shape.rank;
    ULNA_TRY(ulna_list_to_shape(&repeats, shape, error));
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = ulna_dimension_product(shape->dims[axis], x->shape.dims[axis]);
    }
    return ulna_keep_encoding(node, x->quantization.axis, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    const ulna_list repeats = ulna_list_of(node, 1);
    ulna_copy copy = ulna_block_copy(old, old, &ulna_output(node, 0)->shape);
    for (int32_t axis = 0; axis < old->rank; axis++) {
        copy.axes[copy.rank++] = (ulna_copy_axis){repeats.values[axis], 0,
                                                  old->dims[axis] * copy.axes[axis].target_stride};
    }
    ulna_emit_copy(sink, &copy);
}

const ulna_primitive ulna_tile_primitive = {
    .name = "TILE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
