/* Folding vectors by a function that is constant once inlined. */
#ifndef ULNA_KERNELS_FOLDING_H
#define ULNA_KERNELS_FOLDING_H

#include "vector_math.h"

/* Integers travel in float vectors here, so that both kinds share every loop. */
typedef struct folding {
    ulna_fold_function function;
    ulna_type type;
    size_t size;
} folding;

INLINE vfloat identity(folding how) {
    const bool is_float = how.type == ULNA_FLOAT32;
    switch (how.function) {
    case ULNA_FOLD_MINIMUM:
        return is_float ? vfloat_splat(INFINITY) : (vfloat)vint_splat(INT32_MAX);
    case ULNA_FOLD_MAXIMUM:
        return is_float ? vfloat_splat(-INFINITY) : (vfloat)vint_splat(INT32_MIN);
    default:
        return vfloat_splat(how.function == ULNA_FOLD_PRODUCT ? 1 : 0);
    }
}

INLINE vfloat combine(folding how, vfloat a, vfloat b) {
    const bool is_float = how.type == ULNA_FLOAT32;
    switch (how.function) {
    case ULNA_FOLD_MINIMUM:
        return is_float ? vfloat_minimum(b, a) : (vfloat)vint_min((vint)a, (vint)b);
    case ULNA_FOLD_MAXIMUM:
        return is_float ? vfloat_maximum(b, a) : (vfloat)vint_max((vint)a, (vint)b);
    case ULNA_FOLD_PRODUCT:
        return a * b;
    default:
        return is_float ? a + b : (vfloat)((vint)a + (vint)b);
    }
}

INLINE vfloat load_term(folding how, const uint8_t *source, size_t count) {
    const vfloat term = how.type == ULNA_FLOAT32
                            ? vfloat_load_upto(source, count)
                            : (vfloat)vint_load_widened(how.type, source, count);
    return how.function == ULNA_FOLD_SQUARES ? term * term : term;
}

/* Every lane becomes the fold of all. */
INLINE vfloat fold_lanes(folding how, vfloat lanes) {
    UNROLLED for (size_t round = 1; round <= LANE_BITS; round++) {
        lanes = combine(how, lanes, (vfloat)vint_swap_lanes((vint)lanes, LANES >> round));
    }
    return lanes;
}

/* Lanes from `count` on become the identity. */
INLINE vfloat only_first(folding how, vfloat terms, size_t count) {
    return count >= LANES ? terms : vfloat_select(vint_first_lanes(count), terms, identity(how));
}

/* Lane i becomes the fold of all the lanes of vector i, for the first `count` of them. */
INLINE vfloat fold_each(folding how, const vfloat *totals, size_t count) {
    /* It adds in the same order, so a result does not depend on its neighbours' count. */
    if (count == 1) {
        return fold_lanes(how, totals[0]);
    }
    vfloat vectors[LANES];
    UNROLLED for (size_t index = 0; index < LANES; index++) {
        vectors[index] = totals[ulna_min_size(index, count - 1)];
    }
    UNROLLED for (size_t round = 1; round <= LANE_BITS; round++) {
        const size_t bit = LANES >> round;
        UNROLLED for (size_t index = 0; index < LANES / 2; index++) {
            if (index < bit) {
                exchange_lanes(&vectors[index], &vectors[index + bit], bit);
                vectors[index] = combine(how, vectors[index], vectors[index + bit]);
            }
        }
    }
    return vectors[0];
}

static const folding FLOAT_SUM = {ULNA_FOLD_SUM, ULNA_FLOAT32, sizeof(float)};

#endif
