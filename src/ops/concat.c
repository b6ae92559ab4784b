/* CONCAT: tensors joined along an axis. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/copies.h"

static ulna_status join(ulna_shape *shape, const ulna_tensor *part, int32_t joined,
                        ulna_error *error) {
    ulna_shape expected = *shape;
    expected.dims[joined] = ULNA_UNKNOWN;
    ULNA_TRY(ulna_check_shape(part, expected, "each input", error));
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = axis == joined
                                ? ulna_dimension_sum(shape->dims[axis], part->shape.dims[axis])
                                : ulna_max(shape->dims[axis], part->shape.dims[axis]);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *first = ulna_input(node, 0);
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = first->shape;
    ULNA_TRY(ulna_check_axis(node->attributes.concat.axis, shape->rank, error));
    const int32_t axis = ulna_axis(node->attributes.concat.axis, shape->rank);
    for (size_t index = 1; index < node->input_count; index++) {
        const ulna_tensor *part = ulna_input(node, index);
        if (part == nullptr) {
            return ulna_refuse(error, "input %zu is absent", index);
        }
        ULNA_TRY(ulna_check_same_encoding(part, first, "each input", error));
        ULNA_TRY(join(shape, part, axis, error));
    }
    return ulna_keep_encoding(node, first->quantization.axis, error);
}

static void list_copies(const ulna_node *node, ulna_copy_sink *sink) {
    const ulna_shape *shape = &ulna_output(node, 0)->shape;
    const int32_t axis = ulna_axis(node->attributes.concat.axis, shape->rank);
    int64_t place = 0;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_shape *part = &ulna_input(node, index)->shape;
        ulna_copy copy = ulna_block_copy(part, part, shape);
        copy.source = (int64_t)index;
        copy.target_offset = place * copy.axes[axis].target_stride;
        ulna_emit_copy(sink, &copy);
        place += part->dims[axis];
    }
}

const ulna_primitive ulna_concat_primitive = {
    .name = "CONCAT",
    .required_inputs = 1,
    .most_inputs = SIZE_MAX,
    .infer = infer,
    .evaluate = ulna_evaluate_copies,
    .list_copies = list_copies,
};
