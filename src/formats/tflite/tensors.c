/* Reading a TFLite tensor: its name, type, shape, quantisation and data. */
#include <string.h>

#include "formats/tflite/importer.h"

enum {
    TENSOR_SHAPE = 0,
    TENSOR_TYPE = 1,
    TENSOR_BUFFER = 2,
    TENSOR_QUANTIZATION = 4,
    TENSOR_IS_VARIABLE = 5,
    TENSOR_SPARSITY = 6,
    TENSOR_SHAPE_SIGNATURE = 7,
    TENSOR_EXTERNAL_BUFFER = 10,
};
enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS = 3,
    QUANTIZATION_DETAILS_KIND = 4,
    QUANTIZATION_DETAILS = 5,
    QUANTIZATION_AXIS = 6,
};
enum { DETAILS_NONE, DETAILS_CUSTOM, DETAILS_BLOCKWISE };
enum { BLOCKWISE_SCALES, BLOCKWISE_ZERO_POINTS, BLOCKWISE_SIZE, BLOCKWISE_SHAPE };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { SPARSITY_ORDER, SPARSITY_BLOCK_MAP, SPARSITY_LEVELS };
enum { LEVEL_FORMAT, LEVEL_DENSE_SIZE, LEVEL_SEGMENTS = 2, LEVEL_PLACES = 4 };
enum { INDICES_INT32 = 1, INDICES_UINT16, INDICES_UINT8 };

enum { TYPE_COMPLEX64 = 8, WORK_FOR_EACH_TENSOR = 128 };

#define NO_TYPE ULNA_TYPE_COUNT

/* In the order of the schema's TensorType. A resource is the number of its variable. */
static const struct {
    const char *name;
    ulna_type type;
} TYPES[] = {
    {"FLOAT32", ULNA_FLOAT32},   {"FLOAT16", ULNA_FLOAT16}, {"INT32", ULNA_INT32},
    {"UINT8", ULNA_UINT8},       {"INT64", ULNA_INT64},     {"STRING", NO_TYPE},
    {"BOOL", ULNA_BOOL},         {"INT16", ULNA_INT16},     {"COMPLEX64", ULNA_TFLITE_COMPLEX},
    {"INT8", ULNA_INT8},         {"FLOAT64", ULNA_FLOAT64}, {"COMPLEX128", NO_TYPE},
    {"UINT64", ULNA_UINT64},     {"RESOURCE", ULNA_INT32},  {"VARIANT", NO_TYPE},
    {"UINT32", ULNA_UINT32},     {"UINT16", ULNA_UINT16},   {"INT4", ULNA_INT4},
    {"BFLOAT16", ULNA_BFLOAT16}, {"INT2", NO_TYPE},         {"UINT4", ULNA_UINT4},
    {"FLOAT8_E4M3FN", NO_TYPE},  {"FLOAT8_E5M2", NO_TYPE},
};

static uint8_t type_code(ulna_flat_table tensor) {
    return (uint8_t)ulna_flat_integer(tensor, TENSOR_TYPE, sizeof(int8_t), 0);
}

bool ulna_tflite_is_complex(ulna_flat_table tensor) {
    return type_code(tensor) == TYPE_COMPLEX64;
}

bool ulna_tflite_is_variable(ulna_flat_table tensor) {
    return ulna_flat_integer(tensor, TENSOR_IS_VARIABLE, sizeof(int8_t), 0) != 0;
}

ulna_flat_vector ulna_tflite_bytes(ulna_flat_table table, size_t field, size_t offset_field,
                                   size_t size_field) {
    /* Writers put 1 in the offset's place while they do not know it, or have no data. */
    const uint64_t offset = (uint64_t)ulna_flat_integer(table, offset_field, sizeof(uint64_t), 0);
    const uint64_t size = (uint64_t)ulna_flat_integer(table, size_field, sizeof(uint64_t), 0);
    return offset > 1 ? ulna_flat_span(table.buffer, offset, size)
                      : ulna_flat_list(table, field, 1);
}

const char *ulna_tflite_foreign_type(ulna_flat_table tensor) {
    const uint8_t code = type_code(tensor);
    if (code >= ULNA_COUNT(TYPES)) {
        return "of a newer schema";
    }
    return TYPES[code].type == NO_TYPE ? TYPES[code].name : nullptr;
}

static void read_type(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                      ulna_tensor *description) {
    const char *foreign_type = ulna_tflite_foreign_type(tensor);
    if (foreign_type == nullptr) {
        description->type = TYPES[type_code(tensor)].type;
    } else if (!scope->file->is_surveyed) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                          "tensor '%.200s' has the unsupported type %s", description->name,
                          foreign_type);
    }
}

static void read_shape(ulna_builder *builder, ulna_flat_vector dims, ulna_tensor *description) {
    if (dims.count > ULNA_MAX_RANK) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                          "tensor '%.200s' has rank %zu, which is past %d", description->name,
                          dims.count, ULNA_MAX_RANK);
        return;
    }
    description->shape = (ulna_shape){.rank = (int32_t)dims.count};
    for (size_t axis = 0; axis < dims.count; axis++) {
        description->shape.dims[axis] = ulna_flat_integer_at(dims, axis);
    }
}

static void read_quantization(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                              ulna_tensor *description) {
    const ulna_flat_table table = ulna_flat_child(tensor, TENSOR_QUANTIZATION);
    const ulna_tflite_quantization stored = {
        ulna_flat_list(table, QUANTIZATION_SCALES, sizeof(float)),
        ulna_flat_list(table, QUANTIZATION_ZERO_POINTS, sizeof(int64_t)),
        (int32_t)ulna_flat_integer(table, QUANTIZATION_AXIS, sizeof(int32_t), 0)};
    if (!ulna_tflite_is_complex(tensor) &&
        ulna_builder_spend(scope->builder,
                           stored.scales.count * (uint64_t)(sizeof(float) + sizeof(int32_t)))) {
        ulna_tflite_quantize(scope->builder, &scope->file->scratch, stored, description);
    }
}

bool ulna_tflite_describe(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                          ulna_tensor *description) {
    const ulna_flat_vector stored_name = ulna_flat_list(tensor, TENSOR_NAME, 1);
    char *name = ulna_tflite_scratch(scope, stored_name.count + 1, 1);
    if (name == nullptr || !ulna_builder_spend(scope->builder, WORK_FOR_EACH_TENSOR)) {
        return false;
    }
    if (stored_name.count > 0) {
        memcpy(name, stored_name.data, stored_name.count);
    }
    *description = (ulna_tensor){.name = name};
    read_type(scope, tensor, description);
    read_shape(scope->builder, ulna_flat_list(tensor, TENSOR_SHAPE, sizeof(int32_t)), description);
    read_quantization(scope, tensor, description);
    return !ulna_builder_failed(scope->builder);
}

bool ulna_tflite_describe_input(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                                ulna_tensor *description) {
    if (!ulna_tflite_describe(scope, tensor, description)) {
        return false;
    }
    const ulna_flat_vector open = ulna_flat_list(tensor, TENSOR_SHAPE_SIGNATURE, sizeof(int32_t));
    for (size_t axis = 0; open.count == (size_t)description->shape.rank && axis < open.count;
         axis++) {
        if (ulna_flat_integer_at(open, axis) == -1) {
            description->shape.dims[axis] = ULNA_UNKNOWN;
        }
    }
    return true;
}

static ulna_flat_vector stored_bytes(const ulna_tflite_file *file, ulna_flat_table tensor) {
    const uint32_t index = (uint32_t)ulna_flat_integer(tensor, TENSOR_BUFFER, sizeof(uint32_t), 0);
    return index == 0 ? (ulna_flat_vector){}
                      : ulna_tflite_bytes(ulna_flat_table_at(file->buffers, index), BUFFER_DATA,
                                          BUFFER_OFFSET, BUFFER_SIZE);
}

static ulna_value *dense_constant(const ulna_tflite_scope *scope, ulna_tensor description,
                                  ulna_flat_vector bytes) {
    const size_t size = ulna_tensor_size(&description);
    if (bytes.count == 0 && size > 0) {
        return ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                                 "tensor '%.200s' is read, but has no data and nothing writes it",
                                 description.name);
    }
    if (bytes.count != size) {
        return ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                                 "tensor '%.200s' is %s%s, but has %zu bytes of data",
                                 description.name, ulna_type_name(description.type),
                                 ulna_shape_format(&description.shape).text, bytes.count);
    }
    description.data = size == 0 ? nullptr : (void *)bytes.data;
    return ulna_add_borrowed_constant(scope->builder, &description);
}

/* A union of vectors of three widths. */
static ulna_flat_vector read_indices(ulna_flat_table table, size_t field) {
    const int64_t kind = ulna_flat_integer(table, field, sizeof(int8_t), 0);
    const size_t width = kind == INDICES_UINT8    ? sizeof(uint8_t)
                         : kind == INDICES_UINT16 ? sizeof(uint16_t)
                                                  : sizeof(int32_t);
    return ulna_flat_list(ulna_flat_child(table, field + 1), 0, width);
}

static ulna_value *sparse_constant(const ulna_tflite_scope *scope, const ulna_tensor *description,
                                   ulna_flat_table table, ulna_flat_vector bytes) {
    const ulna_flat_tables levels = ulna_flat_children(table, SPARSITY_LEVELS);
    ulna_tflite_sparsity sparsity = {ulna_flat_list(table, SPARSITY_ORDER, sizeof(int32_t)),
                                     ulna_flat_list(table, SPARSITY_BLOCK_MAP, sizeof(int32_t)),
                                     levels.count};
    for (size_t depth = 0; depth < ulna_min_size(levels.count, ULNA_TFLITE_MOST_LEVELS); depth++) {
        const ulna_flat_table level = ulna_flat_table_at(levels, depth);
        sparsity.levels[depth] = (struct ulna_tflite_level){
            ulna_flat_integer(level, LEVEL_FORMAT, sizeof(int8_t), 0) != 0,
            (int32_t)ulna_flat_integer(level, LEVEL_DENSE_SIZE, sizeof(int32_t), 0),
            read_indices(level, LEVEL_SEGMENTS), read_indices(level, LEVEL_PLACES)};
    }
    return ulna_tflite_densify(scope->builder, description, &sparsity, bytes);
}

static ulna_value *stored_constant(const ulna_tflite_scope *scope, ulna_flat_table tensor) {
    ulna_tensor description = {.name = ""};
    ulna_error cause = {.status = ULNA_INVALID_MODEL};
    if (!ulna_tflite_describe(scope, tensor, &description) ||
        ulna_tensor_validate(&description, &cause) != ULNA_OK) {
        return ulna_builder_fail(scope->builder, cause.status, "tensor '%.200s': %s",
                                 description.name, cause.message);
    }
    if (ulna_flat_integer(tensor, TENSOR_EXTERNAL_BUFFER, sizeof(uint32_t), 0) != 0) {
        return ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                                 "tensor '%.200s' lies in another file; export the model whole",
                                 description.name);
    }
    const ulna_flat_table sparsity = ulna_flat_child(tensor, TENSOR_SPARSITY);
    const ulna_flat_vector bytes = stored_bytes(scope->file, tensor);
    return sparsity.position != 0 ? sparse_constant(scope, &description, sparsity, bytes)
                                  : dense_constant(scope, description, bytes);
}

/* Each run of a row has a scale of its own, which no encoding here can say. So these become floats.
 */
static ulna_value *decode_blocks(const ulna_tflite_scope *scope, ulna_flat_tables tensors,
                                 ulna_flat_table details, ulna_value *stored) {
    ulna_builder *builder = scope->builder;
    if (ulna_flat_integer(details, BLOCKWISE_ZERO_POINTS, sizeof(int32_t), 0) >= 0 ||
        ulna_flat_list(details, BLOCKWISE_SHAPE, sizeof(int32_t)).count > 0) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                                 "tensor '%.200s' has blocks with zero points, or of several axes",
                                 stored->tensor.name);
    }
    const int64_t size = ulna_flat_integer(details, BLOCKWISE_SIZE, sizeof(int32_t), 0);
    const int64_t index = ulna_flat_integer(details, BLOCKWISE_SCALES, sizeof(int32_t), 0);
    ulna_value *scales = stored_constant(scope, ulna_flat_table_at(tensors, (size_t)index));
    scales = ulna_emit_reshape(builder, ulna_emit_cast(builder, scales, ULNA_FLOAT32),
                               ulna_emit_list(builder, -1, 1));
    ulna_value *steps = ulna_emit_cast(builder, ulna_tflite_raw(builder, stored), ULNA_FLOAT32);
    ulna_value *blocks = ulna_emit_reshape(builder, steps, ulna_emit_list(builder, -1, size));
    return ulna_emit_reshape(builder,
                             ulna_emit_binary(builder, ULNA_MULTIPLY, blocks, scales, nullptr),
                             ulna_emit_shape(builder, stored));
}

ulna_value *ulna_tflite_constant(const ulna_tflite_scope *scope, ulna_flat_tables tensors,
                                 size_t index) {
    const ulna_flat_table tensor = ulna_flat_table_at(tensors, index);
    const ulna_flat_table quantization = ulna_flat_child(tensor, TENSOR_QUANTIZATION);
    ulna_value *stored = stored_constant(scope, tensor);
    switch (ulna_flat_integer(quantization, QUANTIZATION_DETAILS_KIND, sizeof(int8_t), 0)) {
    case DETAILS_NONE:
        return stored;
    case DETAILS_BLOCKWISE:
        return decode_blocks(scope, tensors, ulna_flat_child(quantization, QUANTIZATION_DETAILS),
                             stored);
    default:
        return ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                                 "tensor '%.200s' has an unsupported kind of quantisation",
                                 stored->tensor.name);
    }
}
