/* What the lowerings of all Arm NN layers share. */
#include "formats/armnn/lowering.h"

#include <inttypes.h>
#include <stdio.h>

/* A StandIn marks an operator that Arm NN's parser did not know, and keeps nothing of it. */
static const ulna_armnn_row UNLOWERED[] = {
    {ULNA_ARMNN_INPUT, "Input"}, {ULNA_ARMNN_OUTPUT, "Output"}, {54, "StandIn"}, {}};

static const ulna_armnn_row *const FAMILIES[] = {ULNA_ARMNN_PRODUCTS,  ULNA_ARMNN_ELEMENTWISE,
                                                 ULNA_ARMNN_MOVEMENT,  ULNA_ARMNN_IMAGES,
                                                 ULNA_ARMNN_RECURRENT, UNLOWERED};

const ulna_armnn_row *ulna_armnn_find_row(uint8_t kind) {
    for (size_t family = 0; family < ULNA_COUNT(FAMILIES); family++) {
        for (const ulna_armnn_row *row = FAMILIES[family]; row->kind != 0; row++) {
            if (row->kind == kind) {
                return row;
            }
        }
    }
    return nullptr;
}

bool ulna_armnn_is_supported(uint8_t kind) {
    const ulna_armnn_row *row = ulna_armnn_find_row(kind);
    return kind == ULNA_ARMNN_INPUT || kind == ULNA_ARMNN_OUTPUT ||
           (row != nullptr && row->lower != nullptr);
}

ulna_armnn_kind_name ulna_armnn_name_kind(uint8_t kind) {
    const ulna_armnn_row *row = ulna_armnn_find_row(kind);
    ulna_armnn_kind_name name;
    if (row == nullptr) {
        (void)snprintf(name.text, sizeof name.text, "unknown kind %d", kind);
    } else {
        (void)snprintf(name.text, sizeof name.text, "%s", row->name);
    }
    return name;
}

int32_t ulna_armnn_integer(const ulna_armnn_layer *layer, size_t field, int32_t fallback) {
    return (int32_t)ulna_flat_integer(layer->descriptor, field, sizeof(int32_t), fallback);
}

float ulna_armnn_float(const ulna_armnn_layer *layer, size_t field, float fallback) {
    const ulna_flat_vector scalar = ulna_flat_scalar(layer->descriptor, field, sizeof(float));
    return scalar.count == 0 ? fallback : (float)ulna_flat_float_at(scalar, 0);
}

bool ulna_armnn_flag(const ulna_armnn_layer *layer, size_t field, bool fallback) {
    return ulna_flat_integer(layer->descriptor, field, 1, fallback) != 0;
}

int32_t ulna_armnn_size(const ulna_armnn_layer *layer, size_t field, int32_t fallback) {
    const int32_t size = ulna_armnn_integer(layer, field, fallback);
    if (size < 0) {
        ulna_armnn_refuse(layer, "its descriptor holds %" PRIu32 ", which is too large",
                          (uint32_t)size);
        return 0;
    }
    return size;
}

static size_t read_choice(const ulna_armnn_layer *layer, size_t field, size_t count,
                          int64_t fallback) {
    const uint8_t choice = (uint8_t)ulna_flat_integer(layer->descriptor, field, 1, fallback);
    if (choice >= count) {
        ulna_builder_fail(layer->builder, ULNA_UNSUPPORTED,
                          "field %zu of its descriptor holds %d, which is newer than Ulna", field,
                          choice);
        return 0;
    }
    return choice;
}

size_t ulna_armnn_choice(const ulna_armnn_layer *layer, size_t field, size_t count) {
    return read_choice(layer, field, count, 0);
}

ulna_layout ulna_armnn_layout(const ulna_armnn_layer *layer, size_t field, ulna_layout fallback) {
    enum { NHWC, NCHW, NDHWC, NCDHW, LAYOUT_COUNT };
    const size_t layout =
        read_choice(layer, field, LAYOUT_COUNT, fallback == ULNA_CHANNELS_FIRST ? NCHW : NHWC);
    return layout == NCHW || layout == NCDHW ? ULNA_CHANNELS_FIRST : ULNA_CHANNELS_LAST;
}

ulna_armnn_list ulna_armnn_read_list(const ulna_armnn_layer *layer, ulna_flat_table table,
                                     size_t field) {
    const ulna_flat_vector stored = ulna_flat_list(table, field, sizeof(int32_t));
    ulna_armnn_list list = {};
    if (stored.count > ULNA_COUNT(list.values)) {
        ulna_armnn_refuse(layer, "its descriptor lists %zu numbers, too many for %d axes",
                          stored.count, ULNA_MAX_RANK);
        return list;
    }
    for (; list.count < stored.count; list.count++) {
        list.values[list.count] = ulna_flat_integer_at(stored, list.count);
    }
    return list;
}

ulna_value *ulna_armnn_vector(const ulna_armnn_layer *layer, size_t field) {
    const ulna_armnn_list list = ulna_armnn_read_list(layer, layer->descriptor, field);
    return ulna_emit_integers(layer->builder, list.values, list.count);
}

ulna_window ulna_armnn_window(const ulna_armnn_layer *layer, const ulna_armnn_axis_fields *fields,
                              size_t axes) {
    ulna_window window = {};
    for (size_t axis = 0; axis < axes; axis++) {
        window.before[axis] = ulna_armnn_size(layer, fields[axis].before, 0);
        window.after[axis] = ulna_armnn_size(layer, fields[axis].before + 1, 0);
        window.strides[axis] = ulna_armnn_size(layer, fields[axis].stride, 0);
        window.dilations[axis] = ulna_armnn_size(layer, fields[axis].dilation, 1);
    }
    return window;
}

ulna_value *ulna_armnn_constant(const ulna_armnn_layer *layer, ulna_flat_table table,
                                size_t field) {
    const ulna_flat_table constant = ulna_flat_child(table, field);
    return constant.position == 0
               ? nullptr
               : ulna_armnn_load_constant(layer->file, constant,
                                          ulna_armnn_describe_constant(layer->file, constant));
}

ulna_value *ulna_armnn_weights(const ulna_armnn_layer *layer, ulna_value *weights) {
    const ulna_tensor *x = &layer->inputs[0]->tensor;
    return weights != nullptr && ulna_is_float(x) && !ulna_is_float(&weights->tensor)
               ? ulna_emit_cast(layer->builder, weights, ULNA_FLOAT32)
               : weights;
}

ulna_value *ulna_armnn_shape(ulna_builder *builder, const ulna_shape *shape) {
    return ulna_emit_integers(builder, shape->dims, (size_t)ulna_max(shape->rank, 0));
}

ulna_value *ulna_armnn_reinterpret(ulna_builder *builder, ulna_value *x, const ulna_tensor *like) {
    return ulna_same_encoding(&x->tensor, like)
               ? x
               : ulna_emit(builder, ULNA_OP_REINTERPRET, nullptr, &x, 1, like);
}

ulna_value *ulna_armnn_raw(ulna_builder *builder, ulna_value *x) {
    return ulna_armnn_reinterpret(builder, x, &(ulna_tensor){.type = x->tensor.type});
}
