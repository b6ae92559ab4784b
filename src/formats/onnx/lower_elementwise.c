/* Operators that work element by element. */
#include <float.h>
#include <math.h>

#include "formats/onnx/lowering.h"

static ulna_value *lower_unary(ulna_onnx_call *call) {
    return unary(call, (ulna_unary_function)call->variant, input(call, 0));
}

static ulna_value *lower_binary(ulna_onnx_call *call) {
    return binary(call, (ulna_binary_function)call->variant, input(call, 0), input(call, 1));
}

static ulna_value *lower_variadic(ulna_onnx_call *call) {
    ulna_value *result = input(call, 0);
    for (size_t index = 1; index < call->input_count; index++) {
        result = binary(call, (ulna_binary_function)call->variant, result, input(call, index));
    }
    return result;
}

static ulna_value *lower_mean(ulna_onnx_call *call) {
    return with_number(call, ULNA_DIVIDE, lower_variadic(call), (double)call->input_count);
}

/* Rounding an integer could make an odd power even. */
static bool may_be_inexact_in_float32(const ulna_value *x) {
    double known = 0;
    return !ulna_is_float(&x->tensor) && ulna_traits(type_of(x))->bits > FLT_MANT_DIG &&
           !(ulna_onnx_known_number(x, &known) && (float)known == known);
}

static ulna_value *lower_pow(ulna_onnx_call *call) {
    ulna_value *base = input(call, 0);
    ulna_value *exponent = input(call, 1);
    const bool needs_doubles = ulna_is_float(&base->tensor) ? may_be_inexact_in_float32(exponent)
                                                            : ulna_is_float(&exponent->tensor);
    const bool is_narrow = type_of(base) == ULNA_FLOAT16 || type_of(base) == ULNA_BFLOAT16;
    ulna_type type = is_narrow && type_of(exponent) != type_of(base) ? ULNA_FLOAT32 : type_of(base);
    type = needs_doubles ? ULNA_FLOAT64 : type;
    ulna_value *power =
        binary(call, ULNA_POWER, cast(call, base, type), cast(call, exponent, type));
    return cast(call, power, type_of(base));
}

static ulna_value *lower_mod(ulna_onnx_call *call) {
    return binary(call, ulna_onnx_flag(call, "fmod", false) ? ULNA_REMAINDER : ULNA_MODULO,
                  input(call, 0), input(call, 1));
}

static ulna_value *lower_bit_shift(ulna_onnx_call *call) {
    static const ulna_onnx_choice directions[] = {
        {"LEFT", ULNA_SHIFT_LEFT}, {"RIGHT", ULNA_SHIFT_RIGHT}, {}};
    return binary(call, (ulna_binary_function)ulna_onnx_choose(call, "direction", directions),
                  input(call, 0), input(call, 1));
}

static ulna_value *lower_where(ulna_onnx_call *call) {
    return where(call, input(call, 0), input(call, 1), input(call, 2));
}

static ulna_value *lower_is_nan(ulna_onnx_call *call) {
    return binary(call, ULNA_NOT_EQUAL, input(call, 0), input(call, 0));
}

static ulna_value *lower_is_inf(ulna_onnx_call *call) {
    /* Nothing equals NaN, so it stands for a sign that is not sought. */
    const double positive = ulna_onnx_flag(call, "detect_positive", true) ? INFINITY : NAN;
    const double negative = ulna_onnx_flag(call, "detect_negative", true) ? -INFINITY : NAN;
    return binary(call, ULNA_OR, with_number(call, ULNA_EQUAL, input(call, 0), positive),
                  with_number(call, ULNA_EQUAL, input(call, 0), negative));
}

static ulna_value *lower_cast(ulna_onnx_call *call) {
    return cast(call, input(call, 0), ulna_onnx_type(call->builder, ulna_onnx_long(call, "to", 0)));
}

static ulna_value *lower_cast_like(ulna_onnx_call *call) {
    return cast(call, input(call, 0), type_of(input(call, 1)));
}

static ulna_value *lower_bit_cast(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    const ulna_tensor result = {.type =
                                    ulna_onnx_type(call->builder, ulna_onnx_long(call, "to", 0))};
    if (ulna_traits(result.type)->bits != ulna_traits(type_of(x))->bits) {
        return invalid(call, "%s and %s differ in width", ulna_type_name(type_of(x)),
                       ulna_type_name(result.type));
    }
    return ulna_emit(call->builder, ULNA_OP_REINTERPRET, nullptr, &x, 1, &result);
}

static ulna_value *lower_dropout(ulna_onnx_call *call) {
    double is_training = 0;
    if (input(call, 2) != nullptr &&
        (!ulna_onnx_known_number(input(call, 2), &is_training) || is_training != 0)) {
        return unsupported(call, "training is out of scope; export the model in evaluation mode");
    }
    ulna_value *x = input(call, 0);
    if (wants_output(call, 1)) {
        ulna_value *kept = call->scope->opset < 10 ? number(call, 1, x) : truth(call);
        set_output(call, 1, broadcast(call, kept, shape_of(call, x)));
    }
    return x;
}

/* ---- Activations ---- */

static ulna_value *lower_relu(ulna_onnx_call *call) {
    return shaped_unary(call, ULNA_CLAMP, input(call, 0), 0, INFINITY);
}

/* Whether a bound is absent, or a constant that a float holds exactly. */
static bool is_plain_bound(const ulna_value *value, float *bound) {
    double known = *bound;
    if (value != nullptr && !ulna_onnx_known_number(value, &known)) {
        return false;
    }
    *bound = (float)known;
    return *bound == known;
}

static ulna_value *lower_clip(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *least = input(call, 1);
    ulna_value *most = input(call, 2);
    const float widest = call->scope->opset < 11 ? FLT_MAX : INFINITY;
    float low = ulna_onnx_real(call, "min", -widest);
    float high = ulna_onnx_real(call, "max", widest);
    if (ulna_is_float(&x->tensor) && is_plain_bound(least, &low) && is_plain_bound(most, &high) &&
        low <= high) {
        return shaped_unary(call, ULNA_CLAMP, x, low, high);
    }
    if (call->scope->opset < 11) {
        least = number(call, low, x);
        most = number(call, high, x);
    }
    x = least == nullptr ? x : binary(call, ULNA_MAXIMUM, x, as_scalar(call, least));
    return most == nullptr ? x : binary(call, ULNA_MINIMUM, x, as_scalar(call, most));
}

static ulna_value *lower_leaky_relu(ulna_onnx_call *call) {
    const float alpha = ulna_onnx_real(call, "alpha", 0.01F);
    return shaped_unary(call, ULNA_LEAKY_RELU, input(call, 0), alpha, 0);
}

static ulna_value *lower_elu(ulna_onnx_call *call) {
    return shaped_unary(call, ULNA_ELU, input(call, 0), ulna_onnx_real(call, "alpha", 1), 0);
}

static ulna_value *lower_selu(ulna_onnx_call *call) {
    const float alpha = ulna_onnx_real(call, "alpha", 1.67326319F);
    return scaled(call, shaped_unary(call, ULNA_ELU, input(call, 0), alpha, 0),
                  ulna_onnx_real(call, "gamma", 1.05070102F));
}

static ulna_value *lower_celu(ulna_onnx_call *call) {
    const float alpha = ulna_onnx_real(call, "alpha", 1);
    ulna_value *x = input(call, 0);
    ulna_value *curve = unary(call, ULNA_EXPM1, with_number(call, ULNA_DIVIDE, x, alpha));
    return where(call, with_number(call, ULNA_LESS, x, 0), scaled(call, curve, alpha), x);
}

static ulna_value *lower_hard_sigmoid(ulna_onnx_call *call) {
    return shaped_unary(call, ULNA_HARD_SIGMOID, input(call, 0),
                        ulna_onnx_real(call, "alpha", 0.2F), ulna_onnx_real(call, "beta", 0.5F));
}

static ulna_value *lower_thresholded_relu(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *passes = with_number(call, ULNA_GREATER, x, ulna_onnx_real(call, "alpha", 1));
    return where(call, passes, x, number(call, 0, x));
}

static ulna_value *lower_shrink(ulna_onnx_call *call) {
    const ulna_type type = type_of(input(call, 0));
    ulna_value *x = cast(call, input(call, 0), type == ULNA_FLOAT32 ? type : ULNA_FLOAT64);
    const float bias = ulna_onnx_real(call, "bias", 0);
    const float threshold = ulna_onnx_real(call, "lambd", 0.5F);
    ulna_value *upper = where(call, with_number(call, ULNA_GREATER, x, threshold),
                              with_number(call, ULNA_SUBTRACT, x, bias), number(call, 0, x));
    ulna_value *shrunk = where(call, with_number(call, ULNA_LESS, x, -threshold),
                               with_number(call, ULNA_ADD, x, bias), upper);
    return cast(call, shrunk, type);
}

static ulna_value *lower_softsign(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    return divide(call, x, with_number(call, ULNA_ADD, unary(call, ULNA_ABS, x), 1));
}

static ulna_value *lower_mish(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    return multiply(call, x, unary(call, ULNA_TANH, unary(call, ULNA_SOFTPLUS, x)));
}

static ulna_value *lower_gelu(ulna_onnx_call *call) {
    static const ulna_onnx_choice forms[] = {{"none", ULNA_GELU}, {"tanh", ULNA_GELU_TANH}, {}};
    return unary(call, (ulna_unary_function)ulna_onnx_choose(call, "approximate", forms),
                 input(call, 0));
}

static ulna_value *lower_biased_gelu(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    return unary(call, (ulna_unary_function)call->variant,
                 input(call, 1) == nullptr ? x : add(call, x, input(call, 1)));
}

static ulna_value *lower_swish(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    const float alpha = ulna_onnx_real(call, "alpha", 1);
    return alpha == 1 ? unary(call, ULNA_SILU, x)
                      : multiply(call, x, unary(call, ULNA_SIGMOID, scaled(call, x, alpha)));
}

static ulna_value *lower_geglu(ulna_onnx_call *call) {
    return multiply(call, lower_gelu(call), input(call, 1));
}

static ulna_value *lower_swiglu(ulna_onnx_call *call) {
    return multiply(call, lower_swish(call), input(call, 1));
}

const ulna_onnx_operator ULNA_ONNX_ELEMENTWISE[] = {
    {"Abs", lower_unary, 1, ULNA_ABS},
    {"Acos", lower_unary, 1, ULNA_ACOS},
    {"Acosh", lower_unary, 1, ULNA_ACOSH},
    {"Add", lower_binary, 2, ULNA_ADD},
    {"And", lower_binary, 2, ULNA_AND},
    {"Asin", lower_unary, 1, ULNA_ASIN},
    {"Asinh", lower_unary, 1, ULNA_ASINH},
    {"Atan", lower_unary, 1, ULNA_ATAN},
    {"Atanh", lower_unary, 1, ULNA_ATANH},
    {"BitCast", lower_bit_cast, 1},
    {"BitShift", lower_bit_shift, 2},
    {"BitwiseAnd", lower_binary, 2, ULNA_AND},
    {"BitwiseNot", lower_unary, 1, ULNA_NOT},
    {"BitwiseOr", lower_binary, 2, ULNA_OR},
    {"BitwiseXor", lower_binary, 2, ULNA_XOR},
    {"Cast", lower_cast, 1},
    {"CastLike", lower_cast_like, 2},
    {"Ceil", lower_unary, 1, ULNA_CEIL},
    {"Celu", lower_celu, 1, .traits = ULNA_ONNX_WIDENS},
    {"Clip", lower_clip, 1},
    {"Cos", lower_unary, 1, ULNA_COS},
    {"Cosh", lower_unary, 1, ULNA_COSH},
    {"Div", lower_binary, 2, ULNA_DIVIDE},
    {"Dropout", lower_dropout, 1},
    {"Elu", lower_elu, 1},
    {"Equal", lower_binary, 2, ULNA_EQUAL},
    {"Erf", lower_unary, 1, ULNA_ERF},
    {"Exp", lower_unary, 1, ULNA_EXP},
    {"Expm1", lower_unary, 1, ULNA_EXPM1},
    {"Floor", lower_unary, 1, ULNA_FLOOR},
    {"GeGLU", lower_geglu, 2, .traits = ULNA_ONNX_WIDENS},
    {"Gelu", lower_gelu, 1},
    {"Greater", lower_binary, 2, ULNA_GREATER},
    {"GreaterOrEqual", lower_binary, 2, ULNA_GREATER_EQUAL},
    {"HardSigmoid", lower_hard_sigmoid, 1},
    {"HardSwish", lower_unary, 1, ULNA_HARD_SWISH},
    {"IsInf", lower_is_inf, 1},
    {"IsNaN", lower_is_nan, 1},
    {"LeakyRelu", lower_leaky_relu, 1},
    {"Less", lower_binary, 2, ULNA_LESS},
    {"LessOrEqual", lower_binary, 2, ULNA_LESS_EQUAL},
    {"Log", lower_unary, 1, ULNA_LOG},
    {"Log1p", lower_unary, 1, ULNA_LOG1P},
    {"Max", lower_variadic, 1, ULNA_MAXIMUM},
    {"Mean", lower_mean, 1, ULNA_ADD, ULNA_ONNX_WIDENS},
    {"Min", lower_variadic, 1, ULNA_MINIMUM},
    {"Mish", lower_mish, 1, .traits = ULNA_ONNX_WIDENS},
    {"Mod", lower_mod, 2},
    {"Mul", lower_binary, 2, ULNA_MULTIPLY},
    {"Neg", lower_unary, 1, ULNA_NEGATE},
    {"Not", lower_unary, 1, ULNA_NOT},
    {"Or", lower_binary, 2, ULNA_OR},
    {"PRelu", lower_binary, 2, ULNA_PRELU},
    {"Pow", lower_pow, 2},
    {"Reciprocal", lower_unary, 1, ULNA_RECIPROCAL},
    {"Relu", lower_relu, 1},
    {"Round", lower_unary, 1, ULNA_ROUND},
    {"Selu", lower_selu, 1, .traits = ULNA_ONNX_WIDENS},
    {"Shrink", lower_shrink, 1, .traits = ULNA_ONNX_WIDENS},
    {"Sigmoid", lower_unary, 1, ULNA_SIGMOID},
    {"Sign", lower_unary, 1, ULNA_SIGN},
    {"Sin", lower_unary, 1, ULNA_SIN},
    {"Sinh", lower_unary, 1, ULNA_SINH},
    {"Softplus", lower_unary, 1, ULNA_SOFTPLUS},
    {"Softsign", lower_softsign, 1, .traits = ULNA_ONNX_WIDENS},
    {"Sqrt", lower_unary, 1, ULNA_SQRT},
    {"Sub", lower_binary, 2, ULNA_SUBTRACT},
    {"Sum", lower_variadic, 1, ULNA_ADD},
    {"SwiGLU", lower_swiglu, 2, .traits = ULNA_ONNX_WIDENS},
    {"Swish", lower_swish, 1, .traits = ULNA_ONNX_WIDENS},
    {"Tan", lower_unary, 1, ULNA_TAN},
    {"Tanh", lower_unary, 1, ULNA_TANH},
    {"ThresholdedRelu", lower_thresholded_relu, 1},
    {"Where", lower_where, 3},
    {"Xor", lower_binary, 2, ULNA_XOR},
    {"com.microsoft.BiasGelu", lower_biased_gelu, 2, ULNA_GELU},
    {"com.microsoft.FastGelu", lower_biased_gelu, 1, ULNA_GELU_TANH},
    {"com.microsoft.Gelu", lower_unary, 1, ULNA_GELU},
    {},
};
