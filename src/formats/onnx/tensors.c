/* Element types, shapes and constants. */
#include <inttypes.h>
#include <string.h>

#include "formats/onnx/importer.h"
#include "graph/elements.h"

/* The fields of a TensorProto that list elements one by one. */
enum { FLOAT_DATA = 4, INT32_DATA = 5, INT64_DATA = 7, DOUBLE_DATA = 10, UINT64_DATA = 11 };

typedef struct element_type {
    ulna_type type;
    uint32_t field; /* 0 for a type that Ulna lacks */
    const char *refused_name;
} element_type;

/* By TensorProto.DataType. */
static const element_type element_types[] = {
    [1] = {ULNA_FLOAT32, FLOAT_DATA},   [2] = {ULNA_UINT8, INT32_DATA},
    [3] = {ULNA_INT8, INT32_DATA},      [4] = {ULNA_UINT16, INT32_DATA},
    [5] = {ULNA_INT16, INT32_DATA},     [6] = {ULNA_INT32, INT32_DATA},
    [7] = {ULNA_INT64, INT64_DATA},     [8] = {.refused_name = "string"},
    [9] = {ULNA_BOOL, INT32_DATA},      [10] = {ULNA_FLOAT16, INT32_DATA},
    [11] = {ULNA_FLOAT64, DOUBLE_DATA}, [12] = {ULNA_UINT32, UINT64_DATA},
    [13] = {ULNA_UINT64, UINT64_DATA},  [14] = {.refused_name = "complex"},
    [15] = {.refused_name = "complex"}, [16] = {ULNA_BFLOAT16, INT32_DATA},
    [17] = {.refused_name = "float8"},  [18] = {.refused_name = "float8"},
    [19] = {.refused_name = "float8"},  [20] = {.refused_name = "float8"},
    [21] = {ULNA_UINT4, INT32_DATA},    [22] = {ULNA_INT4, INT32_DATA},
    [23] = {.refused_name = "float4"},  [24] = {.refused_name = "float8"},
    [25] = {.refused_name = "uint2"},   [26] = {.refused_name = "int2"},
    [27] = {.refused_name = "float6"},  [28] = {.refused_name = "float6"},
};

const char *ulna_onnx_foreign_type(int64_t code) {
    return code < 0 || code >= (int64_t)ULNA_COUNT(element_types)
               ? "of a newer standard"
               : element_types[code].refused_name;
}

ulna_type ulna_onnx_type(ulna_builder *builder, int64_t code) {
    if (code <= 0 || code >= (int64_t)ULNA_COUNT(element_types)) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL, "%" PRId64 " is no element type", code);
        return ULNA_FLOAT32;
    }
    if (element_types[code].refused_name != nullptr) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED, "%s tensors are not supported",
                          element_types[code].refused_name);
    }
    return element_types[code].type;
}

ulna_shape ulna_onnx_shape(ulna_builder *builder, ulna_onnx_integers dims) {
    if (dims.count > ULNA_MAX_RANK) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED, "a tensor has rank %zu; the most is %d",
                          dims.count, ULNA_MAX_RANK);
        return (ulna_shape){.rank = ULNA_UNKNOWN};
    }
    ulna_shape shape = {(int32_t)dims.count};
    for (size_t axis = 0; axis < dims.count; axis++) {
        shape.dims[axis] = ulna_max(dims.items[axis], ULNA_UNKNOWN);
    }
    return shape;
}

/* Counts the bytes of the listed elements and, given somewhere to, writes them. */
static size_t unpack_elements(const ulna_onnx_tensor *tensor, unsigned char *bytes) {
    const element_type *element = &element_types[tensor->element_type];
    const ulna_wire_type wire_type = element->field == FLOAT_DATA    ? ULNA_WIRE_FIXED32
                                     : element->field == DOUBLE_DATA ? ULNA_WIRE_FIXED64
                                                                     : ULNA_WIRE_VARINT;
    /* 4-bit elements are listed in pairs. */
    const size_t width = ulna_max_size(ulna_type_size(element->type), 1);
    size_t size = 0;
    ulna_protobuf message = tensor->message;
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        const bool is_whole_run = field.number == element->field && wire_type != ULNA_WIRE_VARINT &&
                                  field.wire_type == ULNA_WIRE_BYTES &&
                                  field.contents.size % width == 0;
        if (is_whole_run && bytes != nullptr) {
            memcpy(bytes + size, field.contents.data, field.contents.size);
        }
        if (is_whole_run) {
            size += field.contents.size;
            continue;
        }
        for (uint64_t bits = 0;
             field.number == element->field && ulna_protobuf_take(&field, wire_type, &bits);
             size += width) {
            if (bytes != nullptr) {
                memcpy(bytes + size, &bits, width);
            }
        }
    }
    return size;
}

/* Protobuf aligns nothing. A copy made here would live as long as the model, so misaligned weights
 * stay bytes behind a view, and the plan that folds the view can free its copy once it is packed.
 */
static ulna_value *borrow_from_file(ulna_builder *builder, const ulna_tensor *tensor) {
    enum { LEAST_WEIGHTS_SIZE = 16 << 10 };
    const size_t width = ulna_type_size(tensor->type);
    if (!ulna_is_float(tensor) || tensor->shape.rank < 2 ||
        ulna_tensor_size(tensor) < LEAST_WEIGHTS_SIZE || (uintptr_t)tensor->data % width == 0) {
        return ulna_add_borrowed_constant(builder, tensor);
    }
    /* Many tensors may name the same bytes of another file. */
    ulna_builder_spend(builder, ulna_tensor_size(tensor));
    ulna_tensor bytes = {.type = ULNA_UINT8, .shape = tensor->shape, .data = tensor->data};
    bytes.shape.dims[bytes.shape.rank - 1] *= (int64_t)width;
    return ulna_emit(builder, ULNA_OP_REINTERPRET, nullptr,
                     ULNA_VALUES(ulna_add_borrowed_constant(builder, &bytes)),
                     &(ulna_tensor){.name = tensor->name, .type = tensor->type});
}

static ulna_value *add_dense_constant(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor,
                                      ulna_tensor description) {
    enum { WORK_FOR_EACH_BYTE = 8 };
    ulna_builder *builder = scope->builder;
    const size_t size = ulna_tensor_size(&description);
    if (tensor->is_external) {
        description.data = (void *)ulna_onnx_external_data(scope, tensor, size);
        return borrow_from_file(builder, &description);
    }
    /* Listed elements are read twice, each time that a function is called. */
    ulna_builder_afford(builder, tensor->raw.size > 0 ? 0 : tensor->message.size,
                        WORK_FOR_EACH_BYTE);
    const size_t held = tensor->raw.size > 0 ? tensor->raw.size : unpack_elements(tensor, nullptr);
    if (held != size || *tensor->message.is_damaged) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "tensor '%.200s' holds %zu bytes, but %s%s takes %zu",
                                 tensor->name, held, ulna_type_name(description.type),
                                 ulna_shape_format(&description.shape).text, size);
    }
    if (tensor->raw.size > 0) {
        description.data = (void *)tensor->raw.data;
        return borrow_from_file(builder, &description);
    }
    ulna_value *constant = ulna_add_blank_constant(builder, &description);
    unpack_elements(tensor, constant->tensor.data);
    return constant;
}

/* A file may hold any byte for true. */
static ulna_value *with_clean_truths(ulna_builder *builder, const ulna_tensor *loose) {
    ulna_value *clean = ulna_add_blank_constant(builder, loose);
    for (size_t index = 0; index < ulna_shape_count(&clean->tensor.shape); index++) {
        ulna_set_integer(&clean->tensor, index, ((const unsigned char *)loose->data)[index]);
    }
    return clean;
}

/* Indices are either rows of coordinates, or places in the flattened tensor. */
static ulna_value *scatter_sparse_constant(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor,
                                           const ulna_shape *shape) {
    ulna_builder *builder = scope->builder;
    ulna_value *values = ulna_onnx_constant(scope, tensor->values);
    ulna_value *indices = ulna_onnx_constant(scope, tensor->indices);
    ulna_value *dims = ulna_emit_integers(builder, shape->dims, (size_t)shape->rank);
    ulna_value *dense =
        ulna_emit(builder, ULNA_OP_BROADCAST, nullptr,
                  ULNA_VALUES(ulna_emit_scalar(builder, 0, &values->tensor), dims), nullptr);
    if (indices->tensor.shape.rank == 1) {
        dense = ulna_emit_reshape(builder, dense, ulna_emit_list(builder, -1));
        indices = ulna_emit_unsqueeze(builder, indices, 1);
    }
    dense = ulna_emit(builder, ULNA_OP_SCATTER_ND, nullptr, ULNA_VALUES(dense, indices, values),
                      nullptr);
    return ulna_emit_reshape(builder, dense, dims);
}

ulna_value *ulna_onnx_constant(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor) {
    ulna_builder *builder = scope->builder;
    const ulna_tensor stated = {.name = tensor->name,
                                .type = ulna_onnx_type(builder, tensor->element_type),
                                .shape = ulna_onnx_shape(builder, tensor->dims)};
    ulna_tensor description;
    if (!ulna_builder_adopt(builder, &stated, &description) ||
        !ulna_shape_is_known(&description.shape)) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "tensor '%.200s' has a negative dimension", tensor->name);
    }
    if (tensor->values != nullptr) {
        return scatter_sparse_constant(scope, tensor, &description.shape);
    }
    ulna_value *constant = add_dense_constant(scope, tensor, description);
    return constant->tensor.type == ULNA_BOOL ? with_clean_truths(builder, &constant->tensor)
                                              : constant;
}
