/* Lowering TFLite's operators that work along axes: reductions, softmax and normalisations. */
#include <ulna/layers.h>

#include "formats/tflite/shorthand.h"
#include "graph/elements.h"

/* TFLite lets an axis be named twice. One that is out of range is left for the primitive to refuse.
 */
static ulna_value *distinct_axes(ulna_builder *builder, ulna_value *axes, int32_t rank) {
    if (!ulna_is_constant(axes) || rank == ULNA_UNKNOWN) {
        return ulna_tflite_vector(builder, axes);
    }
    if (rank == 0) {
        return ulna_emit_integers(builder, nullptr, 0);
    }
    bool is_named[ULNA_MAX_RANK] = {false};
    int64_t distinct[ULNA_MAX_RANK] = {};
    size_t count = 0;
    for (size_t index = 0; index < ulna_shape_count(&axes->tensor.shape); index++) {
        const int64_t named = ulna_get_integer(&axes->tensor, index);
        const int64_t axis = named < 0 ? named + rank : named;
        if (axis < 0 || axis >= rank || index >= (size_t)2 * ULNA_MAX_RANK) {
            return axes;
        }
        if (!is_named[axis]) {
            is_named[axis] = true;
            distinct[count++] = axis;
        }
    }
    return ulna_emit_integers(builder, distinct, count);
}

static ulna_value *lower_reduce(ulna_tflite_operator *op) {
    enum { KEEP_AXES };
    ulna_value *x = op->inputs[0];
    ulna_value *axes = distinct_axes(op->builder, op->inputs[1], x->tensor.shape.rank);
    const ulna_attributes attributes = {
        .reduce = {(ulna_reduction)op->row->variant, ulna_tflite_flag(op, KEEP_AXES)}};
    return ulna_emit(op->builder, ULNA_OP_REDUCE, &attributes, ULNA_VALUES(x, axes), op->results);
}

static ulna_value *lower_arg_reduce(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *x = op->inputs[0];
    ulna_attributes attributes = {.arg_reduce = {.axis = -1, .smallest = op->row->variant}};
    if (ulna_is_constant(op->inputs[1])) {
        attributes.arg_reduce.axis = ulna_tflite_constant_input(op, 1);
    } else {
        x = ulna_emit_transpose(builder, x, order_with_last(builder, x, op->inputs[1]));
    }
    return ulna_emit(builder, ULNA_OP_ARG_REDUCE, &attributes, &x, 1,
                     &(ulna_tensor){.type = op->results->type});
}

static ulna_value *lower_cumsum(ulna_tflite_operator *op) {
    enum { EXCLUSIVE, REVERSE };
    const ulna_attributes attributes = {.cumulate = {.exclusive = ulna_tflite_flag(op, EXCLUSIVE),
                                                     .reverse = ulna_tflite_flag(op, REVERSE)}};
    return ulna_emit(op->builder, ULNA_OP_CUMULATE, &attributes, op->inputs, 2, op->results);
}

static ulna_value *lower_softmax(ulna_tflite_operator *op) {
    enum { BETA };
    const ulna_attributes attributes = {
        .softmax = {.axis = -1, .beta = ulna_tflite_float(op, BETA, 0)}};
    return ulna_emit(op->builder, ULNA_OP_SOFTMAX, &attributes, op->inputs, 1, op->results);
}

static ulna_value *lower_log_softmax(ulna_tflite_operator *op) {
    const ulna_attributes attributes = {.softmax = {.axis = -1, .beta = 1, .logarithm = true}};
    return ulna_emit(op->builder, ULNA_OP_SOFTMAX, &attributes, op->inputs, 1, op->results);
}

static ulna_value *lower_l2_normalization(ulna_tflite_operator *op) {
    enum { ACTIVATION };
    const float least_length = 1e-6F;
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    return ulna_tflite_activate(op, ACTIVATION,
                                ulna_add_l2_normalization(op->builder, op->inputs[0],
                                                          least_length * least_length,
                                                          ULNA_CHANNELS_LAST, &encoding));
}

static ulna_value *lower_local_normalization(ulna_tflite_operator *op) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    const ulna_local_normalize_attributes window = {.before = ulna_tflite_integer(op, RADIUS, 0),
                                                    .after = ulna_tflite_integer(op, RADIUS, 0),
                                                    .bias = ulna_tflite_float(op, BIAS, 0),
                                                    .alpha = ulna_tflite_float(op, ALPHA, 0),
                                                    .beta = ulna_tflite_float(op, BETA, 0)};
    return ulna_add_local_normalization(op->builder, op->inputs[0], &window, ULNA_CHANNELS_LAST,
                                        op->results);
}

const ulna_tflite_row ULNA_TFLITE_REDUCTIONS[] = {
    {"MEAN", lower_reduce, 2, 1, 0, ULNA_REDUCE_MEAN},
    {"SUM", lower_reduce, 2, 1, 0, ULNA_REDUCE_SUM},
    {"REDUCE_PROD", lower_reduce, 2, 1, 0, ULNA_REDUCE_PRODUCT},
    {"REDUCE_MAX", lower_reduce, 2, 1, 0, ULNA_REDUCE_MAXIMUM},
    {"REDUCE_MIN", lower_reduce, 2, 1, 0, ULNA_REDUCE_MINIMUM},
    {"REDUCE_ANY", lower_reduce, 2, 1, 0, ULNA_REDUCE_MAXIMUM},
    {"REDUCE_ALL", lower_reduce, 2, 1, 0, ULNA_REDUCE_MINIMUM},
    {"ARG_MAX", lower_arg_reduce, 2, 1, 0, false},
    {"ARG_MIN", lower_arg_reduce, 2, 1, 0, true},
    {"CUMSUM", lower_cumsum, 2, 1, 0, 0},
    {"SOFTMAX", lower_softmax, 1, 1, 0, 0},
    {"LOG_SOFTMAX", lower_log_softmax, 1, 1, 0, 0},
    {"L2_NORMALIZATION", lower_l2_normalization, 1, 1, 0, 0},
    {"LOCAL_RESPONSE_NORMALIZATION", lower_local_normalization, 1, 1, 0, 0},
    {},
};
