/* Shorthand for adding common nodes. */
#include "builder/emit.h"

#include <inttypes.h>

ulna_value *ulna_emit(ulna_builder *builder, ulna_op op, const ulna_attributes *attributes,
                      ulna_value *const *inputs, size_t input_count, const ulna_tensor *result) {
    ulna_node_description description = {.op = op,
                                         .inputs = inputs,
                                         .input_count = input_count,
                                         .results = result,
                                         .result_count = result != nullptr};
    if (attributes != nullptr) {
        description.attributes = *attributes;
    }
    return ulna_add_node(builder, &description);
}

ulna_value *ulna_emit_integers(ulna_builder *builder, const int64_t *integers, size_t count) {
    return ulna_add_constant(builder, &(ulna_tensor){.type = ULNA_INT64,
                                                     .shape = {1, {(int64_t)count}},
                                                     .data = (void *)integers});
}

ulna_value *ulna_emit_scalar(ulna_builder *builder, double value, const ulna_tensor *like) {
    ulna_value *scalar = ulna_add_blank_constant(
        builder, &(ulna_tensor){.type = like->type, .quantization = like->quantization});
    if (!ulna_builder_failed(builder)) {
        ulna_tensor_set(&scalar->tensor, 0, value);
    }
    return scalar;
}

ulna_value *ulna_emit_unary(ulna_builder *builder, ulna_unary_attributes unary, ulna_value *x,
                            const ulna_tensor *result) {
    return ulna_emit(builder, ULNA_OP_UNARY, &(ulna_attributes){.unary = unary}, &x, 1, result);
}

ulna_value *ulna_emit_binary(ulna_builder *builder, ulna_binary_function function, ulna_value *a,
                             ulna_value *b, const ulna_tensor *result) {
    return ulna_emit(builder, ULNA_OP_BINARY, &(ulna_attributes){.binary = {function}},
                     ULNA_VALUES(a, b), result);
}

ulna_value *ulna_emit_convert(ulna_builder *builder, ulna_value *x, const ulna_tensor *result) {
    if (x != nullptr && ulna_same_encoding(&x->tensor, result)) {
        return x;
    }
    return ulna_emit(builder, ULNA_OP_CONVERT, nullptr, &x, 1, result);
}

ulna_value *ulna_emit_cast(ulna_builder *builder, ulna_value *x, ulna_type type) {
    return ulna_emit_convert(builder, x, &(ulna_tensor){.type = type});
}

ulna_value *ulna_emit_reshape(ulna_builder *builder, ulna_value *x, ulna_value *shape) {
    return ulna_emit(builder, ULNA_OP_RESHAPE, nullptr, ULNA_VALUES(x, shape), nullptr);
}

ulna_value *ulna_emit_squeeze(ulna_builder *builder, ulna_value *x, int64_t axis) {
    return ulna_emit(builder, ULNA_OP_SQUEEZE, nullptr,
                     ULNA_VALUES(x, ulna_emit_integers(builder, &axis, 1)), nullptr);
}

ulna_value *ulna_emit_unsqueeze(ulna_builder *builder, ulna_value *x, int64_t axis) {
    return ulna_emit(builder, ULNA_OP_UNSQUEEZE, nullptr,
                     ULNA_VALUES(x, ulna_emit_integers(builder, &axis, 1)), nullptr);
}

ulna_value *ulna_emit_transpose(ulna_builder *builder, ulna_value *x, ulna_value *permutation) {
    return ulna_emit(builder, ULNA_OP_TRANSPOSE, nullptr, ULNA_VALUES(x, permutation), nullptr);
}

/* Rotates the axes after the first, so that the one `turn` places along comes to their front. */
static ulna_value *rotate_axes(ulna_builder *builder, ulna_value *x, int32_t rank, int32_t turn) {
    if (rank < 2 || rank > ULNA_MAX_RANK) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "a tensor of rank %" PRId32 " has no channel axis", rank);
    }
    int64_t permutation[ULNA_MAX_RANK] = {};
    for (int32_t axis = 1; axis < rank; axis++) {
        permutation[axis] = 1 + (axis - 1 + turn + rank - 1) % (rank - 1);
    }
    return ulna_emit_transpose(builder, x, ulna_emit_integers(builder, permutation, (size_t)rank));
}

ulna_value *ulna_emit_channels_last(ulna_builder *builder, ulna_value *x, int32_t rank) {
    return rotate_axes(builder, x, rank, 1);
}

ulna_value *ulna_emit_channels_first(ulna_builder *builder, ulna_value *x, int32_t rank) {
    return rotate_axes(builder, x, rank, -1);
}

ulna_value *ulna_emit_slice(ulna_builder *builder, ulna_value *x, int64_t axis, int64_t start,
                            int64_t end) {
    ulna_value *starts = ulna_emit_integers(builder, &start, 1);
    ulna_value *ends = ulna_emit_integers(builder, &end, 1);
    ulna_value *axes = ulna_emit_integers(builder, &axis, 1);
    return ulna_emit(builder, ULNA_OP_SLICE, nullptr, ULNA_VALUES(x, starts, ends, axes), nullptr);
}

ulna_value *ulna_emit_concat(ulna_builder *builder, int32_t axis, ulna_value *const *inputs,
                             size_t input_count) {
    return ulna_emit(builder, ULNA_OP_CONCAT, &(ulna_attributes){.concat = {axis}}, inputs,
                     input_count, nullptr);
}

ulna_value *ulna_emit_shape(ulna_builder *builder, ulna_value *x) {
    return ulna_emit(builder, ULNA_OP_SHAPE, nullptr, &x, 1, nullptr);
}

ulna_value *ulna_emit_dimension(ulna_builder *builder, ulna_value *x, int64_t axis) {
    return ulna_emit_slice(builder, ulna_emit_shape(builder, x), 0, axis,
                           axis == -1 ? INT64_MAX : axis + 1);
}
