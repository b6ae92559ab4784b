/* The part of vector_neon.h that is particular to Armv7. It keeps to the Neon of the Cortex-A8,
 * which has 16 registers, and no fused multiply-add, rounding, square root or float16. */
#ifndef ULNA_KERNELS_VECTOR_ARMV7_H
#define ULNA_KERNELS_VECTOR_ARMV7_H

#include "vector_fallbacks.h"

enum {
    REGISTERS = 16,
    TILE_SUMS = 8,
    TILE_VECTORS = 2,
    FLOAT_TILE_MOST_VECTORS = 2,
};

INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) {
    return vmlaq_f32(c, a, b);
}

/* The halves of a vector are registers of their own here, so joining two costs nothing. */
INLINE int16x8_t vqmovn_high_s32(int16x4_t low, int32x4_t high) {
    return vcombine_s16(low, vqmovn_s32(high));
}

INLINE int8x16_t vqmovn_high_s16(int8x8_t low, int16x8_t high) {
    return vcombine_s8(low, vqmovn_s16(high));
}

#endif
