/* Lowering TFLite's element-wise operators. */
#include <math.h>
#include <ulna/layers.h>

#include "formats/tflite/shorthand.h"

static ulna_value *apply(const ulna_tflite_operator *op, ulna_unary_function function, float alpha,
                         float beta) {
    return ulna_emit_unary(op->builder, (ulna_unary_attributes){function, alpha, beta},
                           op->inputs[0], op->results);
}

static ulna_value *lower_unary(ulna_tflite_operator *op) {
    return apply(op, (ulna_unary_function)op->row->variant, 0, 0);
}

/* The variant is the upper bound, if there is one. */
static ulna_value *lower_relu(ulna_tflite_operator *op) {
    return apply(op, ULNA_CLAMP, 0, op->row->variant == 0 ? INFINITY : (float)op->row->variant);
}

static ulna_value *lower_relu_n1_to_1(ulna_tflite_operator *op) {
    return apply(op, ULNA_CLAMP, -1, 1);
}

static ulna_value *lower_elu(ulna_tflite_operator *op) {
    return apply(op, ULNA_ELU, 1, 0);
}

static ulna_value *lower_leaky_relu(ulna_tflite_operator *op) {
    enum { ALPHA };
    return apply(op, ULNA_LEAKY_RELU, ulna_tflite_float(op, ALPHA, 0), 0);
}

static ulna_value *lower_gelu(ulna_tflite_operator *op) {
    enum { APPROXIMATE };
    return apply(op, ulna_tflite_flag(op, APPROXIMATE) ? ULNA_GELU_TANH : ULNA_GELU, 0, 0);
}

static ulna_value *lower_binary(ulna_tflite_operator *op) {
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    return ulna_emit_binary(op->builder, (ulna_binary_function)op->row->variant, op->inputs[0],
                            op->inputs[1], &encoding);
}

static ulna_value *lower_extreme(ulna_tflite_operator *op) {
    ulna_value *a = ulna_tflite_unscaled_input(op, 0);
    ulna_value *b = ulna_tflite_unscaled_input(op, 1);
    return ulna_emit_binary(op->builder, (ulna_binary_function)op->row->variant, a, b, op->results);
}

static ulna_value *lower_arithmetic(ulna_tflite_operator *op) {
    enum { ACTIVATION };
    return ulna_tflite_activate(op, ACTIVATION, lower_binary(op));
}

static ulna_value *lower_add_n(ulna_tflite_operator *op) {
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    ulna_value *sum = op->inputs[0];
    for (size_t index = 1; index < op->input_count; index++) {
        sum = ulna_emit_binary(op->builder, ULNA_ADD, sum, op->inputs[index], &encoding);
    }
    return sum;
}

static ulna_value *select_by(const ulna_tflite_operator *op, ulna_value *condition) {
    ulna_value *if_true = ulna_tflite_unscaled_input(op, 1);
    ulna_value *if_false = ulna_tflite_unscaled_input(op, 2);
    return ulna_emit(op->builder, ULNA_OP_SELECT, nullptr,
                     ULNA_VALUES(condition, if_true, if_false), op->results);
}

/* A vector of conditions chooses along the first axis. */
static ulna_value *lower_select(ulna_tflite_operator *op) {
    ulna_value *condition = op->inputs[0];
    if (ulna_tflite_rank(op, condition) == 1) {
        condition = append_axes(op->builder, condition, ulna_tflite_rank(op, op->inputs[1]) - 1);
    }
    return select_by(op, condition);
}

static ulna_value *lower_select_v2(ulna_tflite_operator *op) {
    return select_by(op, op->inputs[0]);
}

/* A cast takes no notice of quantisation, nor of an imaginary part. */
static ulna_value *lower_cast(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *x = ulna_tflite_raw(builder, op->inputs[0]);
    if (op->reads_complex && !op->writes_complex) {
        x = element(builder, ulna_tflite_split_complex(builder, x), 0);
    } else if (op->writes_complex && !op->reads_complex) {
        ulna_value *real = ulna_emit_cast(builder, x, ULNA_FLOAT32);
        ulna_value *imaginary = ulna_add_fill(builder, ulna_emit_shape(builder, real),
                                              ulna_emit_scalar(builder, 0, &real->tensor));
        x = ulna_tflite_join_complex(
            builder, ulna_add_stack(builder, ULNA_VALUES(real, imaginary), -1, nullptr));
    }
    return ulna_emit_cast(builder, x, op->results->type);
}

static ulna_value *lower_convert(ulna_tflite_operator *op) {
    return ulna_emit_convert(op->builder, op->inputs[0], op->results);
}

/* A wide element is a last axis of narrow ones. */
static ulna_value *lower_bitcast(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *x = op->inputs[0];
    const size_t from = ulna_traits(x->tensor.type)->bits;
    const size_t to = ulna_traits(op->results->type)->bits;
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    x = from > to ? ulna_emit_unsqueeze(builder, x, -1) : x;
    x = ulna_tflite_reinterpret(builder, x, &encoding);
    return from < to ? ulna_emit_squeeze(builder, x, -1) : x;
}

static ulna_value *lower_zeros_like(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    return ulna_add_fill(builder, ulna_emit_shape(builder, op->inputs[0]),
                         ulna_emit_scalar(builder, 0, op->results));
}

/* The range is first moved so that zero falls on a step. Halves round up. */
static ulna_value *lower_fake_quant(ulna_tflite_operator *op) {
    enum { MINIMUM, MAXIMUM, BITS, NARROW_RANGE, MOST_BITS = 16 };
    ulna_builder *builder = op->builder;
    const float minimum = ulna_tflite_float(op, MINIMUM, 0);
    const float maximum = ulna_tflite_float(op, MAXIMUM, 0);
    const int32_t bits = ulna_tflite_integer(op, BITS, 0);
    if (bits < 2 || bits > MOST_BITS || !(minimum < maximum)) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "it needs a range, and 2 to %d bits to divide it by", MOST_BITS);
    }
    const float first = ulna_tflite_flag(op, NARROW_RANGE) ? 1 : 0;
    const float last = (float)((1 << bits) - 1);
    const float step = (maximum - minimum) / (last - first);
    const float zero = roundf(fminf(fmaxf(first - minimum / step, first), last));
    const float low = (first - zero) * step;
    const ulna_unary_attributes stages[] = {
        {ULNA_CLAMP, low, (last - zero) * step},
        {ULNA_LINEAR, 1, -low},
        {ULNA_LINEAR, 1 / step, 0.5F},
        {ULNA_FLOOR, 0, 0},
        {ULNA_LINEAR, step, low},
    };
    ulna_value *x = op->inputs[0];
    for (size_t stage = 0; stage < ULNA_COUNT(stages); stage++) {
        x = ulna_emit_unary(builder, stages[stage], x, nullptr);
    }
    return x;
}

/* An element's bucket is the number of boundaries that it is not below. */
static ulna_value *lower_bucketize(ulna_tflite_operator *op) {
    enum { BOUNDARIES };
    ulna_builder *builder = op->builder;
    const ulna_flat_vector list = ulna_tflite_list(op, BOUNDARIES, sizeof(float));
    ulna_value *boundaries = ulna_add_borrowed_constant(
        builder, &(ulna_tensor){.shape = {1, {(int64_t)list.count}}, .data = (void *)list.data});
    ulna_value *x = ulna_emit_unsqueeze(builder, op->inputs[0], -1);
    x = ulna_is_float(&x->tensor) ? x : ulna_emit_cast(builder, x, ULNA_FLOAT32);
    boundaries = ulna_emit_cast(builder, boundaries, x->tensor.type);
    ulna_value *passed = map(builder, ULNA_NOT, combine(builder, ULNA_LESS, x, boundaries));
    return reduce(builder, ULNA_REDUCE_SUM, ulna_emit_cast(builder, passed, ULNA_INT32), -1);
}

const ulna_tflite_row ULNA_TFLITE_ELEMENTWISE[] = {
    {"ABS", lower_unary, 1, 1, 0, ULNA_ABS},
    {"CEIL", lower_unary, 1, 1, 0, ULNA_CEIL},
    {"COS", lower_unary, 1, 1, 0, ULNA_COS},
    {"EXP", lower_unary, 1, 1, 0, ULNA_EXP},
    {"FLOOR", lower_unary, 1, 1, 0, ULNA_FLOOR},
    {"HARD_SWISH", lower_unary, 1, 1, 0, ULNA_HARD_SWISH},
    {"LOG", lower_unary, 1, 1, 0, ULNA_LOG},
    {"LOGICAL_NOT", lower_unary, 1, 1, 0, ULNA_NOT},
    {"LOGISTIC", lower_unary, 1, 1, 0, ULNA_SIGMOID},
    {"NEG", lower_unary, 1, 1, 0, ULNA_NEGATE},
    {"ROUND", lower_unary, 1, 1, 0, ULNA_ROUND},
    {"RSQRT", lower_unary, 1, 1, 0, ULNA_RSQRT},
    {"SIGN", lower_unary, 1, 1, 0, ULNA_SIGN},
    {"SIN", lower_unary, 1, 1, 0, ULNA_SIN},
    {"SQRT", lower_unary, 1, 1, 0, ULNA_SQRT},
    {"SQUARE", lower_unary, 1, 1, 0, ULNA_SQUARE},
    {"TANH", lower_unary, 1, 1, 0, ULNA_TANH},
    {"RELU", lower_relu, 1, 1, 0, 0},
    {"RELU6", lower_relu, 1, 1, 0, 6},
    {"RELU_0_TO_1", lower_relu, 1, 1, 0, 1},
    {"RELU_N1_TO_1", lower_relu_n1_to_1, 1, 1, 0, 0},
    {"ELU", lower_elu, 1, 1, 0, 0},
    {"LEAKY_RELU", lower_leaky_relu, 1, 1, 0, 0},
    {"GELU", lower_gelu, 1, 1, 0, 0},
    {"ADD", lower_arithmetic, 2, 1, 0, ULNA_ADD},
    {"SUB", lower_arithmetic, 2, 1, 0, ULNA_SUBTRACT},
    {"MUL", lower_arithmetic, 2, 1, 0, ULNA_MULTIPLY},
    {"DIV", lower_arithmetic, 2, 1, 0, ULNA_DIVIDE},
    {"ATAN2", lower_binary, 2, 1, 0, ULNA_ATAN2},
    {"BITWISE_XOR", lower_binary, 2, 1, 0, ULNA_XOR},
    {"EQUAL", lower_binary, 2, 1, 0, ULNA_EQUAL},
    {"FLOOR_DIV", lower_binary, 2, 1, 0, ULNA_FLOOR_DIVIDE},
    {"FLOOR_MOD", lower_binary, 2, 1, 0, ULNA_MODULO},
    {"GREATER", lower_binary, 2, 1, 0, ULNA_GREATER},
    {"GREATER_EQUAL", lower_binary, 2, 1, 0, ULNA_GREATER_EQUAL},
    {"LESS", lower_binary, 2, 1, 0, ULNA_LESS},
    {"LESS_EQUAL", lower_binary, 2, 1, 0, ULNA_LESS_EQUAL},
    {"LOGICAL_AND", lower_binary, 2, 1, 0, ULNA_AND},
    {"LOGICAL_OR", lower_binary, 2, 1, 0, ULNA_OR},
    {"MAXIMUM", lower_extreme, 2, 1, 0, ULNA_MAXIMUM},
    {"MINIMUM", lower_extreme, 2, 1, 0, ULNA_MINIMUM},
    {"NOT_EQUAL", lower_binary, 2, 1, 0, ULNA_NOT_EQUAL},
    {"POW", lower_binary, 2, 1, 0, ULNA_POWER},
    {"PRELU", lower_binary, 2, 1, 0, ULNA_PRELU},
    {"RIGHT_SHIFT", lower_binary, 2, 1, 0, ULNA_SHIFT_RIGHT},
    {"SQUARED_DIFFERENCE", lower_binary, 2, 1, 0, ULNA_SQUARED_DIFFERENCE},
    {"STABLEHLO_ADD", lower_binary, 2, 1, 0, ULNA_ADD},
    {"STABLEHLO_AND", lower_binary, 2, 1, 0, ULNA_AND},
    {"STABLEHLO_MAXIMUM", lower_binary, 2, 1, 0, ULNA_MAXIMUM},
    {"STABLEHLO_MINIMUM", lower_binary, 2, 1, 0, ULNA_MINIMUM},
    {"STABLEHLO_MULTIPLY", lower_binary, 2, 1, 0, ULNA_MULTIPLY},
    {"STABLEHLO_SHIFT_LEFT", lower_binary, 2, 1, 0, ULNA_SHIFT_LEFT},
    {"ADD_N", lower_add_n, 1, 1, 0, 0},
    {"SELECT", lower_select, 3, 1, 0, 0},
    {"SELECT_V2", lower_select_v2, 3, 1, 0, 0},
    {"CAST", lower_cast, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"QUANTIZE", lower_convert, 1, 1, 0, 0},
    {"DEQUANTIZE", lower_convert, 1, 1, 0, 0},
    {"BITCAST", lower_bitcast, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"ZEROS_LIKE", lower_zeros_like, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"FAKE_QUANT", lower_fake_quant, 1, 1, 0, 0},
    {"BUCKETIZE", lower_bucketize, 1, 1, 0, 0},
    {},
};
