/* Turning a file's tensors, primitives and attributes, which it holds by name, into this
 * release's. */
#include <string.h>

#include "formats/ulna/reader.h"
#include "ops/attributes.h"
#include "ops/primitive.h"

static float as_float(uint64_t bits) {
    const uint32_t narrow = (uint32_t)bits;
    float value = 0;
    memcpy(&value, &narrow, sizeof value);
    return value;
}

static int32_t as_int32(ulna_native_reader *reader, uint64_t bits) {
    ulna_native_require(reader, (int64_t)bits == (int32_t)bits);
    return (int32_t)bits;
}

/* ---- Tensors ---- */

static void read_type(ulna_native_reader *reader, ulna_protobuf message, ulna_port *port) {
    port->foreign_type = ulna_native_text(reader, message, TENSOR_TYPE);
    for (ulna_type type = 0; type < ULNA_TYPE_COUNT && port->foreign_type != nullptr; type++) {
        if (strcmp(port->foreign_type, ulna_type_name(type)) == 0) {
            port->tensor.type = type;
            port->foreign_type = nullptr;
        }
    }
}

static ulna_shape read_shape(ulna_native_reader *reader, ulna_protobuf message) {
    ulna_native_check_fields(reader, message, SHAPE_END);
    const ulna_native_numbers dims =
        ulna_native_list(reader, message, SHAPE_DIMENSION, ULNA_WIRE_VARINT);
    if (message.data == nullptr || !ulna_native_require(reader, dims.count <= ULNA_MAX_RANK)) {
        return (ulna_shape){.rank = ULNA_UNKNOWN};
    }
    ulna_shape shape = {(int32_t)dims.count};
    for (size_t axis = 0; axis < dims.count; axis++) {
        shape.dims[axis] = (int64_t)dims.items[axis];
    }
    return shape;
}

static ulna_quantization read_quantization(ulna_native_reader *reader, ulna_protobuf message) {
    const ulna_native_numbers steps =
        ulna_native_list(reader, message, TENSOR_SCALE, ULNA_WIRE_FIXED32);
    const ulna_native_numbers zeros =
        ulna_native_list(reader, message, TENSOR_ZERO_POINT, ULNA_WIRE_VARINT);
    float *scales = ulna_native_array(reader, steps.count, sizeof *scales);
    int32_t *zero_points = ulna_native_array(reader, steps.count, sizeof *zero_points);
    if (!ulna_native_require(reader, zeros.count == 0 || zeros.count == steps.count) ||
        steps.count == 0) {
        return (ulna_quantization){};
    }
    for (size_t slice = 0; slice < steps.count; slice++) {
        scales[slice] = as_float(steps.items[slice]);
        zero_points[slice] = zeros.count == 0 ? 0 : as_int32(reader, zeros.items[slice]);
    }
    const uint64_t axis = ulna_native_number(reader, message, TENSOR_AXIS, ULNA_WIRE_VARINT);
    return (ulna_quantization){steps.count, scales, zero_points, as_int32(reader, axis)};
}

/* Many tensors may share a blob, which is read only for the first. */
static bool holds_truths(ulna_native_blob *blob) {
    for (size_t index = 0; !blob->holds_truths && index < blob->size; index++) {
        if (blob->data[index] > 1) {
            return false;
        }
    }
    blob->holds_truths = true;
    return true;
}

static void *read_data(ulna_native_reader *reader, uint64_t number, const ulna_tensor *tensor) {
    if (number == 0 || !ulna_native_require(reader, number <= reader->blob_count)) {
        return nullptr;
    }
    ulna_native_blob *blob = &reader->blobs[number - 1];
    const bool fits = ulna_tensor_validate(tensor, nullptr) == ULNA_OK &&
                      ulna_tensor_size(tensor) == blob->size &&
                      (tensor->type != ULNA_BOOL || holds_truths(blob));
    return ulna_native_require(reader, fits) ? (void *)blob->data : nullptr;
}

ulna_port ulna_native_tensor(ulna_native_reader *reader, ulna_protobuf message) {
    ulna_native_check_fields(reader, message, TENSOR_END);
    ulna_port port = {{.name = ulna_native_text(reader, message, TENSOR_NAME)}};
    ulna_tensor *tensor = &port.tensor;
    read_type(reader, message, &port);
    tensor->shape = read_shape(reader, ulna_native_child(reader, message, TENSOR_SHAPE));
    tensor->quantization = read_quantization(reader, message);
    if (port.foreign_type == nullptr) {
        tensor->data = read_data(
            reader, ulna_native_number(reader, message, TENSOR_BLOB, ULNA_WIRE_VARINT), tensor);
    }
    return port;
}

/* ---- Primitives and attributes ---- */

static bool set_choice(ulna_attributes *values, const ulna_attribute *attribute, const char *name) {
    for (const ulna_choice *choice = attribute->choices; choice->name != nullptr; choice++) {
        if (strcmp(choice->name, name) == 0) {
            return ulna_attribute_set(values, attribute, 0, choice->value);
        }
    }
    return false;
}

static bool set_numbers(ulna_native_reader *reader, ulna_protobuf message, ulna_attributes *values,
                        const ulna_attribute *attribute) {
    const ulna_native_numbers reals =
        ulna_native_list(reader, message, ATTRIBUTE_REAL, ULNA_WIRE_FIXED32);
    const ulna_native_numbers integers =
        ulna_native_list(reader, message, ATTRIBUTE_INTEGER, ULNA_WIRE_VARINT);
    const bool is_real = attribute->kind == ULNA_ATTRIBUTE_FLOAT;
    const ulna_native_numbers given = is_real ? reals : integers;
    bool fits = given.count > 0 && given.count == reals.count + integers.count;
    for (size_t index = 0; fits && index < given.count; index++) {
        const uint64_t bits = given.items[index];
        fits = ulna_attribute_set(values, attribute, index,
                                  is_real ? as_float(bits) : (double)(int64_t)bits);
    }
    return fits;
}

static ulna_status read_attribute(ulna_native_reader *reader, ulna_protobuf message,
                                  ulna_node_description *node, ulna_error *lack) {
    ulna_native_check_fields(reader, message, ATTRIBUTE_END);
    const char *name = ulna_native_text(reader, message, ATTRIBUTE_NAME);
    const char *choice = ulna_native_text(reader, message, ATTRIBUTE_CHOICE);
    const char *primitive = ulna_primitive_of(node->op)->name;
    const ulna_attribute *attribute = ulna_attributes_of(node->op);
    while (attribute->name != nullptr && strcmp(attribute->name, name) != 0) {
        attribute++;
    }
    if (attribute->name == nullptr) {
        return ulna_fail(lack, ULNA_UNSUPPORTED, "primitive %s with %.100s", primitive, name);
    }
    if (attribute->choices != nullptr
            ? !set_choice(&node->attributes, attribute, choice)
            : !set_numbers(reader, message, &node->attributes, attribute)) {
        return ulna_fail(lack, ULNA_UNSUPPORTED, "primitive %s with %s=%.100s", primitive, name,
                         choice[0] == '\0' ? "such numbers" : choice);
    }
    return ULNA_OK;
}

ulna_status ulna_native_operation(ulna_native_reader *reader, ulna_protobuf message,
                                  ulna_node_description *node, ulna_error *lack) {
    const char *name = ulna_native_text(reader, message, NODE_PRIMITIVE);
    node->op = 0;
    while (node->op < ULNA_OP_COUNT && strcmp(ulna_primitive_of(node->op)->name, name) != 0) {
        node->op++;
    }
    if (node->op == ULNA_OP_COUNT) {
        return ulna_fail(lack, ULNA_UNSUPPORTED, "primitive %.100s", name);
    }
    memset(&node->attributes, 0, sizeof node->attributes);
    for (const ulna_attribute *each = ulna_attributes_of(node->op); each->name != nullptr; each++) {
        if (each->choices != nullptr) {
            ulna_attribute_set(&node->attributes, each, 0, each->choices[0].value);
        }
    }
    const ulna_native_messages attributes = ulna_native_children(reader, message, NODE_ATTRIBUTE);
    for (size_t index = 0; index < attributes.count; index++) {
        ULNA_TRY(read_attribute(reader, attributes.items[index], node, lack));
    }
    return ULNA_OK;
}
