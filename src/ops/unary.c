/* UNARY: a function of each element. */
#include <math.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"

/* Unlike fmin and fmax, this keeps a NaN. */
static double clamp(double x, double low, double high) {
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double sign(double x) {
    return x == 0 || isnan(x) ? x : copysign(1, x);
}

/* x times a gate that closes as x falls, so that minus infinity gives 0. */
static double gated(double x, double gate) {
    return gate == 0 ? 0 : x * gate;
}

static double gelu_tanh(double x) {
    const double cubic_coefficient = 0.044715;
    return gated(x, sigmoid(2 * sqrt(M_2_PI) * (x + cubic_coefficient * x * x * x)));
}

static double (*const LIBRARY_FUNCTIONS[ULNA_UNARY_COUNT])(double) = {
    [ULNA_ABS] = fabs,
    [ULNA_SIGN] = sign,
    [ULNA_CEIL] = ceil,
    [ULNA_FLOOR] = floor,
    [ULNA_ROUND] = nearbyint,
    [ULNA_SQRT] = sqrt,
    [ULNA_EXP] = exp,
    [ULNA_EXPM1] = expm1,
    [ULNA_LOG] = log,
    [ULNA_LOG1P] = log1p,
    [ULNA_SIN] = sin,
    [ULNA_COS] = cos,
    [ULNA_TAN] = tan,
    [ULNA_ASIN] = asin,
    [ULNA_ACOS] = acos,
    [ULNA_ATAN] = atan,
    [ULNA_SINH] = sinh,
    [ULNA_COSH] = cosh,
    [ULNA_TANH] = tanh,
    [ULNA_ASINH] = asinh,
    [ULNA_ACOSH] = acosh,
    [ULNA_ATANH] = atanh,
    [ULNA_ERF] = erf,
    [ULNA_SIGMOID] = sigmoid,
    [ULNA_GELU_TANH] = gelu_tanh,
};

double ulna_unary_real(const ulna_unary_attributes *unary, double x) {
    const double alpha = unary->alpha;
    const double beta = unary->beta;
    switch (unary->function) {
    case ULNA_NEGATE:
        return -x;
    case ULNA_SQUARE:
        return x * x;
    case ULNA_RSQRT:
        return 1 / sqrt(x);
    case ULNA_RECIPROCAL:
        return 1 / x;
    case ULNA_LINEAR:
        return alpha * x + beta;
    case ULNA_CLAMP:
        return clamp(x, alpha, beta);
    case ULNA_LEAKY_RELU:
        return x > 0 ? x : alpha * x;
    case ULNA_ELU:
        return x >= 0 ? x : alpha * expm1(x);
    case ULNA_HARD_SIGMOID:
        return clamp(alpha * x + beta, 0, 1);
    case ULNA_HARD_SWISH:
        return gated(x, clamp(x + 3, 0, 6) / 6);
    case ULNA_SILU:
        return gated(x, sigmoid(x));
    case ULNA_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    case ULNA_REPLACE_NAN:
        return isnan(x) ? unary->alpha : x;
    case ULNA_SCALED_TANH:
        return alpha * tanh(beta * x);
    case ULNA_GELU:
        return gated(x, erfc(-x * M_SQRT1_2) / 2);
    case ULNA_NOT:
        return x == 0;
    default:
        return LIBRARY_FUNCTIONS[unary->function](x);
    }
}

/* The functions that a double would make inexact on wide integers. Returns false for the rest. */
static bool unary_integer(const ulna_unary_attributes *unary, const ulna_tensor *x, size_t index,
                          int64_t *result) {
    const uint64_t bits = (uint64_t)ulna_get_integer(x, index);
    const double real = ulna_tensor_get(x, index);
    switch (unary->function) {
    case ULNA_ABS:
        *result = (int64_t)(real < 0 ? -bits : bits);
        return true;
    case ULNA_NEGATE:
        *result = (int64_t)-bits;
        return true;
    case ULNA_SQUARE:
        *result = (int64_t)(bits * bits);
        return true;
    case ULNA_NOT:
        *result = x->type == ULNA_BOOL ? bits == 0 : (int64_t)~bits;
        return true;
    case ULNA_CEIL:
    case ULNA_FLOOR:
    case ULNA_ROUND:
    case ULNA_CLAMP:
        *result = (int64_t)bits;
        return ulna_unary_real(unary, real) == real;
    default:
        return false;
    }
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_unary_function function = node->attributes.unary.function;
    ULNA_TRY(ulna_check_choice(function, ULNA_UNARY_COUNT - 1, "unary function", error));
    if (function == ULNA_NOT) {
        ULNA_TRY(ulna_check_plain_integer(ulna_input(node, 0), "the input", error));
    }
    ulna_output(node, 0)->shape = ulna_input(node, 0)->shape;
    return ULNA_OK;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_unary_attributes *unary = &evaluation->node->attributes.unary;
    const ulna_tensor *x = &evaluation->inputs[0];
    const ulna_tensor *y = &evaluation->outputs[0];
    const bool is_integer = ulna_is_plain_integer(x) && ulna_same_encoding(x, y);
    const size_t count = ulna_shape_count(&y->shape);
    for (size_t index = 0; index < count; index++) {
        int64_t integer = 0;
        if (is_integer && unary_integer(unary, x, index, &integer)) {
            ulna_set_integer(y, index, integer);
        } else {
            ulna_tensor_set(y, index, ulna_unary_real(unary, ulna_tensor_get(x, index)));
        }
    }
    return ULNA_OK;
}

const ulna_primitive ulna_unary_primitive = {
    .name = "UNARY",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = evaluate,
};
