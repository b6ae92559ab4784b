/* Reading an .armnn file's tensors: their types, shapes, quantisation and data. */
#include <inttypes.h>

#include "formats/armnn/file.h"

enum {
    INFO_DIMENSIONS,
    INFO_TYPE,
    INFO_SCALE,
    INFO_OFFSET,
    INFO_SCALES,
    INFO_AXIS,
    INFO_DIMENSIONALITY,
    INFO_SPECIFICITY,
};
enum { RANK_UNSPECIFIED, RANK_SPECIFIED, RANK_OF_SCALAR };
enum { CONSTANT_INFO, CONSTANT_DATA_KIND, CONSTANT_DATA };
enum { DATA_OF_NO_KIND, DATA_OF_BYTES, DATA_OF_SHORTS, DATA_OF_INTS, DATA_OF_LONGS };
enum { DATA_ELEMENTS };

/* In the order of the schema's DataType. */
static const ulna_type TYPES[] = {ULNA_FLOAT16, ULNA_FLOAT32, ULNA_UINT8, ULNA_INT32,
                                  ULNA_BOOL,    ULNA_INT16,   ULNA_UINT8, ULNA_INT16,
                                  ULNA_INT8,    ULNA_INT8,    ULNA_INT64};

static ulna_shape read_shape(ulna_armnn_file *file, ulna_flat_table info) {
    const ulna_flat_vector dims = ulna_flat_list(info, INFO_DIMENSIONS, sizeof(uint32_t));
    const ulna_flat_vector is_specified = ulna_flat_list(info, INFO_SPECIFICITY, 1);
    const int64_t kind =
        ulna_flat_integer(info, INFO_DIMENSIONALITY, sizeof(uint32_t), RANK_SPECIFIED);
    if (kind == RANK_OF_SCALAR) {
        return (ulna_shape){};
    }
    if (dims.count > ULNA_MAX_RANK) {
        ulna_builder_fail(file->builder, ULNA_UNSUPPORTED,
                          "a tensor has rank %zu, which is past %d", dims.count, ULNA_MAX_RANK);
    }
    if (kind == RANK_UNSPECIFIED || dims.count == 0 || dims.count > ULNA_MAX_RANK) {
        return (ulna_shape){.rank = ULNA_UNKNOWN};
    }
    ulna_shape shape = {.rank = (int32_t)dims.count};
    for (size_t axis = 0; axis < dims.count; axis++) {
        /* Arm NN has no empty tensors: a 0 is a size that was left open. */
        const uint64_t size = ulna_flat_unsigned_at(dims, axis);
        const bool is_open = size == 0 || (axis < is_specified.count &&
                                           ulna_flat_unsigned_at(is_specified, axis) == 0);
        shape.dims[axis] = is_open ? ULNA_UNKNOWN : (int64_t)size;
    }
    return shape;
}

/* A tensor that nobody quantised has the scale 0 or, in later releases, 1. */
static ulna_quantization read_quantization(ulna_armnn_file *file, ulna_flat_table info,
                                           const ulna_tensor *tensor) {
    ulna_flat_vector steps = ulna_flat_list(info, INFO_SCALES, sizeof(float));
    const bool is_per_axis = steps.count > 0;
    steps = is_per_axis ? steps : ulna_flat_scalar(info, INFO_SCALE, sizeof(float));
    const size_t count = ulna_max_size(steps.count, 1);
    const double first = steps.count == 0 ? 1 : ulna_flat_float_at(steps, 0);
    const bool is_wide = ulna_type_size(tensor->type) >= sizeof(int32_t);
    if (ulna_is_float(tensor) || tensor->type == ULNA_BOOL ||
        (count == 1 && (first == 0 || (is_wide && first == 1)))) {
        return (ulna_quantization){};
    }
    float *scales = ulna_armnn_scratch(file, count, sizeof *scales);
    int32_t *zero_points = ulna_armnn_scratch(file, count, sizeof *zero_points);
    if (scales == nullptr || zero_points == nullptr) {
        return (ulna_quantization){};
    }
    for (size_t slice = 0; slice < count; slice++) {
        scales[slice] = (float)(slice == 0 ? first : ulna_flat_float_at(steps, slice));
    }
    if (count == 1) {
        zero_points[0] = (int32_t)ulna_flat_integer(info, INFO_OFFSET, sizeof(int32_t), 0);
    }
    /* A depthwise bias may name the axis of its weights. */
    const int64_t axis =
        tensor->shape.rank == 1 ? 0 : ulna_flat_integer(info, INFO_AXIS, sizeof(uint32_t), 0);
    return (ulna_quantization){count, scales, zero_points, (int32_t)axis};
}

ulna_tensor ulna_armnn_describe(ulna_armnn_file *file, ulna_flat_table info) {
    ulna_tensor tensor = {.name = "", .shape = read_shape(file, info)};
    const uint8_t type = (uint8_t)ulna_flat_integer(info, INFO_TYPE, 1, 0);
    if (info.position == 0) {
        ulna_armnn_refuse(file, "a tensor has no description");
    } else if (type >= ULNA_COUNT(TYPES)) {
        ulna_builder_fail(file->builder, ULNA_UNSUPPORTED, "data type %d is newer than Ulna", type);
    } else {
        tensor.type = TYPES[type];
        tensor.quantization = read_quantization(file, info, &tensor);
    }
    return tensor;
}

ulna_tensor ulna_armnn_describe_constant(ulna_armnn_file *file, ulna_flat_table constant) {
    return ulna_armnn_describe(file, ulna_flat_child(constant, CONSTANT_INFO));
}

ulna_value *ulna_armnn_load_constant(ulna_armnn_file *file, ulna_flat_table constant,
                                     ulna_tensor description) {
    const int64_t kind = ulna_flat_integer(constant, CONSTANT_DATA_KIND, 1, 0);
    ulna_error cause;
    if (ulna_tensor_validate(&description, &cause) != ULNA_OK) {
        return ulna_armnn_refuse(file, "a constant: %s", cause.message);
    }
    const ulna_flat_table data = ulna_flat_child(constant, CONSTANT_DATA);
    if (data.position == 0 || kind < DATA_OF_NO_KIND || kind > DATA_OF_LONGS) {
        return ulna_armnn_refuse(file, "a constant has no data");
    }
    /* Release 20.08 stores signed bytes, but forgets to say what kind they are. */
    const size_t width = (size_t)1 << (ulna_max(kind, DATA_OF_BYTES) - DATA_OF_BYTES);
    const ulna_flat_vector stored = ulna_flat_list(data, DATA_ELEMENTS, width);
    const size_t size = ulna_tensor_size(&description);
    if (stored.count * stored.width != size) {
        return ulna_armnn_refuse(
            file, "a constant is %s%s, but has %zu bytes of data", ulna_type_name(description.type),
            ulna_shape_format(&description.shape).text, stored.count * stored.width);
    }
    description.data = (void *)stored.data;
    return ulna_add_borrowed_constant(file->builder, &description);
}
