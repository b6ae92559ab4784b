/* Channel shuffle, and the layers that make tensors from a few numbers. */
#include "layers/lowering.h"

ulna_value *ulna_add_channel_shuffle(ulna_builder *builder, ulna_value *x, int32_t axis,
                                     int32_t groups) {
    const int32_t rank = ulna_layer_rank(builder, x);
    const int32_t shuffled = ulna_layer_axis(builder, axis, rank);
    if (ulna_builder_failed(builder) || groups < 1) {
        return ulna_refuse_layer(builder, "a shuffle needs at least one group");
    }
    ulna_value *sizes[ULNA_MAX_RANK + 1];
    ulna_value *split[ULNA_MAX_RANK + 1];
    int64_t order[ULNA_MAX_RANK + 1];
    for (int32_t index = 0; index <= rank; index++) {
        order[index] = index;
    }
    for (int32_t index = 0; index < rank; index++) {
        sizes[index] = ulna_layer_dimension(builder, x, index);
        split[index + (index > shuffled)] = sizes[index];
    }
    const int64_t size = x->tensor.shape.dims[shuffled];
    split[shuffled] = ulna_emit_list(builder, groups);
    split[shuffled + 1] = ulna_emit_list(builder, size == ULNA_UNKNOWN ? -1 : size / groups);
    order[shuffled] = shuffled + 1;
    order[shuffled + 1] = shuffled;
    ulna_value *y =
        ulna_emit_reshape(builder, x, ulna_layer_join(builder, split, (size_t)rank + 1));
    y = ulna_emit_transpose(builder, y, ulna_emit_integers(builder, order, (size_t)rank + 1));
    return ulna_emit_reshape(builder, y, ulna_layer_join(builder, sizes, (size_t)rank));
}

static ulna_value *as_scalar(ulna_builder *builder, ulna_value *x) {
    return ulna_layer_tensor(builder, x)->shape.rank == 0
               ? x
               : ulna_emit_reshape(builder, x, ulna_emit_integers(builder, nullptr, 0));
}

ulna_value *ulna_add_fill(ulna_builder *builder, ulna_value *shape, ulna_value *scalar) {
    ulna_value *value = as_scalar(builder, scalar);
    return ulna_emit(builder, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(value, shape), nullptr);
}

ulna_value *ulna_add_rank(ulna_builder *builder, ulna_value *x) {
    const ulna_tensor integer = {.type = ULNA_INT32};
    const int32_t rank = ulna_layer_tensor(builder, x)->shape.rank;
    if (rank != ULNA_UNKNOWN) {
        return ulna_emit_scalar(builder, rank, &integer);
    }
    ulna_value *length = ulna_emit_shape(builder, ulna_emit_shape(builder, x));
    return ulna_emit_convert(builder, as_scalar(builder, length), &integer);
}

ulna_value *ulna_add_one_hot(ulna_builder *builder, ulna_value *indices,
                             const ulna_one_hot_layer *layer) {
    const int32_t axis =
        layer->axis < 0 ? layer->axis : layer->axis - ulna_layer_rank(builder, indices) - 1;
    if (axis >= 0 || axis < -ULNA_MAX_RANK) {
        return ulna_refuse_layer(builder, "the result has no axis %" PRId32, layer->axis);
    }
    ulna_value *zero = ulna_emit_list(builder, 0);
    ulna_value *one = ulna_emit_list(builder, 1);
    ulna_value *depth = ulna_layer_vector(builder, layer->depth);
    ulna_value *places =
        ulna_emit(builder, ULNA_OP_RANGE, nullptr, ULNA_VALUES(zero, depth, one), nullptr);
    for (int32_t inner = axis + 1; inner < 0; inner++) {
        places = ulna_emit_unsqueeze(builder, places, -1);
    }
    ulna_value *wanted =
        ulna_emit_unsqueeze(builder, ulna_emit_cast(builder, indices, ULNA_INT64), axis);
    ulna_value *inputs[] = {ulna_emit_binary(builder, ULNA_EQUAL, wanted, places, nullptr),
                            as_scalar(builder, layer->on), as_scalar(builder, layer->off)};
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr, inputs, ULNA_COUNT(inputs), nullptr);
}
