/* Makers of element-wise nodes, which `cpu` runs as chains, tables and products' epilogues. */
#include <math.h>

#include "support/random/makers.h"
#include "support/trial.h"

/* Smooth or not, each is finite on usual values. */
static const ulna_unary_attributes FUNCTIONS[] = {{ULNA_ABS},
                                                  {ULNA_NEGATE},
                                                  {ULNA_SIGN},
                                                  {ULNA_FLOOR},
                                                  {ULNA_ROUND},
                                                  {ULNA_SQUARE},
                                                  {ULNA_EXP},
                                                  {ULNA_SIN},
                                                  {ULNA_COS},
                                                  {ULNA_ATAN},
                                                  {ULNA_TANH},
                                                  {ULNA_ERF},
                                                  {ULNA_LINEAR, 0.75F, -0.25F},
                                                  {ULNA_ELU, 1},
                                                  {ULNA_SIGMOID},
                                                  {ULNA_HARD_SIGMOID, 0.2F, 0.5F},
                                                  {ULNA_HARD_SWISH},
                                                  {ULNA_SILU},
                                                  {ULNA_SOFTPLUS},
                                                  {ULNA_GELU},
                                                  {ULNA_GELU_TANH}};

static ulna_value *at_least_one(generator *g, ulna_value *x) {
    return ulna_emit_unary(g->b, (ulna_unary_attributes){ULNA_LINEAR, 1, 1},
                           apply(g->b, ULNA_ABS, x), nullptr);
}

ulna_value *add_unary(generator *g, ulna_value *x) {
    ulna_unary_attributes unary = FUNCTIONS[below(g, ULNA_COUNT(FUNCTIONS))];
    if (one_in(g->trial, 6)) {
        unary.function = (ulna_unary_function)RANDOM_CHOICE(g->trial, ULNA_SQRT, ULNA_RSQRT,
                                                            ULNA_RECIPROCAL, ULNA_LOG);
        /* A quantised result is defined even for NaN and infinity. */
        x = ulna_is_float(&x->tensor) ? at_least_one(g, x) : x;
    }
    const ulna_tensor result = encoding_of_span(g, x->tensor.type, 4);
    return ulna_emit_unary(g->b, unary, x, &result);
}

ulna_value *add_activation(generator *g, ulna_value *x) {
    const float unit = (float)span_of(x) / 4;
    const float low = unit * (float)RANDOM_CHOICE(g->trial, 0, 0, -1, -2) / 2;
    const float high = one_in(g->trial, 2) ? INFINITY : unit;
    const ulna_unary_attributes kinds[] = {{ULNA_CLAMP, low, high},
                                           {ULNA_CLAMP, low, high},
                                           {ULNA_LEAKY_RELU, 0.1F},
                                           {ULNA_HARD_SWISH}};
    return ulna_emit_unary(g->b, kinds[below(g, ULNA_COUNT(kinds))], x, nullptr);
}

ulna_value *add_spelled_activation(generator *g, ulna_value *x) {
    ulna_builder *b = g->b;
    const int32_t kind = ulna_is_float(&x->tensor) ? below(g, 3) : 0;
    ulna_value *gate = nullptr;
    if (kind == 0) {
        const ulna_tensor unit = encoding_of_span(g, x->tensor.type, 2);
        gate = ulna_emit_unary(b, (ulna_unary_attributes){ULNA_SIGMOID}, x, &unit);
    } else if (kind == 1) {
        gate = with_number(b, ULNA_DIVIDE, bounded(b, with_number(b, ULNA_ADD, x, 3), 0, 6), 6);
    } else {
        gate = apply(b, ULNA_ERF, with_number(b, ULNA_DIVIDE, x, M_SQRT2));
        gate = with_number(b, ULNA_MULTIPLY, with_number(b, ULNA_ADD, gate, 1), 0.5);
    }
    if (one_in(g->trial, 8)) {
        offer_output(g, gate);
    }
    return combine(b, ULNA_MULTIPLY, x, gate);
}

/* A number, a value for each channel, or any shape that broadcasts to x. */
static ulna_value *operand(generator *g, ulna_value *x, double span) {
    if (one_in(g->trial, 6)) {
        return ulna_emit_scalar(g->b, below(g, 2), &x->tensor);
    }
    const bool is_by_channel = one_in(g->trial, 2);
    const int32_t channel_axis = g->is_planar && rank_of(x) == IMAGE_RANK ? 1 : rank_of(x) - 1;
    ulna_shape shape = {is_by_channel ? rank_of(x) - channel_axis : below(g, rank_of(x) + 1)};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const int64_t size = size_of(x, axis - shape.rank);
        shape.dims[axis] =
            size >= 0 && (is_by_channel ? axis == 0 : one_in(g->trial, 2)) ? size : 1;
    }
    return parameter(g, x->tensor.type, span, shape);
}

ulna_value *add_binary(generator *g, ulna_value *x) {
    const ulna_binary_function function = (ulna_binary_function)RANDOM_CHOICE(
        g->trial, ULNA_ADD, ULNA_ADD, ULNA_ADD, ULNA_SUBTRACT, ULNA_MULTIPLY, ULNA_MULTIPLY,
        ULNA_DIVIDE, ULNA_MINIMUM, ULNA_MAXIMUM, ULNA_PRELU, ULNA_SQUARED_DIFFERENCE);
    const bool is_factor =
        function == ULNA_MULTIPLY || function == ULNA_DIVIDE || function == ULNA_PRELU;
    ulna_value *other =
        one_in(g->trial, 2) ? partner(g, x, -1) : operand(g, x, is_factor ? 3 : span_of(x));
    const bool is_swapped = function != ULNA_DIVIDE && one_in(g->trial, 3);
    if (function == ULNA_DIVIDE && ulna_is_float(&x->tensor)) {
        other = at_least_one(g, other);
    }
    const ulna_tensor result = encoding_like(g, x);
    return inexact_if(
        function == ULNA_PRELU || function == ULNA_SQUARED_DIFFERENCE,
        ulna_emit_binary(g->b, function, is_swapped ? other : x, is_swapped ? x : other, &result));
}

ulna_value *add_select(generator *g, ulna_value *x) {
    const ulna_binary_function test =
        (ulna_binary_function)random_integer(g->trial, ULNA_EQUAL, ULNA_GREATER_EQUAL);
    ulna_value *condition = combine(g->b, test, x, operand(g, x, span_of(x)));
    ulna_value *other = partner(g, x, -1);
    other = other == x ? apply(g->b, ULNA_NEGATE, x) : other;
    if (one_in(g->trial, 4)) {
        offer_output(g, condition);
    }
    return ulna_emit(g->b, ULNA_OP_SELECT, nullptr, ULNA_VALUES(condition, x, other), &x->tensor);
}

ulna_value *add_conversion(generator *g, ulna_value *x) {
    const ulna_type type =
        (ulna_type)RANDOM_CHOICE(g->trial, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_INT8,
                                 ULNA_INT8, ULNA_UINT8, ULNA_INT16, ULNA_FLOAT16);
    const double span = span_of(x);
    if (ulna_traits(type)->is_float && (span > 100 || span < 0.01)) {
        const ulna_tensor usual = random_encoding(g->trial, x->tensor.type, 4);
        x = ulna_emit(g->b, ULNA_OP_REINTERPRET, nullptr, &x, 1, &usual);
    }
    const ulna_tensor result = encoding_of_span(g, type, span);
    return ulna_emit_convert(g->b, x, &result);
}

ulna_value *add_integer_arithmetic(generator *g, ulna_value *x) {
    const ulna_type type = one_in(g->trial, 3) ? ULNA_INT64 : ULNA_INT32;
    ulna_value *whole = ulna_emit_cast(g->b, with_number(g->b, ULNA_MULTIPLY, x, 20), type);
    for (int32_t count = 1 + below(g, 3); count > 0; count--) {
        const ulna_binary_function function = (ulna_binary_function)RANDOM_CHOICE(
            g->trial, ULNA_ADD, ULNA_SUBTRACT, ULNA_MULTIPLY, ULNA_DIVIDE, ULNA_FLOOR_DIVIDE,
            ULNA_MODULO, ULNA_REMAINDER, ULNA_MAXIMUM, ULNA_XOR, ULNA_SHIFT_RIGHT);
        ulna_value *other = integers_between(g, NO_DIMS, 1, 5, one_in(g->trial, 2));
        whole = combine(g->b, function, whole, ulna_emit_cast(g->b, other, type));
    }
    offer_output(g, whole);
    return with_number(g->b, ULNA_DIVIDE, ulna_emit_cast(g->b, whole, ULNA_FLOAT32), 20);
}
