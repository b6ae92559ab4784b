/* Functions of one and two floats, over arrays. */
#include <float.h>

#include "epilogue.h"
#include "tables.h"
#include "vector_math.h"

INLINE vfloat truth(vint mask) {
    return (vfloat)(mask & (vint)vfloat_splat(1));
}

INLINE vfloat round_down(vfloat x) {
    const vfloat nearest = vfloat_round(x);
    return nearest - truth(nearest > x);
}

/* x times a gate that closes as x falls, so that minus infinity gives 0. */
INLINE vfloat gated(vfloat x, vfloat gate) {
    return vfloat_max(vfloat_splat(-FLT_MAX), x) * gate;
}

INLINE vfloat gated_by_sigmoid(vfloat x, vfloat logit) {
    return vfloat_max(vfloat_splat(-FLT_MAX), x) / vfloat_sigmoid_divisor(logit);
}

/* (1 + tanh(u)) / 2 is sigmoid(2u). */
INLINE vfloat gelu_by_tanh(vfloat x) {
    const float linear = (float)(2 * M_2_SQRTPI * M_SQRT1_2);
    return gated_by_sigmoid(
        x, x * vfloat_fma(x * x, vfloat_splat(linear * 0.044715F), vfloat_splat(linear)));
}

INLINE vfloat apply_unary(ulna_unary_function function, float alpha, float beta, vfloat x) {
    const vfloat zero = {};
    switch (function) {
    case ULNA_ABS:
        return vfloat_abs(x);
    case ULNA_NEGATE:
        return -x;
    case ULNA_SIGN:
        return vfloat_select(vfloat_abs(x) > 0, vfloat_copy_sign(vfloat_splat(1), x), x);
    case ULNA_CEIL:
        return -round_down(-x);
    case ULNA_FLOOR:
        return round_down(x);
    case ULNA_ROUND:
        return vfloat_round(x);
    case ULNA_SQUARE:
        return x * x;
    case ULNA_SQRT:
        return vfloat_sqrt(x);
    case ULNA_RSQRT:
        return 1 / vfloat_sqrt(x);
    case ULNA_RECIPROCAL:
        return 1 / x;
    case ULNA_EXP:
        return vfloat_exp(x);
    case ULNA_LOG:
        return vfloat_log(x);
    case ULNA_SIN:
        return vfloat_sine(x, 0);
    case ULNA_COS:
        return vfloat_sine(x, 1);
    case ULNA_TANH:
        return vfloat_tanh(x);
    case ULNA_ERF:
        return vfloat_copy_sign(vfloat_expm1_negative(vfloat_log_erfc(vfloat_abs(x))), x);
    case ULNA_LINEAR:
        return vfloat_fma(x, vfloat_splat(alpha), vfloat_splat(beta));
    case ULNA_CLAMP:
        return vfloat_clamp(x, alpha, beta);
    case ULNA_LEAKY_RELU:
        return apply_slope(x, vfloat_splat(alpha));
    case ULNA_ELU:
        return vfloat_select(x >= 0, x, alpha * vfloat_expm1_negative(vfloat_min(zero, x)));
    case ULNA_SIGMOID:
        return vfloat_sigmoid(x);
    case ULNA_HARD_SIGMOID:
        return vfloat_clamp(vfloat_fma(x, vfloat_splat(alpha), vfloat_splat(beta)), 0, 1);
    case ULNA_HARD_SWISH:
        return gated(x, vfloat_clamp(x + 3, 0, 6) * (1.0F / 6));
    case ULNA_SILU:
        return gated_by_sigmoid(x, x);
    case ULNA_SOFTPLUS:
        return vfloat_max(zero, x) + vfloat_log1p_small(vfloat_exp_negative(-vfloat_abs(x)));
    case ULNA_SCALED_TANH:
        return alpha * vfloat_tanh(beta * x);
    case ULNA_REPLACE_NAN:
        return vfloat_select(vfloat_is_nan(x), vfloat_splat(alpha), x);
    case ULNA_GELU:
        return vfloat_gelu(x);
    case ULNA_GELU_TANH:
        return gelu_by_tanh(x);
    default:
        return truth(x == 0);
    }
}

/* One vector's steps wait on each other for longer than a core can look ahead, if it can at all. */
#if defined(VECTORS_ARE_NEON)
enum { AT_ONCE = REGISTERS / 8 };
#elif defined(ULNA_TARGET_PORTABLE)
enum { AT_ONCE = 1 };
#else
enum { AT_ONCE = 4 };
#endif

INLINE void store_at_once(float *results, const vfloat *values) {
    UNROLLED for (size_t index = 0; index < AT_ONCE; index++) {
        vfloat_store(results + index * LANES, values[index]);
    }
}

INLINE void map_unary(ulna_unary_function function, const ulna_unary_attributes *unary,
                      const float *x, size_t count, float *results) {
    const float alpha = unary->alpha;
    const float beta = unary->beta;
    size_t done = 0;
    for (; AT_ONCE > 1 && done + AT_ONCE * LANES <= count; done += AT_ONCE * LANES) {
        vfloat values[AT_ONCE];
        UNROLLED for (size_t index = 0; index < AT_ONCE; index++) {
            values[index] =
                apply_unary(function, alpha, beta, vfloat_load(x + done + index * LANES));
        }
        store_at_once(results + done, values);
    }
    for (; done + LANES <= count; done += LANES) {
        vfloat_store(results + done, apply_unary(function, alpha, beta, vfloat_load(x + done)));
    }
    if (done < count) {
        vfloat_store_part(
            results + done,
            apply_unary(function, alpha, beta, vfloat_load_part(x + done, count - done)),
            count - done);
    }
}

INLINE vfloat apply_binary(ulna_binary_function function, vfloat a, vfloat b) {
    switch (function) {
    case ULNA_ADD:
        return a + b;
    case ULNA_SUBTRACT:
        return a - b;
    case ULNA_MULTIPLY:
        return a * b;
    case ULNA_DIVIDE:
        return a / b;
    case ULNA_MINIMUM:
        return vfloat_minimum(a, b);
    case ULNA_MAXIMUM:
        return vfloat_maximum(a, b);
    case ULNA_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case ULNA_PRELU:
        return apply_slope(a, b);
    case ULNA_AND:
        return truth((a != 0) & (b != 0));
    case ULNA_OR:
        return truth((a != 0) | (b != 0));
    case ULNA_XOR:
        return truth((a != 0) ^ (b != 0));
    case ULNA_EQUAL:
        return truth(a == b);
    case ULNA_NOT_EQUAL:
        return truth(a != b);
    case ULNA_LESS:
        return truth(a < b);
    case ULNA_LESS_EQUAL:
        return truth(a <= b);
    case ULNA_GREATER:
        return truth(a > b);
    default:
        return truth(a >= b);
    }
}

INLINE void map_binary(ulna_binary_function function, const float *a, const float *b, size_t count,
                       float *results) {
    size_t done = 0;
    for (; AT_ONCE > 1 && done + AT_ONCE * LANES <= count; done += AT_ONCE * LANES) {
        vfloat values[AT_ONCE];
        UNROLLED for (size_t index = 0; index < AT_ONCE; index++) {
            const size_t place = done + index * LANES;
            values[index] = apply_binary(function, vfloat_load(a + place), vfloat_load(b + place));
        }
        store_at_once(results + done, values);
    }
    for (; done + LANES <= count; done += LANES) {
        vfloat_store(results + done,
                     apply_binary(function, vfloat_load(a + done), vfloat_load(b + done)));
    }
    if (done < count) {
        const size_t rest = count - done;
        vfloat_store_part(results + done,
                          apply_binary(function, vfloat_load_part(a + done, rest),
                                       vfloat_load_part(b + done, rest)),
                          rest);
    }
}

static void choose(const float *conditions, const float *if_true, const float *if_false,
                   size_t count, float *results) {
    for (size_t done = 0; done < count; done += LANES) {
        const size_t rest = count - done;
        const vint holds = vfloat_load_upto(conditions + done, rest) != 0;
        vfloat_store_upto(results + done,
                          vfloat_select(holds, vfloat_load_upto(if_true + done, rest),
                                        vfloat_load_upto(if_false + done, rest)),
                          rest);
    }
}

/* clang-format off */
#define UNARY_FUNCTIONS(X) \
    X(ABS) X(NEGATE) X(SIGN) X(CEIL) X(FLOOR) X(ROUND) X(SQUARE) X(SQRT) X(RSQRT) X(RECIPROCAL) \
    X(EXP) X(LOG) X(TANH) X(ERF) X(LINEAR) X(CLAMP) X(LEAKY_RELU) X(ELU) X(SIGMOID) \
    X(HARD_SIGMOID) X(HARD_SWISH) X(SILU) X(SOFTPLUS) X(SCALED_TANH) X(GELU) X(GELU_TANH) \
    X(SIN) X(COS) X(REPLACE_NAN) X(NOT)
#define BINARY_FUNCTIONS(X) \
    X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(MINIMUM) X(MAXIMUM) X(SQUARED_DIFFERENCE) X(PRELU) \
    X(AND) X(OR) X(XOR) X(EQUAL) X(NOT_EQUAL) X(LESS) X(LESS_EQUAL) X(GREATER) X(GREATER_EQUAL)
/* clang-format on */

#define DEFINE_UNARY(NAME)                                                                         \
    static void map_##NAME(const ulna_unary_attributes *unary, const float *x, size_t count,       \
                           float *results) {                                                       \
        map_unary(ULNA_##NAME, unary, x, count, results);                                          \
    }
#define DEFINE_BINARY(NAME)                                                                        \
    static void map_##NAME(const float *a, const float *b, size_t count, float *results) {         \
        map_binary(ULNA_##NAME, a, b, count, results);                                             \
    }
#define ENTRY(NAME) [ULNA_##NAME] = map_##NAME,

UNARY_FUNCTIONS(DEFINE_UNARY)
BINARY_FUNCTIONS(DEFINE_BINARY)

const ulna_elementwise_kernels TARGETED(elementwise) = {
    .unary = {UNARY_FUNCTIONS(ENTRY)},
    .binary = {BINARY_FUNCTIONS(ENTRY)},
    .select = choose,
};
