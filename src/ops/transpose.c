/* TRANSPOSE: the axes in another order. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list order;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &order, error));
    ULNA_TRY(ulna_check_list_length(&order, x->shape.rank, "the permutation", error));
    *shape = ulna_unknown_shape((int32_t)ulna_max(x->shape.rank, order.count));
    int32_t quantized_axis = ULNA_UNKNOWN;
    if (order.is_known) {
        uint32_t mask = 0;
        ULNA_TRY(ulna_distinct_axes(&order, shape->rank, &mask, error));
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            const int32_t source = ulna_axis(order.values[axis], shape->rank);
            shape->dims[axis] =
                x->shape.rank == ULNA_UNKNOWN ? ULNA_UNKNOWN : x->shape.dims[source];
            quantized_axis = source == x->quantization.axis ? axis : quantized_axis;
        }
    }
    return ulna_keep_encoding(node, quantized_axis, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_shape *old = &ulna_input(node, 0)->shape;
    const ulna_shape *shape = &ulna_output(node, 0)->shape;
    const ulna_list order = ulna_list_of(node, 1);
    ulna_copy copy = ulna_block_copy(shape, shape, shape);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int32_t source = ulna_axis(order.values[axis], shape->rank);
        copy.axes[axis].source_stride = (int64_t)ulna_shape_span(old, source + 1, old->rank);
    }
    ulna_emit_copy(sink, &copy);
}

const ulna_primitive ulna_transpose_primitive = {
    .name = "TRANSPOSE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .takes_unknown_ranks = true,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
