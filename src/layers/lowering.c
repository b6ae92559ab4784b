/* What the layers' lowerings share. */
#include "layers/lowering.h"

#include "graph/elements.h"
#include "ops/checks.h"

const ulna_tensor *ulna_layer_tensor(ulna_builder *builder, const ulna_value *value) {
    return value != nullptr
               ? &value->tensor
               : &ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "a value is missing")->tensor;
}

int32_t ulna_layer_rank(ulna_builder *builder, const ulna_value *value) {
    const int32_t rank = ulna_layer_tensor(builder, value)->shape.rank;
    if (rank == ULNA_UNKNOWN) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED, "this layer needs to know its inputs' ranks");
        return 0;
    }
    return rank;
}

int32_t ulna_layer_axis(ulna_builder *builder, int32_t axis, int32_t rank) {
    ulna_error cause;
    if (ulna_check_axis(axis, rank, &cause) != ULNA_OK) {
        ulna_refuse_layer(builder, "%s", cause.message);
        return 0;
    }
    return ulna_axis(axis, rank);
}

int32_t ulna_layer_length(ulna_builder *builder, const ulna_value *list) {
    const ulna_tensor *tensor = ulna_layer_tensor(builder, list);
    if (!ulna_is_plain_integer(tensor) || !ulna_shape_is_known(&tensor->shape) ||
        ulna_shape_count(&tensor->shape) > ULNA_MAX_LIST) {
        ulna_refuse_layer(builder, "a list needs a fixed number of integers, up to %d, not %s%s",
                          ULNA_MAX_LIST, ulna_type_name(tensor->type),
                          ulna_shape_format(&tensor->shape).text);
        return 0;
    }
    return (int32_t)ulna_shape_count(&tensor->shape);
}

ulna_value *ulna_layer_dimension(ulna_builder *builder, ulna_value *x, int32_t axis) {
    const ulna_shape *shape = &ulna_layer_tensor(builder, x)->shape;
    const int64_t size = shape->rank == ULNA_UNKNOWN
                             ? ULNA_UNKNOWN
                             : shape->dims[ulna_layer_axis(builder, axis, shape->rank)];
    return size == ULNA_UNKNOWN ? ulna_emit_dimension(builder, x, axis)
                                : ulna_emit_list(builder, size);
}

bool ulna_layer_integers(const ulna_value *list, int64_t *integers) {
    if (!ulna_is_constant(list) || ulna_shape_count(&list->tensor.shape) > ULNA_MAX_LIST) {
        return false;
    }
    for (size_t index = 0; index < ulna_shape_count(&list->tensor.shape); index++) {
        integers[index] = ulna_get_integer(&list->tensor, index);
    }
    return true;
}

ulna_value *ulna_layer_vector(ulna_builder *builder, ulna_value *list) {
    const int32_t length = ulna_layer_length(builder, list);
    int64_t integers[ULNA_MAX_LIST];
    if (ulna_layer_integers(list, integers)) {
        return ulna_emit_integers(builder, integers, (size_t)length);
    }
    return ulna_emit_reshape(builder, ulna_emit_cast(builder, list, ULNA_INT64),
                             ulna_emit_list(builder, length));
}

ulna_value *ulna_layer_join(ulna_builder *builder, ulna_value *const *vectors, size_t count) {
    int64_t integers[2 * ULNA_MAX_LIST];
    size_t length = 0;
    for (size_t index = 0; index < count; index++) {
        if (length > ULNA_MAX_LIST || !ulna_layer_integers(vectors[index], integers + length)) {
            return ulna_emit_concat(builder, 0, vectors, count);
        }
        length += ulna_shape_count(&vectors[index]->tensor.shape);
    }
    return ulna_emit_integers(builder, integers, length);
}

ulna_value *ulna_layer_part(ulna_builder *builder, ulna_value *vector, int64_t start, int64_t end) {
    int64_t integers[ULNA_MAX_LIST];
    if (ulna_layer_integers(vector, integers) && start >= 0 && start <= end &&
        (size_t)end <= ulna_shape_count(&vector->tensor.shape)) {
        return ulna_emit_integers(builder, integers + start, (size_t)(end - start));
    }
    return ulna_emit_slice(builder, vector, 0, start, end);
}

ulna_value *ulna_enter_layout(ulna_builder *builder, ulna_value *x, ulna_layout layout) {
    if (layout == ULNA_CHANNELS_LAST) {
        return x;
    }
    if (layout != ULNA_CHANNELS_FIRST) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "%d is no layout", (int)layout);
    }
    return ulna_emit_channels_last(builder, x, ulna_layer_rank(builder, x));
}

ulna_value *ulna_leave_layout(ulna_builder *builder, ulna_value *x, ulna_layout layout) {
    if (layout == ULNA_CHANNELS_LAST) {
        return x;
    }
    ulna_value *moved = ulna_emit_channels_first(builder, x, ulna_layer_rank(builder, x));
    moved->tensor.name = x->tensor.name;
    x->tensor.name = "";
    return moved;
}

ulna_tensor ulna_layer_result(ulna_builder *builder, const ulna_value *x,
                              const ulna_tensor *result) {
    const ulna_tensor *tensor = ulna_layer_tensor(builder, x);
    return result != nullptr
               ? *result
               : (ulna_tensor){.type = tensor->type, .quantization = tensor->quantization};
}
