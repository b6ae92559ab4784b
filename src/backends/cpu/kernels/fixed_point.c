/* The integer LSTM's arithmetic on vectors. ops/fixed_point.c defines each step and its constants.
 */
#include "tables.h"

enum { ONE = INT16_MAX, Q13_ONE = 1 << 13 };

INLINE vint saturate(vint x) {
    return vint_min(vint_max(x, vint_splat(INT16_MIN)), vint_splat(INT16_MAX));
}

/* No product here is that of two lowest values, the only one that would saturate. */
INLINE vint times(vint a, vint b) {
    return (a * b + (1 << 14)) >> ULNA_FRACTION_BITS;
}

INLINE vint rounding_shift(vint x, int bits) {
    return (x + vint_splat(1 << (bits - 1)) + (x < 0)) >> bits;
}

INLINE vint exp_of_negated(vint x, int32_t integer_bits) {
    static const int32_t FACTORS[] = {25520, 19875, 12055, 4435, 600, 11};
    enum { EIGHTH = 4096, THIRD = 10923, EXP_OF_CENTRE = 28918 };
    const int32_t quarter_bits = ULNA_FRACTION_BITS - 2 - integer_bits;
    const vint quarters = (x - 1) >> quarter_bits;
    const vint offset = EIGHTH - ((x - (quarters << quarter_bits)) << integer_bits);
    const vint square = times(offset, offset);
    const vint higher = rounding_shift(times(square, square), 2) + times(square, offset);
    const vint curve = rounding_shift(times(higher, vint_splat(THIRD)) + square, 1);
    vint result =
        vint_min(EXP_OF_CENTRE + times(vint_splat(EXP_OF_CENTRE), offset + curve), vint_splat(ONE));
    UNROLLED for (size_t bit = 0; bit < ULNA_COUNT(FACTORS); bit++) {
        result = vint_select((quarters & vint_splat(1 << bit)) == 0, result,
                             times(result, vint_splat(FACTORS[bit])));
    }
    return result & (quarters >> (int)ULNA_COUNT(FACTORS) == 0);
}

INLINE vint two_over_one_plus(vint x) {
    enum { INTERCEPT = 23130, SLOPE = -15420, NEWTON_STEPS = 3 };
    const vint divisor = (x + ONE + 1) >> 1;
    vint estimate = INTERCEPT + times(divisor, vint_splat(SLOPE));
    UNROLLED for (int step = 0; step < NEWTON_STEPS; step++) {
        estimate += 4 * times(estimate, Q13_ONE - times(divisor, estimate));
    }
    return estimate;
}

static void activate(ulna_fixed_function function, int16_t *values, size_t count) {
    for (size_t done = 0; done < count; done += LANES) {
        const vint x = vint_load_widened(ULNA_INT16, values + done, count - done);
        const vint magnitude = vint_max(vint_max(x, -x), vint_splat(1));
        const vint ratio =
            two_over_one_plus(exp_of_negated(magnitude, function.integer_bits + function.is_tanh));
        const vint positive = saturate(function.is_tanh ? 4 * (ratio - Q13_ONE) : 2 * ratio);
        const vint result = vint_select(x > 0, positive, (function.is_tanh ? 0 : ONE) - positive);
        vint_store_shorts(
            values + done,
            vint_select(x == 0, vint_splat(function.is_tanh ? 0 : (ONE + 1) / 2), result),
            count - done);
    }
}

/* Every step fits 32 bits: a sum that would be raised past 2^30 saturates its total either way. */
static void accumulate(ulna_multiplier multiplier, const int32_t *sums, int16_t *totals,
                       size_t count) {
    if (multiplier.exponent < -30) {
        ulna_accumulate_rescaled(multiplier, sums, totals, count);
        return;
    }
    const int32_t up = (int32_t)ulna_max(multiplier.exponent, 0);
    const int32_t down = up - multiplier.exponent;
    const vint limit = vint_splat(1 << 30 >> up);
    for (size_t done = 0; done < count; done += LANES) {
        vint sum = (vint)vfloat_load_upto(sums + done, count - done);
        if (down == 0) {
            sum = vint_multiply_q31(vint_max(vint_min(sum, limit), -limit) << up,
                                    multiplier.fraction);
        } else {
            sum = vint_multiply_q31(sum, multiplier.fraction);
            sum = (sum >> down) -
                  ((sum & vint_splat((1 << down) - 1)) + (sum < 0) >= vint_splat(1 << (down - 1)));
        }
        const vint total = vint_load_widened(ULNA_INT16, totals + done, count - done);
        vint_store_shorts(totals + done, saturate(total + sum), count - done);
    }
}

const ulna_fixed_point_kernels TARGETED(fixed_point) = {activate, accumulate};
