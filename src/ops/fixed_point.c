/* Rescaling, tanh and the sigmoid in fixed point. Qn names an int16 with n bits after its point. */
#include "ops/fixed_point.h"

#include <math.h>

enum { ONE = INT16_MAX, Q13_ONE = 1 << 13, NEWTON_STEPS = 3 };

ulna_multiplier ulna_multiplier_of(double scale) {
    if (!(scale >= 0x1p-32)) {
        return (ulna_multiplier){};
    }
    int exponent = 0;
    const double fraction = round(ldexp(frexp(fmin(scale, 0x1p29), &exponent), 31));
    return fraction > INT32_MAX ? (ulna_multiplier){1 << 30, exponent + 1}
                                : (ulna_multiplier){(int32_t)fraction, exponent};
}

void ulna_accumulate_rescaled(ulna_multiplier multiplier, const int32_t *sums, int16_t *totals,
                              size_t count) {
    for (size_t index = 0; index < count; index++) {
        totals[index] =
            ulna_saturate16((int64_t)totals[index] + ulna_rescale(sums[index], multiplier));
    }
}

/* Drops 15 bits of the product, with halves going up. */
static int64_t times(int64_t a, int64_t b) {
    return ulna_saturate16((a * b + (1 << 14)) >> ULNA_FRACTION_BITS);
}

/* For Q15 from -1/4 up to 0: four terms of the series about -1/8. */
static int64_t exp_near_zero(int64_t x) {
    enum { EIGHTH = 4096, THIRD = 10923, EXP_OF_CENTRE = 28918 };
    const int64_t offset = x + EIGHTH;
    const int64_t square = times(offset, offset);
    const int64_t higher = ulna_rounding_shift(times(square, square), 2) + times(square, offset);
    const int64_t curve = ulna_rounding_shift(times(higher, THIRD) + square, 1);
    return ulna_saturate16(EXP_OF_CENTRE + times(EXP_OF_CENTRE, offset + curve));
}

/* exp(-x) in Q15, for x above 0: the series, times a factor for each bit of the whole quarters. */
static int64_t exp_of_negated(int64_t x, int32_t integer_bits) {
    /* exp(-1/4), exp(-1/2), exp(-1), ... exp(-8) */
    static const int64_t FACTORS[] = {25520, 19875, 12055, 4435, 600, 11};
    const int64_t quarter = 1 << (ULNA_FRACTION_BITS - 2 - integer_bits);
    const int64_t quarters = (x - 1) / quarter;
    int64_t result = exp_near_zero((quarters * quarter - x) * (1 << integer_bits));
    for (size_t bit = 0; bit < ULNA_COUNT(FACTORS); bit++) {
        result = quarters >> bit & 1 ? times(result, FACTORS[bit]) : result;
    }
    return quarters >> ULNA_COUNT(FACTORS) == 0 ? result : 0;
}

/* 2 / (1 + x) in Q13, for Q15 from 0 to 1: Newton's method from the line 48/17 - 32/17 d. */
static int64_t two_over_one_plus(int64_t x) {
    enum { INTERCEPT = 23130, SLOPE = -15420 };
    const int64_t divisor = (x + ONE + 1) / 2;
    int64_t estimate = INTERCEPT + times(divisor, SLOPE);
    for (int step = 0; step < NEWTON_STEPS; step++) {
        estimate += 4 * times(estimate, Q13_ONE - times(divisor, estimate));
    }
    return estimate;
}

int16_t ulna_fixed_activation(ulna_fixed_function function, int16_t x) {
    if (x == 0) {
        return function.is_tanh ? 0 : (ONE + 1) / 2;
    }
    /* tanh needs exp(-2|x|), which is the same bits read with one more before the point. */
    const int64_t ratio =
        two_over_one_plus(exp_of_negated(x < 0 ? -x : x, function.integer_bits + function.is_tanh));
    const int16_t positive = ulna_saturate16(function.is_tanh ? 4 * (ratio - Q13_ONE) : 2 * ratio);
    return (int16_t)(x > 0 ? positive : (function.is_tanh ? 0 : ONE) - positive);
}
