/* The fixed-point arithmetic of the integer LSTM. A recurrence feeds its own rounding back, so it
 * stays with TFLite's results only by rounding exactly as TFLite does. */
#ifndef ULNA_OPS_FIXED_POINT_H
#define ULNA_OPS_FIXED_POINT_H

#include "base/arithmetic.h"

/* The number fraction * 2^(exponent - 31), where the exponent is from -31 to 30. */
typedef struct ulna_multiplier {
    int32_t fraction;
    int32_t exponent;
} ulna_multiplier;

/* The nearest to a scale, with its fraction from 2^30 up. One that is too small, or NaN, gives 0.
 */
ulna_multiplier ulna_multiplier_of(double scale);

/* x / 2^bits, with halves going away from zero. */
static inline int64_t ulna_rounding_shift(int64_t x, int32_t bits) {
    return bits == 0 ? x : (x + (INT64_C(1) << (bits - 1)) - (x < 0)) >> bits;
}

static inline int16_t ulna_saturate16(int64_t x) {
    return (int16_t)ulna_clamp(x, INT16_MIN, INT16_MAX);
}

/* x times the multiplier, rounded twice: halves up at 31 bits, then by ulna_rounding_shift. */
static inline int32_t ulna_rescale(int32_t x, ulna_multiplier multiplier) {
    const int64_t raised =
        multiplier.exponent > 0
            ? ulna_clamp(x * (INT64_C(1) << multiplier.exponent), INT32_MIN, INT32_MAX)
            : x;
    const int64_t product = (raised * multiplier.fraction + (INT64_C(1) << 30)) >> 31;
    return (int32_t)ulna_rounding_shift(product,
                                        multiplier.exponent < 0 ? -multiplier.exponent : 0);
}

/* Adds each rescaled sum to its total, which saturates. */
void ulna_accumulate_rescaled(ulna_multiplier multiplier, const int32_t *sums, int16_t *totals,
                              size_t count);

enum { ULNA_FRACTION_BITS = 15, ULNA_MOST_INTEGER_BITS = 6 };

/* Of an int16 with that many bits before its point, giving one with none. */
typedef struct ulna_fixed_function {
    bool is_tanh; /* else the sigmoid */
    int32_t integer_bits;
} ulna_fixed_function;

int16_t ulna_fixed_activation(ulna_fixed_function function, int16_t x);

#endif
