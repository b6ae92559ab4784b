/* Lowering TFLite's operators that reshape, cut, join, pad and make tensors. */
#include <ulna/layers.h>

#include "formats/tflite/shorthand.h"

/* The operator is the primitive that the variant names, with the same inputs. */
static ulna_value *lower_directly(ulna_tflite_operator *op) {
    return ulna_emit(op->builder, (ulna_op)op->row->variant, nullptr, op->inputs,
                     op->row->required_inputs, nullptr);
}

/* Sparse constants are expanded as they are read. */
static ulna_value *lower_densify(ulna_tflite_operator *op) {
    return op->inputs[0];
}

/* The shape is an input if that is a vector, or else an option, in which [0] means a scalar. */
static ulna_value *new_shape(const ulna_tflite_operator *op) {
    enum { NEW_SHAPE };
    ulna_value *input = ulna_tflite_input(op, 1);
    if (input != nullptr && input->tensor.shape.rank == 1) {
        return input;
    }
    ulna_flat_vector option = ulna_tflite_list(op, NEW_SHAPE, sizeof(int32_t));
    if (option.data == nullptr) {
        const ulna_shape *stated = &op->results->shape;
        return input != nullptr
                   ? ulna_tflite_vector(op->builder, input)
                   : ulna_emit_integers(op->builder, stated->dims, (size_t)stated->rank);
    }
    if (option.count == 1 && ulna_flat_integer_at(option, 0) == 0) {
        option.count = 0;
    }
    return ulna_tflite_integers(op, option);
}

static ulna_value *lower_reshape(ulna_tflite_operator *op) {
    return ulna_emit_reshape(op->builder, op->inputs[0], new_shape(op));
}

static ulna_value *lower_squeeze(ulna_tflite_operator *op) {
    enum { AXES };
    const ulna_flat_vector list = ulna_tflite_list(op, AXES, sizeof(int32_t));
    ulna_value *axes = list.count == 0 ? nullptr : ulna_tflite_integers(op, list);
    return ulna_emit(op->builder, ULNA_OP_SQUEEZE, nullptr, ULNA_VALUES(op->inputs[0], axes),
                     nullptr);
}

static ulna_value *lower_slice(ulna_tflite_operator *op) {
    return ulna_add_slice(op->builder, op->inputs[0], op->inputs[1], op->inputs[2]);
}

static ulna_value *lower_strided_slice(ulna_tflite_operator *op) {
    enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, END_IS_OFFSET };
    ulna_strided_slice_layer layer = {
        .begin = op->inputs[1],
        .end = op->inputs[2],
        .strides = op->inputs[3],
        .begin_mask = (uint32_t)ulna_tflite_integer(op, BEGIN_MASK, 0),
        .end_mask = (uint32_t)ulna_tflite_integer(op, END_MASK, 0),
        .ellipsis_mask = (uint32_t)ulna_tflite_integer(op, ELLIPSIS_MASK, 0),
        .new_axis_mask = (uint32_t)ulna_tflite_integer(op, NEW_AXIS_MASK, 0),
        .shrink_mask = (uint32_t)ulna_tflite_integer(op, SHRINK_MASK, 0),
    };
    if (ulna_tflite_flag(op, END_IS_OFFSET)) {
        layer.end = ulna_emit_binary(op->builder, ULNA_ADD, layer.begin, layer.end, nullptr);
    }
    return ulna_add_strided_slice(op->builder, op->inputs[0], &layer);
}

static ulna_value *lower_concatenation(ulna_tflite_operator *op) {
    enum { AXIS, ACTIVATION };
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    return ulna_tflite_activate(op, ACTIVATION,
                                ulna_add_concat(op->builder, op->inputs, op->input_count,
                                                ulna_tflite_integer(op, AXIS, 0), &encoding));
}

enum { STACK_COUNT, STACK_AXIS };

static ulna_value *lower_pack(ulna_tflite_operator *op) {
    return ulna_add_stack(op->builder, op->inputs, op->input_count,
                          ulna_tflite_integer(op, STACK_AXIS, 0), op->results);
}

static ulna_value *lower_unpack(ulna_tflite_operator *op) {
    ulna_add_unstack(op->builder, op->inputs[0], ulna_tflite_integer(op, STACK_AXIS, 0),
                     op->outputs, op->output_count);
    return nullptr;
}

static void split(ulna_tflite_operator *op, ulna_value *x, size_t axis_input, ulna_value *sizes) {
    ulna_builder *builder = op->builder;
    if (ulna_is_constant(op->inputs[axis_input])) {
        ulna_add_split(builder, x, ulna_tflite_constant_input(op, axis_input), sizes, op->outputs,
                       op->output_count);
        return;
    }
    ulna_value *order = order_with_last(builder, x, op->inputs[axis_input]);
    ulna_value *axes = places(builder, order, 0);
    ulna_value *inverse = ulna_emit(builder, ULNA_OP_SCATTER_ELEMENTS, nullptr,
                                    ULNA_VALUES(axes, order, axes), nullptr);
    ulna_add_split(builder, ulna_emit_transpose(builder, x, order), -1, sizes, op->outputs,
                   op->output_count);
    for (size_t index = 0; index < op->output_count; index++) {
        op->outputs[index] = ulna_emit_transpose(builder, op->outputs[index], inverse);
    }
}

static ulna_value *lower_split(ulna_tflite_operator *op) {
    split(op, op->inputs[1], 0, nullptr);
    return nullptr;
}

static ulna_value *lower_split_v(ulna_tflite_operator *op) {
    split(op, op->inputs[0], 2, op->inputs[1]);
    return nullptr;
}

static ulna_value *lower_pad(ulna_tflite_operator *op) {
    return pad_with(op->builder, op->inputs[0], op->inputs[1], ulna_tflite_input(op, 2));
}

static ulna_value *lower_mirror_pad(ulna_tflite_operator *op) {
    enum { IS_SYMMETRIC };
    const ulna_attributes attributes = {
        .pad = {ulna_tflite_flag(op, IS_SYMMETRIC) ? ULNA_PAD_SYMMETRIC : ULNA_PAD_REFLECT}};
    return ulna_emit(op->builder, ULNA_OP_PAD, &attributes, op->inputs, 2, nullptr);
}

static ulna_value *lower_reverse(ulna_tflite_operator *op) {
    return ulna_add_reverse(op->builder, op->inputs[0], op->inputs[1]);
}

static ulna_value *lower_fill(ulna_tflite_operator *op) {
    return ulna_add_fill(op->builder, op->inputs[0], op->inputs[1]);
}

static ulna_value *lower_rank(ulna_tflite_operator *op) {
    return ulna_add_rank(op->builder, op->inputs[0]);
}

/* One of two shapes, led by as many ones as make it no shorter than the other. */
static ulna_value *lengthen(ulna_builder *builder, ulna_value *shape, ulna_value *other) {
    ulna_value *lack = combine(builder, ULNA_SUBTRACT, ulna_emit_shape(builder, other),
                               ulna_emit_shape(builder, shape));
    lack = combine_with(builder, ULNA_MAXIMUM, lack, 0);
    ulna_value *ones = ulna_add_fill(builder, lack, ulna_emit_scalar(builder, 1, &shape->tensor));
    return ulna_emit_concat(builder, 0, ULNA_VALUES(ones, shape));
}

static ulna_value *lower_broadcast_args(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *a = lengthen(builder, op->inputs[0], op->inputs[1]);
    ulna_value *b = lengthen(builder, op->inputs[1], op->inputs[0]);
    return choose(builder, combine_with(builder, ULNA_EQUAL, a, 1), b, a);
}

enum { MOVES = ULNA_TFLITE_TAKES_COMPLEX };

const ulna_tflite_row ULNA_TFLITE_MOVEMENT[] = {
    {"RESHAPE", lower_reshape, 1, 1, MOVES, 0},
    {"SQUEEZE", lower_squeeze, 1, 1, MOVES, 0},
    {"EXPAND_DIMS", lower_directly, 2, 1, MOVES, ULNA_OP_UNSQUEEZE},
    {"TRANSPOSE", lower_directly, 2, 1, MOVES, ULNA_OP_TRANSPOSE},
    {"TILE", lower_directly, 2, 1, MOVES, ULNA_OP_TILE},
    {"BROADCAST_TO", lower_directly, 2, 1, MOVES, ULNA_OP_BROADCAST},
    {"DENSIFY", lower_densify, 1, 1, MOVES, 0},
    {"SLICE", lower_slice, 3, 1, MOVES, 0},
    {"STRIDED_SLICE", lower_strided_slice, 4, 1, MOVES, 0},
    {"CONCATENATION", lower_concatenation, 1, 1, MOVES, 0},
    {"PACK", lower_pack, 1, 1, MOVES, 0},
    {"UNPACK", lower_unpack, 1, 1, MOVES, 0},
    {"SPLIT", lower_split, 2, 1, MOVES, 0},
    {"SPLIT_V", lower_split_v, 3, 1, MOVES, 0},
    {"PAD", lower_pad, 2, 1, MOVES, 0},
    {"PADV2", lower_pad, 2, 1, MOVES, 0},
    {"MIRROR_PAD", lower_mirror_pad, 2, 1, MOVES, 0},
    {"REVERSE_V2", lower_reverse, 2, 1, MOVES, 0},
    {"FILL", lower_fill, 2, 1, MOVES, 0},
    {"RANGE", lower_directly, 3, 1, 0, ULNA_OP_RANGE},
    {"SHAPE", lower_directly, 1, 1, MOVES, ULNA_OP_SHAPE},
    {"RANK", lower_rank, 1, 1, MOVES, 0},
    {"BROADCAST_ARGS", lower_broadcast_args, 2, 1, 0, 0},
    {},
};
