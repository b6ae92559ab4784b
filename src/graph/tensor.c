/* Facts about element types, shapes and encodings. */
#include "graph/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/error.h"

static const ulna_type_traits TRAITS[ULNA_TYPE_COUNT] = {
    [ULNA_FLOAT32] = {"float32", 32, true, 0, 0},
    [ULNA_FLOAT16] = {"float16", 16, true, 0, 0},
    [ULNA_BFLOAT16] = {"bfloat16", 16, true, 0, 0},
    [ULNA_FLOAT64] = {"float64", 64, true, 0, 0},
    [ULNA_INT8] = {"int8", 8, false, INT8_MIN, INT8_MAX},
    [ULNA_UINT8] = {"uint8", 8, false, 0, UINT8_MAX},
    [ULNA_INT16] = {"int16", 16, false, INT16_MIN, INT16_MAX},
    [ULNA_UINT16] = {"uint16", 16, false, 0, UINT16_MAX},
    [ULNA_INT32] = {"int32", 32, false, INT32_MIN, INT32_MAX},
    [ULNA_UINT32] = {"uint32", 32, false, 0, UINT32_MAX},
    [ULNA_INT64] = {"int64", 64, false, INT64_MIN, INT64_MAX},
    [ULNA_UINT64] = {"uint64", 64, false, 0, INT64_MAX},
    [ULNA_BOOL] = {"bool", 8, false, 0, 1},
    [ULNA_INT4] = {"int4", 4, false, -8, 7},
    [ULNA_UINT4] = {"uint4", 4, false, 0, 15},
};

const ulna_type_traits *ulna_traits(ulna_type type) {
    return &TRAITS[type];
}

const char *ulna_type_name(ulna_type type) {
    return (unsigned)type < ULNA_TYPE_COUNT ? TRAITS[type].name : "unknown";
}

bool ulna_same_encoding(const ulna_tensor *a, const ulna_tensor *b) {
    const size_t count = a->quantization.count;
    if (a->type != b->type || count != b->quantization.count ||
        (count > 1 && a->quantization.axis != b->quantization.axis)) {
        return false;
    }
    for (size_t slice = 0; slice < count; slice++) {
        if (ulna_scale(a, slice) != ulna_scale(b, slice) ||
            ulna_zero_point(a, slice) != ulna_zero_point(b, slice)) {
            return false;
        }
    }
    return true;
}

bool ulna_shape_is_known(const ulna_shape *shape) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            return false;
        }
    }
    return shape->rank >= 0;
}

bool ulna_same_shape(const ulna_shape *a, const ulna_shape *b) {
    if (a->rank != b->rank) {
        return false;
    }
    for (int32_t axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis]) {
            return false;
        }
    }
    return true;
}

bool ulna_shapes_compatible(const ulna_shape *a, const ulna_shape *b) {
    if (a->rank != b->rank) {
        return a->rank == ULNA_UNKNOWN || b->rank == ULNA_UNKNOWN;
    }
    for (int32_t axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis] && a->dims[axis] != ULNA_UNKNOWN &&
            b->dims[axis] != ULNA_UNKNOWN) {
            return false;
        }
    }
    return true;
}

size_t ulna_shape_span(const ulna_shape *shape, int32_t first, int32_t end) {
    size_t span = 1;
    for (int32_t axis = first; axis < end; axis++) {
        span *= shape->dims[axis] < 0 ? 1 : (size_t)shape->dims[axis];
    }
    return span;
}

size_t ulna_shape_count(const ulna_shape *shape) {
    return ulna_shape_is_known(shape) ? ulna_shape_span(shape, 0, shape->rank) : 0;
}

size_t ulna_tensor_size(const ulna_tensor *tensor) {
    const size_t count = ulna_shape_count(&tensor->shape);
    const size_t size = ulna_type_size(tensor->type);
    return size == 0 ? ulna_divide_up(count, 2) : count * size;
}

size_t ulna_shape_bulk(const ulna_shape *shape) {
    size_t bulk = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        bulk *= (size_t)ulna_max(shape->dims[axis], 1);
    }
    return bulk;
}

ulna_status ulna_tensor_check_size(const ulna_tensor *tensor, size_t limit, ulna_error *error) {
    const ulna_tensor flat = {.type = tensor->type,
                              .shape = {1, {(int64_t)ulna_shape_bulk(&tensor->shape)}}};
    if (ulna_tensor_size(&flat) > limit) {
        return ulna_fail(
            error, ULNA_UNSUPPORTED, "%s%s is past the limit of %zu bytes for a tensor",
            ulna_type_name(tensor->type), ulna_shape_format(&tensor->shape).text, limit);
    }
    return ULNA_OK;
}

ulna_shape_text ulna_shape_format(const ulna_shape *shape) {
    if (shape->rank < 0 || shape->rank > ULNA_MAX_RANK) {
        return (ulna_shape_text){"[...]"};
    }
    ulna_shape_text result = {"["};
    size_t length = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (axis > 0) {
            result.text[length++] = ',';
        }
        if (shape->dims[axis] == ULNA_UNKNOWN) {
            result.text[length++] = '?';
        } else {
            length += (size_t)snprintf(result.text + length, sizeof result.text - length,
                                       "%" PRId64, shape->dims[axis]);
        }
    }
    result.text[length] = ']';
    return result;
}

static ulna_status validate_shape(const ulna_shape *shape, ulna_error *error) {
    if (shape->rank < ULNA_UNKNOWN || shape->rank > ULNA_MAX_RANK) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "rank %" PRId32 " is outside 0 to %d",
                         shape->rank, ULNA_MAX_RANK);
    }
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < ULNA_UNKNOWN) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "shape %s has a negative dimension",
                             ulna_shape_format(shape).text);
        }
        if (!ulna_checked_multiply(count, ulna_max(shape->dims[axis], 1), &count) ||
            count > ULNA_MAX_ELEMENTS) {
            return ulna_fail(error, ULNA_INVALID_MODEL,
                             "shape %s is past the limit of %" PRId64 " elements",
                             ulna_shape_format(shape).text, ULNA_MAX_ELEMENTS);
        }
    }
    return ULNA_OK;
}

static ulna_status validate_quantized_axis(const ulna_tensor *tensor, ulna_error *error) {
    const int32_t axis = tensor->quantization.axis;
    const ulna_shape *shape = &tensor->shape;
    if (tensor->quantization.count == 1 || (axis >= 0 && shape->rank == ULNA_UNKNOWN)) {
        return ULNA_OK;
    }
    if (axis < 0 || axis >= shape->rank ||
        (shape->dims[axis] != ULNA_UNKNOWN &&
         (size_t)shape->dims[axis] != tensor->quantization.count)) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "%zu scales do not fit axis %" PRId32 " of shape %s",
                         tensor->quantization.count, axis, ulna_shape_format(shape).text);
    }
    return ULNA_OK;
}

static ulna_status validate_quantization(const ulna_tensor *tensor, ulna_error *error) {
    const ulna_type_traits *traits = ulna_traits(tensor->type);
    if (traits->is_float || tensor->type == ULNA_BOOL) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%s cannot be quantised", traits->name);
    }
    for (size_t slice = 0; slice < tensor->quantization.count; slice++) {
        const float scale = ulna_scale(tensor, slice);
        const int32_t zero_point = ulna_zero_point(tensor, slice);
        /* Converters give a channel of zeros the scale 0. */
        if (!isfinite(scale) || scale < 0) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "%g is no quantisation scale",
                             (double)scale);
        }
        if (zero_point < traits->lowest || zero_point > traits->highest) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "zero point %" PRId32 " does not fit %s",
                             zero_point, traits->name);
        }
    }
    return validate_quantized_axis(tensor, error);
}

ulna_status ulna_tensor_validate(const ulna_tensor *tensor, ulna_error *error) {
    if ((unsigned)tensor->type >= ULNA_TYPE_COUNT) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "%d is no element type", (int)tensor->type);
    }
    ULNA_TRY(validate_shape(&tensor->shape, error));
    return ulna_is_quantized(tensor) ? validate_quantization(tensor, error) : ULNA_OK;
}
