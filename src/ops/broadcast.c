/* BROADCAST: axes of size 1, and missing ones, repeated to fill a shape. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *x = ulna_input(node, 0);
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    ulna_list sizes;
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_RANK, &sizes, error));
    ULNA_TRY(ulna_list_to_shape(&sizes, shape, error));
    if (shape->rank == ULNA_UNKNOWN) {
        return ulna_keep_encoding(node, ULNA_UNKNOWN, error);
    }
    ULNA_TRY(ulna_broadcast_shapes(shape, &x->shape, error));
    const int32_t axis = x->quantization.count > 1 ? x->quantization.axis : 0;
    return ulna_keep_encoding(node, axis + shape->rank - x->shape.rank, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_shape *shape = &ulna_output(node, 0)->shape;
    const ulna_copy copy = ulna_block_copy(shape, &ulna_input(node, 0)->shape, shape);
    ulna_emit_copy(sink, &copy);
}

const ulna_primitive ulna_broadcast_primitive = {
    .name = "BROADCAST",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
