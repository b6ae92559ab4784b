/* Exponentials and their kin, over the whole range of floats and to a few units in the last place.
 */
#ifndef ULNA_KERNELS_VECTOR_MATH_H
#define ULNA_KERNELS_VECTOR_MATH_H

#include <math.h>

#include "vector.h"

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };

/* log(2) in two parts, the first so short that its product with any exponent is exact. */
static const float LN2_HIGH = 0.693359375F;
static const float LN2_LOW = -2.12194440e-4F;

INLINE vfloat vfloat_clamp(vfloat x, float lowest, float highest) {
    return vfloat_min(vfloat_splat(highest), vfloat_max(vfloat_splat(lowest), x));
}

/* Coefficients run from the highest power down. */
INLINE vfloat vfloat_polynomial(vfloat x, const float *coefficients, size_t count) {
    vfloat value = vfloat_splat(coefficients[0]);
    UNROLLED for (size_t index = 1; index < count; index++) {
        value = vfloat_fma(value, x, vfloat_splat(coefficients[index]));
    }
    return value;
}

/* 2^n, which is 0 for n = -127 and infinite for 128. Only n's low nine bits count. */
INLINE vfloat vfloat_power_of_two(vint n) {
    return (vfloat)(((vuint)n + EXPONENT_BIAS) << FRACTION_BITS);
}

/* exp(x) = 2^exponent * (1 + excess) */
typedef struct exponential {
    vint exponent;
    vfloat excess;
} exponential;

INLINE exponential split_exponential(vfloat x) {
    /* A minimax fit of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2. */
    static const float FIT[] = {0.00139465544F, 0.00836664438F, 0.0416662805F, 0.16666542F, 0.5F};
    /* Adding this rounds to a whole number, and leaves that in the low bits. */
    const vfloat magic = vfloat_splat(0x1.8p23F);
    const vfloat shifted = vfloat_fma(x, vfloat_splat((float)M_LOG2E), magic);
    const vfloat n = shifted - magic;
    const vfloat r =
        vfloat_fma(n, vfloat_splat(-LN2_LOW), vfloat_fma(n, vfloat_splat(-LN2_HIGH), x));
    return (exponential){(vint)shifted - (vint)magic,
                         vfloat_fma(r * r, vfloat_polynomial(r, FIT, ULNA_COUNT(FIT)), r)};
}

INLINE vfloat vfloat_exp(vfloat x) {
    const exponential parts = split_exponential(vfloat_clamp(x, -104, 89));
    const vint half = parts.exponent >> 1;
    return (parts.excess + 1) * vfloat_power_of_two(half) *
           vfloat_power_of_two(parts.exponent - half);
}

/* The next two are quicker, for x of at most 0. */
INLINE vfloat vfloat_exp_negative(vfloat x) {
    const exponential parts = split_exponential(vfloat_max(vfloat_splat(-88), x));
    const vfloat scale = vfloat_power_of_two(parts.exponent);
    return vfloat_fma(scale, parts.excess, scale);
}

INLINE vfloat vfloat_expm1_negative(vfloat x) {
    const exponential parts = split_exponential(vfloat_max(vfloat_splat(-88), x));
    const vfloat scale = vfloat_power_of_two(parts.exponent);
    return vfloat_fma(scale, parts.excess, scale - 1);
}

/* 2^x plus an addend, for x from -127, where the power is 0, to 128. It is quicker
 * than exp, and serves where the error that comes of scaling its argument matters little. */
INLINE vfloat vfloat_exp2_plus(vfloat x, vfloat addend) {
    /* A minimax fit of 2^f for |f| <= 1/2. */
    static const float FIT[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                0.240222424F,   0.693147004F,   1};
    const vfloat magic = vfloat_splat(0x1.8p23F + (float)EXPONENT_BIAS);
    const vfloat shifted = x + magic;
    const vfloat fraction = vfloat_polynomial(x - (shifted - magic), FIT, ULNA_COUNT(FIT));
    return vfloat_fma(fraction, (vfloat)((vuint)shifted << FRACTION_BITS), addend);
}

INLINE vfloat vfloat_exp2_negative(vfloat x) {
    return vfloat_exp2_plus(vfloat_max(vfloat_splat(-EXPONENT_BIAS), x), (vfloat){});
}

/* 1 + exp(-x), which is infinite from x = -88.4 down. */
INLINE vfloat vfloat_sigmoid_divisor(vfloat x) {
    return vfloat_exp2_plus(vfloat_clamp(x * (float)-M_LOG2E, -EXPONENT_BIAS, EXPONENT_BIAS + 1),
                            vfloat_splat(1));
}

/* x times the normal distribution's share below it, as max(x, 0) - |x| * (its share above |x|). */
INLINE vfloat vfloat_gelu(vfloat x) {
    /* A fit of that share's binary logarithm, weighted by the error in the result. */
    static const float FIT[] = {2.79812521e-05F,
                                -0.000722887809F,
                                0.0079223616F,
                                -0.0531561412F,
                                -0.458971024F,
                                -1.15113378F,
                                -1};
    const vfloat size = vfloat_min(vfloat_splat(6), vfloat_abs(x));
    const vfloat share =
        vfloat_exp2_plus(vfloat_polynomial(size, FIT, ULNA_COUNT(FIT)), (vfloat){});
    return vfloat_fma(-size, share, vfloat_max((vfloat){}, x));
}

INLINE vfloat vfloat_sigmoid(vfloat x) {
    return 1 / vfloat_sigmoid_divisor(x);
}

INLINE vfloat vfloat_tanh(vfloat x) {
    const vfloat less_one = vfloat_expm1_negative(vfloat_abs(x) * -2);
    return vfloat_copy_sign(less_one / (less_one + 2), x);
}

/* log(erfc(a)), for a of at least 0. Past 4, where erfc is 1.5e-8, it only keeps falling. */
INLINE vfloat vfloat_log_erfc(vfloat a) {
    /* A minimax fit of -log(erfc(a)) / a, weighted by the error in erf. */
    static const float FIT[] = {2.05532851e-05F, -0.000235714004F, 0.000860927568F, 0.000700596604F,
                                -0.0196264498F,  0.102898747F,     0.636608303F,    1.12837934F};
    return -a * vfloat_polynomial(vfloat_min(vfloat_splat(4), a), FIT, ULNA_COUNT(FIT));
}

/* log(1 + u) for u from -1/2 to 1, by the series of 2 * atanh(u / (2 + u)). */
INLINE vfloat vfloat_log1p_small(vfloat u) {
    static const float SERIES[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    const vfloat s = u / (u + 2);
    return s * vfloat_polynomial(s * s, SERIES, ULNA_COUNT(SERIES));
}

INLINE vfloat vfloat_log(vfloat x) {
    /* x = 2^n * m, with m from sqrt(1/2) to sqrt(2). */
    const vint bits = (vint)vfloat_abs(x);
    const vint n = (bits - (vint)vfloat_splat((float)M_SQRT1_2)) >> FRACTION_BITS;
    const vfloat m = (vfloat)((vuint)bits - ((vuint)n << FRACTION_BITS));
    const vfloat exponent = vfloat_from_int(n);
    const vfloat usual =
        vfloat_fma(exponent, vfloat_splat(LN2_HIGH),
                   vfloat_fma(exponent, vfloat_splat(LN2_LOW), vfloat_log1p_small(m - 1)));
    const vfloat not_positive = vfloat_select(x == 0, vfloat_splat(-INFINITY), vfloat_splat(NAN));
    return vfloat_select(x > 0, vfloat_select(x < INFINITY, usual, x), not_positive);
}

static inline vfloat sine_by_lanes(vfloat x, int quarters) {
    for (size_t lane = 0; lane < LANES; lane++) {
        x[lane] = quarters == 0 ? sinf(x[lane]) : cosf(x[lane]);
    }
    return x;
}

/* sin(x + quarters * pi / 2), for 0 or 1 quarters. Large arguments go to the C library. */
INLINE vfloat vfloat_sine(vfloat x, int quarters) {
    /* Taylor's series, and pi in parts short enough for their products with any `turns` below. */
    static const float SERIES[] = {1.0F / 6227020800.0F,
                                   -1.0F / 39916800,
                                   1.0F / 362880,
                                   -1.0F / 5040,
                                   1.0F / 120,
                                   -1.0F / 6,
                                   1};
    static const float PI_PARTS[] = {3.140625F, 9.67502593994140625e-4F, 1.509957990978376432e-7F};
    const float limit = 4096;
    const vfloat half = vfloat_splat(0.5F * (float)quarters);
    const vfloat nearest =
        vfloat_round(vfloat_fma(vfloat_clamp(x, -limit, limit), vfloat_splat((float)M_1_PI), half));
    const vfloat turns = nearest - half;
    vfloat rest = x;
    UNROLLED for (size_t part = 0; part < ULNA_COUNT(PI_PARTS); part++) {
        rest = vfloat_fma(turns, vfloat_splat(-PI_PARTS[part]), rest);
    }
    const vfloat sine = rest * vfloat_polynomial(rest * rest, SERIES, ULNA_COUNT(SERIES));
    const vfloat result = (vfloat)((vuint)sine ^ (vuint)vint_from_nearest(nearest) << 31);
    const vint is_large = vfloat_abs(x) > limit;
    return vint_any(is_large) ? vfloat_select(is_large, sine_by_lanes(x, quarters), result)
                              : result;
}

/* The minimum and maximum where a NaN on either side passes through. */
INLINE vint vfloat_is_nan(vfloat x) {
    return (vint)vfloat_abs(x) > (vint)vfloat_splat(INFINITY);
}

INLINE vfloat vfloat_minimum(vfloat a, vfloat b) {
    return (vfloat)((vint)vfloat_min(a, b) | vfloat_is_nan(a));
}

INLINE vfloat vfloat_maximum(vfloat a, vfloat b) {
    return (vfloat)((vint)vfloat_max(a, b) | vfloat_is_nan(a));
}

#endif
