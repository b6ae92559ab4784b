/* Lowering TFLite's operators that reshape, cut, join, pad and make tensors. */
#include <ulna/layers.h>

#include "formats/tflite/lowering.h"

/* The operator is the primitive that the variant names, with the same inputs. */
static ulna_value *lower_directly(ulna_tflite_operator *op) {
    return ulna_emit(op->builder, (ulna_op)op->row->variant, NULL, op->inputs,
                     op->row->required_inputs, NULL);
}

/* Sparse constants are expanded as they are read. */
static ulna_value *lower_densify(ulna_tflite_operator *op) {
    return op->inputs[0];
}

/* The shape is an input if that is a vector, or else an option, in which [0] means a scalar. */
static ulna_value *new_shape(const ulna_tflite_operator *op) {
    enum { NEW_SHAPE };
    ulna_value *input = ulna_tflite_input(op, 1);
    if (input != NULL && input->tensor.shape.rank == 1) {
        return input;
    }
    ulna_flat_vector option = ulna_tflite_list(op, NEW_SHAPE, sizeof(int32_t));
    if (option.data == NULL) {
        const ulna_shape *stated = &op->results->shape;
        return input != NULL ? ulna_tflite_vector(op->builder, input)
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
    ulna_value *axes = list.count == 0 ? NULL : ulna_tflite_integers(op, list);
    return ulna_emit(op->builder, ULNA_OP_SQUEEZE, NULL, ULNA_VALUES(op->inputs[0], axes), NULL);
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
        layer.end = ulna_emit_binary(op->builder, ULNA_ADD, layer.begin, layer.end, NULL);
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
    return NULL;
}

static ulna_value *lower_split(ulna_tflite_operator *op) {
    ulna_add_split(op->builder, op->inputs[1], ulna_tflite_constant_input(op, 0), NULL, op->outputs,
                   op->output_count);
    return NULL;
}

static ulna_value *lower_split_v(ulna_tflite_operator *op) {
    ulna_add_split(op->builder, op->inputs[0], ulna_tflite_constant_input(op, 2), op->inputs[1],
                   op->outputs, op->output_count);
    return NULL;
}

/* The value is stored as x's elements are, whatever quantisation it claims. */
static ulna_value *pad_with(ulna_builder *builder, ulna_value *x, ulna_value *pads,
                            ulna_value *value) {
    if (value != NULL && value->tensor.type == x->tensor.type) {
        value = ulna_tflite_reinterpret(builder, value, &x->tensor);
    }
    return ulna_emit(builder, ULNA_OP_PAD, NULL, ULNA_VALUES(x, pads, value), NULL);
}

static ulna_value *lower_pad(ulna_tflite_operator *op) {
    return pad_with(op->builder, op->inputs[0], op->inputs[1], ulna_tflite_input(op, 2));
}

static ulna_value *lower_mirror_pad(ulna_tflite_operator *op) {
    enum { IS_SYMMETRIC };
    const ulna_attributes attributes = {
        .pad = {ulna_tflite_flag(op, IS_SYMMETRIC) ? ULNA_PAD_SYMMETRIC : ULNA_PAD_REFLECT}};
    return ulna_emit(op->builder, ULNA_OP_PAD, &attributes, op->inputs, 2, NULL);
}

/* Pads that add `amount`, a vector of one, after one axis of a tensor of that rank. */
static ulna_value *pads_after(ulna_builder *builder, int32_t rank, int32_t axis,
                              ulna_value *amount) {
    ulna_value *pads = ulna_add_blank_constant(
        builder, &(ulna_tensor){.type = ULNA_INT64, .shape = {2, {rank, 2}}});
    if (!ulna_builder_failed(builder)) {
        ulna_tensor_set(&pads->tensor, 2 * (size_t)axis + 1, 1);
    }
    return ulna_emit_binary(builder, ULNA_MULTIPLY, pads, amount, NULL);
}

/* Puts `gaps[axis]` copies of the value between neighbours. Each element becomes a run along a new
 * axis, the runs are joined, and the last one's tail is cut off. */
static ulna_value *spread(const ulna_tflite_operator *op, ulna_value *x, ulna_value *gaps,
                          ulna_value *value) {
    ulna_builder *builder = op->builder;
    const int32_t rank = ulna_tflite_rank(op, x);
    for (int32_t axis = 0; axis < rank; axis++) {
        ulna_value *gap = ulna_emit_slice(builder, gaps, 0, axis, axis + 1);
        ulna_value *shape = ulna_emit_shape(builder, x);
        ulna_value *joined = ulna_emit_concat(
            builder, 0,
            ULNA_VALUES(ulna_emit_slice(builder, shape, 0, 0, axis), ulna_emit_list(builder, -1),
                        ulna_emit_slice(builder, shape, 0, axis + 1, INT64_MAX)));
        ulna_value *runs = pad_with(builder, ulna_emit_unsqueeze(builder, x, axis + 1),
                                    pads_after(builder, rank + 1, axis + 1, gap), value);
        ulna_value *tail =
            ulna_emit_unary(builder, (ulna_unary_attributes){.function = ULNA_NEGATE}, gap, NULL);
        x = pad_with(builder, ulna_emit_reshape(builder, runs, joined),
                     pads_after(builder, rank, axis, tail), NULL);
    }
    return x;
}

static ulna_value *lower_dilate(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *gaps =
        ulna_emit_binary(builder, ULNA_SUBTRACT, ulna_tflite_vector(builder, op->inputs[1]),
                         ulna_emit_list(builder, 1), NULL);
    return spread(op, op->inputs[0], gaps, op->inputs[2]);
}

static ulna_value *lower_stablehlo_pad(ulna_tflite_operator *op) {
    enum { BEFORE, AFTER, BETWEEN };
    ulna_value *before = ulna_tflite_integers(op, ulna_tflite_list(op, BEFORE, sizeof(int64_t)));
    ulna_value *after = ulna_tflite_integers(op, ulna_tflite_list(op, AFTER, sizeof(int64_t)));
    ulna_value *gaps = ulna_tflite_integers(op, ulna_tflite_list(op, BETWEEN, sizeof(int64_t)));
    return pad_with(op->builder, spread(op, op->inputs[0], gaps, op->inputs[1]),
                    ulna_add_stack(op->builder, ULNA_VALUES(before, after), 1, NULL),
                    op->inputs[1]);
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
    ulna_value *lack = ulna_emit_binary(builder, ULNA_SUBTRACT, ulna_emit_shape(builder, other),
                                        ulna_emit_shape(builder, shape), NULL);
    lack = ulna_emit_binary(builder, ULNA_MAXIMUM, lack, ulna_emit_list(builder, 0), NULL);
    ulna_value *ones = ulna_add_fill(builder, lack, ulna_emit_scalar(builder, 1, &shape->tensor));
    return ulna_emit_concat(builder, 0, ULNA_VALUES(ones, shape));
}

static ulna_value *lower_broadcast_args(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *a = lengthen(builder, op->inputs[0], op->inputs[1]);
    ulna_value *b = lengthen(builder, op->inputs[1], op->inputs[0]);
    ulna_value *stretches =
        ulna_emit_binary(builder, ULNA_EQUAL, a, ulna_emit_scalar(builder, 1, &a->tensor), NULL);
    return ulna_emit(builder, ULNA_OP_SELECT, NULL, ULNA_VALUES(stretches, b, a), NULL);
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
    {"DILATE", lower_dilate, 3, 1, MOVES, 0},
    {"STABLEHLO_PAD", lower_stablehlo_pad, 2, 1, MOVES, 0},
    {"REVERSE_V2", lower_reverse, 2, 1, MOVES, 0},
    {"FILL", lower_fill, 2, 1, MOVES, 0},
    {"RANGE", lower_directly, 3, 1, 0, ULNA_OP_RANGE},
    {"SHAPE", lower_directly, 1, 1, MOVES, ULNA_OP_SHAPE},
    {"RANK", lower_rank, 1, 1, MOVES, 0},
    {"BROADCAST_ARGS", lower_broadcast_args, 2, 1, 0, 0},
    {0},
};
