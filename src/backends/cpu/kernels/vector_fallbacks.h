/* The part of vector_portable.h that Armv7's Neon uses too, having no instructions for it. */
#ifndef ULNA_KERNELS_VECTOR_FALLBACKS_H
#define ULNA_KERNELS_VECTOR_FALLBACKS_H

#include <math.h>

#include "graph/elements.h"

/* The maximum, where a NaN in `x` gives the bound. */
INLINE vfloat vfloat_at_least(vfloat bound, vfloat x) {
    return vfloat_select(x > bound, x, bound);
}

INLINE vfloat vfloat_sqrt(vfloat x) {
    return (vfloat){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

/* To the nearest whole number, with halves to even. From 2^23 up, floats have no fraction. */
INLINE vfloat vfloat_round(vfloat x) {
    const vfloat magnitude = vfloat_abs(x);
    return vfloat_select(magnitude < 0x1p23F, vfloat_copy_sign(magnitude + 0x1p23F - 0x1p23F, x),
                         x);
}

/* The same as integers, for x that int32 holds. Beyond 2^22 it may give any at least that far out.
 */
INLINE vint vint_from_nearest(vfloat x) {
    const vfloat magic = vfloat_splat(0x1.8p23F);
    return (vint)(vfloat_min(vfloat_splat(0x1p22F), vfloat_at_least(vfloat_splat(-0x1p22F), x)) +
                  magic) -
           (vint)magic;
}

INLINE vfloat vfloat_load_float16(const void *source) {
    const vint bits = vint_load_int16(source);
    vfloat values = {};
    for (size_t lane = 0; lane < LANES; lane++) {
        values[lane] = ulna_float16_decode((uint16_t)bits[lane]);
    }
    return values;
}

INLINE void vfloat_store_float16(uint16_t *target, vfloat values) {
    for (size_t lane = 0; lane < LANES; lane++) {
        target[lane] = ulna_float16_encode(values[lane]);
    }
}

INLINE vbytes vbytes_look_up(const uint8_t table[256], vbytes indices) {
    vbytes results = {};
    for (size_t index = 0; index < VECTOR_BYTES; index++) {
        results[index] = table[indices[index]];
    }
    return results;
}

#endif
