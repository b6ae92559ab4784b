/* What convolutions and matrix products share: where a row's inputs lie, and the epilogue.
 *
 * A product is SETS (groups or batches) of [ROWS, TAPS * DEPTH] by [TAPS * DEPTH, COLUMNS]. A row
 * is an output pixel, and a tap a place in the window. ops/products.h defines the arithmetic.
 */

#define REAL_SUMS 0
#define INTEGER_SUMS 1
#define DYNAMIC_SUMS 2

typedef SUM_TYPE sum;
typedef VECTOR(SUM_TYPE, WIDTH) sums;

#if ARITHMETIC == REAL_SUMS
#define OPERAND(X, n, index) LOAD(X, n, index)
#define MULTIPLY_ADD(a, b, c) mad(a, b, c)
#else
#define OPERAND(X, n, index) (CONVERT(SUM_TYPE, n, GET(X, n, index)) - X##_ZERO)
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

#if !IS_POOL
/* The result for WIDTH channels of a row. */
INLINE STORED(RESULT, WIDTH) complete(PARAMETERS, sums total, int row, int channel) {
#if ARITHMETIC == INTEGER_SUMS
#if HAS_BIAS
    total += CONVERT(SUM_TYPE, WIDTH, GET(BIAS, WIDTH, channel));
#endif
    const real scaled = CONVERT(float, WIDTH, total) * GET(SCALES, WIDTH, channel);
#if defined(RESULT_INVERSE)
    return ROUND_STEPS(RESULT, WIDTH, scaled);
#elif GIVES_SUMS
    return CONVERT(RESULT_TYPE, WIDTH, total);
#else
    return ENCODE(RESULT, WIDTH, scaled);
#endif
#else
    real x = CONVERT(float, WIDTH, total);
#if ARITHMETIC == DYNAMIC_SUMS
    x *= GET(RANGES, 1, range_of(ARGUMENTS, row)) * GET(SCALES, WIDTH, channel);
#endif
#if HAS_BIAS
    x += LOAD(BIAS, WIDTH, channel);
#endif
    return ENCODE(RESULT, WIDTH, x);
#endif
}
#endif
