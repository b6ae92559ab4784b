/* Facts about element types, shapes and encodings. An encoding is a type with its quantisation. */
#ifndef ULNA_GRAPH_TENSOR_H
#define ULNA_GRAPH_TENSOR_H

#include <ulna/ulna.h>

/* No dimension, and no product of some of a tensor's dimensions, is larger. So sums of a few of
 * them, and sizes in bytes, fit in both int64_t and size_t. */
#define ULNA_MAX_ELEMENTS ((int64_t)(SIZE_MAX > UINT32_MAX ? INT64_C(1) << 40 : INT64_C(1) << 27))

typedef struct ulna_type_traits {
    const char *name;
    size_t bits;
    bool is_float;
    int64_t lowest; /* of an integer type; uint64's range is cut to int64's */
    int64_t highest;
} ulna_type_traits;

const ulna_type_traits *ulna_traits(ulna_type type);

/* Bytes an element; 0 for the 4-bit types. */
static inline size_t ulna_type_size(ulna_type type) {
    return ulna_traits(type)->bits / 8;
}

static inline bool ulna_is_float(const ulna_tensor *tensor) {
    return ulna_traits(tensor->type)->is_float;
}

static inline bool ulna_is_quantized(const ulna_tensor *tensor) {
    return tensor->quantization.count > 0;
}

/* An integer or bool that stands for itself. */
static inline bool ulna_is_plain_integer(const ulna_tensor *tensor) {
    return !ulna_is_float(tensor) && !ulna_is_quantized(tensor);
}

/* The scale and zero point of one slice; 1 and 0 where there is no quantisation. */
static inline float ulna_scale(const ulna_tensor *tensor, size_t slice) {
    const ulna_quantization *quantization = &tensor->quantization;
    return quantization->count == 0 ? 1.0F
                                    : quantization->scales[quantization->count > 1 ? slice : 0];
}

static inline int32_t ulna_zero_point(const ulna_tensor *tensor, size_t slice) {
    const ulna_quantization *quantization = &tensor->quantization;
    return quantization->count == 0
               ? 0
               : quantization->zero_points[quantization->count > 1 ? slice : 0];
}

bool ulna_same_encoding(const ulna_tensor *a, const ulna_tensor *b);

bool ulna_shape_is_known(const ulna_shape *shape);
bool ulna_same_shape(const ulna_shape *a, const ulna_shape *b);

/* Whether the two could be the same once what is unknown in either is settled. */
bool ulna_shapes_compatible(const ulna_shape *a, const ulna_shape *b);

/* The product of the known dimensions from `first` up to, but not including, `end`. */
size_t ulna_shape_span(const ulna_shape *shape, int32_t first, int32_t end);

/* The product of the dimensions above 0. An empty tensor's other axes may still be walked. */
size_t ulna_shape_bulk(const ulna_shape *shape);

/* That a valid tensor's bulk takes no more than `limit` bytes. */
ulna_status ulna_tensor_check_size(const ulna_tensor *tensor, size_t limit, ulna_error *error);

/* Checks the type, the limits on the shape, and that the quantisation suits both. Failures are
 * ULNA_INVALID_MODEL. */
ulna_status ulna_tensor_validate(const ulna_tensor *tensor, ulna_error *error);

#endif
