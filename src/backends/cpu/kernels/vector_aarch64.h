/* The part of vector_neon.h that is particular to AArch64. */
#ifndef ULNA_KERNELS_VECTOR_AARCH64_H
#define ULNA_KERNELS_VECTOR_AARCH64_H

enum {
#if defined(__ARM_FEATURE_DOTPROD)
    TILE_SUMS = 24,
#else
    TILE_SUMS = 20, /* a vector of groups takes two registers */
#endif
    TILE_VECTORS = 4,
    FLOAT_TILE_MOST_VECTORS = 4,
};

INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) {
    return vfmaq_f32(c, a, b);
}

INLINE vfloat vfloat_at_least(vfloat bound, vfloat x) {
    return vmaxnmq_f32(bound, x);
}

INLINE vfloat vfloat_sqrt(vfloat x) {
    return vsqrtq_f32(x);
}

INLINE vfloat vfloat_round(vfloat x) {
    return vrndnq_f32(x);
}

INLINE vint vint_from_nearest(vfloat x) {
    return vcvtnq_s32_f32(x);
}

INLINE vfloat vfloat_load_float16(const void *source) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(source)));
}

INLINE void vfloat_store_float16(uint16_t *target, vfloat values) {
    vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32(values)));
}

INLINE vbytes vbytes_look_up(const uint8_t table[256], vbytes indices) {
    uint8x16_t results = vqtbl4q_u8(vld1q_u8_x4(table), indices);
    UNROLLED for (size_t first = 64; first < 256; first += 64) {
        results = vqtbx4q_u8(results, vld1q_u8_x4(table + first), indices - (uint8_t)first);
    }
    return results;
}

#endif
