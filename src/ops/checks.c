/* The checks and the shape arithmetic that primitives share. */
#include "ops/checks.h"

#include "graph/elements.h"

ulna_status ulna_check_choice(unsigned value, unsigned last, const char *what, ulna_error *error) {
    return value <= last ? ULNA_OK : ulna_refuse(error, "%d is no %s", (int)value, what);
}

ulna_status ulna_check_axis(int64_t axis, int32_t rank, ulna_error *error) {
    if (axis < -rank || axis >= rank) {
        return ulna_refuse(error, "there is no axis %" PRId64 " at rank %" PRId32, axis, rank);
    }
    return ULNA_OK;
}

ulna_status ulna_check_rank(const ulna_tensor *tensor, int32_t lowest, int32_t highest,
                            const char *what, ulna_error *error) {
    if (tensor == nullptr || (tensor->shape.rank >= lowest && tensor->shape.rank <= highest)) {
        return ULNA_OK;
    }
    if (lowest == highest) {
        return ulna_refuse(error, "%s must have rank %" PRId32 ", not shape %s", what, lowest,
                           ulna_shape_format(&tensor->shape).text);
    }
    return ulna_refuse(error, "%s must have rank %" PRId32 " to %" PRId32 ", not shape %s", what,
                       lowest, highest, ulna_shape_format(&tensor->shape).text);
}

ulna_status ulna_check_shape(const ulna_tensor *tensor, ulna_shape expected, const char *what,
                             ulna_error *error) {
    if (tensor != nullptr && !ulna_shapes_compatible(&tensor->shape, &expected)) {
        return ulna_refuse(error, "%s must have shape %s, not %s", what,
                           ulna_shape_format(&expected).text,
                           ulna_shape_format(&tensor->shape).text);
    }
    return ULNA_OK;
}

ulna_status ulna_check_single(const ulna_tensor *tensor, const char *what, ulna_error *error) {
    if (tensor != nullptr && ulna_shape_span(&tensor->shape, 0, tensor->shape.rank) != 1) {
        return ulna_refuse(error, "%s must have one element, not shape %s", what,
                           ulna_shape_format(&tensor->shape).text);
    }
    return ULNA_OK;
}

static const char *quantized_word(const ulna_tensor *tensor) {
    return ulna_is_quantized(tensor) ? "quantised " : "";
}

ulna_status ulna_check_plain_integer(const ulna_tensor *tensor, const char *what,
                                     ulna_error *error) {
    if (tensor != nullptr && !ulna_is_plain_integer(tensor)) {
        return ulna_refuse(error, "%s must hold plain integers, not %s%s", what,
                           quantized_word(tensor), ulna_type_name(tensor->type));
    }
    return ULNA_OK;
}

ulna_status ulna_check_type(const ulna_tensor *tensor, ulna_type type, const char *what,
                            ulna_error *error) {
    if (tensor != nullptr && tensor->type != type) {
        return ulna_refuse(error, "%s must be %s, not %s", what, ulna_type_name(type),
                           ulna_type_name(tensor->type));
    }
    return ULNA_OK;
}

ulna_status ulna_check_same_encoding(const ulna_tensor *tensor, const ulna_tensor *like,
                                     const char *what, ulna_error *error) {
    ULNA_TRY(ulna_check_type(tensor, like->type, what, error));
    if (tensor != nullptr && !ulna_same_encoding(tensor, like)) {
        return ulna_refuse(error,
                           "%s must be quantised with scale %g and zero point %" PRId32
                           ", not %g and %" PRId32,
                           what, (double)ulna_scale(like, 0), ulna_zero_point(like, 0),
                           (double)ulna_scale(tensor, 0), ulna_zero_point(tensor, 0));
    }
    return ULNA_OK;
}

ulna_status ulna_keep_encoding(const ulna_node *node, int32_t axis, ulna_error *error) {
    ulna_tensor kept = *ulna_input(node, 0);
    ulna_tensor *output = ulna_output(node, 0);
    if (kept.quantization.count > 1) {
        if (axis == ULNA_UNKNOWN) {
            return ulna_fail(error, ULNA_UNSUPPORTED,
                             "the axis that has a scale for each slice is not kept whole; convert "
                             "the tensor first");
        }
        kept.quantization.axis = axis;
        output->quantization.axis = axis;
    }
    return ulna_check_same_encoding(output, &kept, "the result", error);
}

void ulna_default_to(const ulna_node *node, size_t first, size_t end, ulna_type type) {
    for (size_t index = first; index < end; index++) {
        ulna_output(node, index)->type = type;
        ulna_output(node, index)->quantization = (ulna_quantization){};
    }
}

static int64_t limit_dimension(bool fits, int64_t dimension) {
    return fits && dimension <= ULNA_MAX_ELEMENTS ? dimension : ULNA_MAX_ELEMENTS + 1;
}

int64_t ulna_dimension_sum(int64_t a, int64_t b) {
    int64_t sum = 0;
    const bool fits = ulna_checked_add(a, b, &sum);
    return a == ULNA_UNKNOWN || b == ULNA_UNKNOWN ? ULNA_UNKNOWN : limit_dimension(fits, sum);
}

int64_t ulna_dimension_product(int64_t a, int64_t b) {
    int64_t product = 0;
    const bool fits = ulna_checked_multiply(a, b, &product);
    return a == ULNA_UNKNOWN || b == ULNA_UNKNOWN ? ULNA_UNKNOWN : limit_dimension(fits, product);
}

ulna_status ulna_divide_dimension(int64_t *dimension, int64_t divisor, const char *what,
                                  ulna_error *error) {
    if (*dimension == ULNA_UNKNOWN || divisor == ULNA_UNKNOWN) {
        *dimension = ULNA_UNKNOWN;
        return ULNA_OK;
    }
    if (divisor < 1 || *dimension % divisor != 0) {
        return ulna_refuse(error, "%s, %" PRId64 ", must be a multiple of %" PRId64, what,
                           *dimension, divisor);
    }
    *dimension /= divisor;
    return ULNA_OK;
}

ulna_shape ulna_unknown_shape(int32_t rank) {
    ulna_shape shape = {.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        shape.dims[axis] = ULNA_UNKNOWN;
    }
    return shape;
}

ulna_status ulna_append_dimensions(ulna_shape *shape, const ulna_shape *source, int32_t first,
                                   int32_t end, ulna_error *error) {
    if (shape->rank + end - first > ULNA_MAX_RANK) {
        return ulna_fail(error, ULNA_UNSUPPORTED, "the result would have more than %d axes",
                         ULNA_MAX_RANK);
    }
    for (int32_t axis = first; axis < end; axis++) {
        shape->dims[shape->rank++] = source->dims[axis];
    }
    return ULNA_OK;
}

ulna_status ulna_broadcast_shapes(ulna_shape *shape, const ulna_shape *other, ulna_error *error) {
    ulna_shape result = {.rank = (int32_t)ulna_max(shape->rank, other->rank)};
    for (int32_t back = 1; back <= result.rank; back++) {
        const int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        const int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != 1 && b != 1 && !ulna_dimensions_agree(a, b)) {
            return ulna_refuse(error, "shapes %s and %s do not broadcast",
                               ulna_shape_format(shape).text, ulna_shape_format(other).text);
        }
        result.dims[result.rank - back] = a == 1 || (a == ULNA_UNKNOWN && b != 1) ? b : a;
    }
    *shape = result;
    return ULNA_OK;
}

ulna_shape ulna_reduce_shape(const ulna_shape *shape, uint32_t mask, bool keep_axes) {
    ulna_shape result = {};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const bool is_reduced = mask >> axis & 1U;
        if (!is_reduced || keep_axes) {
            result.dims[result.rank++] = is_reduced ? 1 : shape->dims[axis];
        }
    }
    return result;
}

ulna_list ulna_list_of(const ulna_node *node, size_t input) {
    const ulna_tensor *tensor = ulna_input(node, input);
    if (tensor == nullptr) {
        return (ulna_list){.is_known = true};
    }
    if (!ulna_shape_is_known(&tensor->shape)) {
        return (ulna_list){.count = ULNA_UNKNOWN};
    }
    ulna_list list = {.count = (int32_t)ulna_shape_count(&tensor->shape)};
    list.is_known = list.count == 0 || tensor->data != nullptr;
    for (int32_t index = 0; list.is_known && index < list.count; index++) {
        list.values[index] = ulna_get_integer(tensor, (size_t)index);
    }
    return list;
}

ulna_status ulna_read_list(const ulna_node *node, size_t input, int32_t most, ulna_list *list,
                           ulna_error *error) {
    const ulna_tensor *tensor = ulna_input(node, input);
    if (tensor != nullptr &&
        (!ulna_is_plain_integer(tensor) || ulna_shape_count(&tensor->shape) > (size_t)most)) {
        return ulna_refuse(error,
                           "input %zu must hold at most %" PRId32 " plain integers, not %s%s%s",
                           input, most, quantized_word(tensor), ulna_type_name(tensor->type),
                           ulna_shape_format(&tensor->shape).text);
    }
    *list = ulna_list_of(node, input);
    return ULNA_OK;
}

ulna_status ulna_check_list_length(const ulna_list *list, int32_t count, const char *what,
                                   ulna_error *error) {
    if (!ulna_dimensions_agree(list->count, count)) {
        return ulna_refuse(error, "%s must hold %" PRId32 " integers, not %" PRId32, what, count,
                           list->count);
    }
    return ULNA_OK;
}

ulna_status ulna_list_to_shape(const ulna_list *list, ulna_shape *shape, ulna_error *error) {
    *shape = ulna_unknown_shape(list->count);
    for (int32_t axis = 0; list->is_known && axis < list->count; axis++) {
        if (list->values[axis] < 0 || list->values[axis] > ULNA_MAX_ELEMENTS) {
            return ulna_refuse(error, "the size %" PRId64 " is outside 0 to %" PRId64,
                               list->values[axis], ULNA_MAX_ELEMENTS);
        }
        shape->dims[axis] = list->values[axis];
    }
    return ULNA_OK;
}

ulna_status ulna_list_to_mask(const ulna_list *axes, int32_t rank, uint32_t *mask,
                              ulna_error *error) {
    *mask = 0;
    for (int32_t index = 0; index < axes->count; index++) {
        ULNA_TRY(ulna_check_axis(axes->values[index], rank, error));
        *mask |= 1U << ulna_axis(axes->values[index], rank);
    }
    return ULNA_OK;
}

ulna_status ulna_distinct_axes(const ulna_list *axes, int32_t rank, uint32_t *mask,
                               ulna_error *error) {
    ULNA_TRY(ulna_list_to_mask(axes, rank, mask, error));
    return __builtin_popcount(*mask) == axes->count ? ULNA_OK
                                                    : ulna_refuse(error, "an axis is named twice");
}
