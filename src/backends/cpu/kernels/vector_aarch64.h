/* The part of vector_neon.h that is particular to AArch64. */
#ifndef ULNA_KERNELS_VECTOR_AARCH64_H
#define ULNA_KERNELS_VECTOR_AARCH64_H

enum {
    REGISTERS = 32,
    TILE_SUMS = 24,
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

/* A table of 256 bytes takes half the registers. */
#define TABLE_IS_IN_REGISTERS
typedef uint8x16x4_t vtable;
enum { TABLE_PARTS = 4 };

INLINE const vtable *vtable_load(const uint8_t entries[256], vtable room[TABLE_PARTS]) {
    UNROLLED for (size_t part = 0; part < TABLE_PARTS; part++) {
        room[part] = vld1q_u8_x4(entries + part * sizeof(vtable));
    }
    return room;
}

INLINE vbytes vbytes_look_up(const vtable *table, vbytes indices) {
    uint8x16_t results = vqtbl4q_u8(table[0], indices);
    UNROLLED for (size_t part = 1; part < TABLE_PARTS; part++) {
        results = vqtbx4q_u8(results, table[part], indices - (uint8_t)(part * sizeof(vtable)));
    }
    return results;
}

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)

#define REDUCED_TYPE ULNA_BFLOAT16

INLINE uint16x4_t vfloat_reduce(vfloat values) {
    uint16x4_t reduced;
    __asm__("bfcvtn %0.4h, %1.4s" : "=w"(reduced) : "w"(values));
    return reduced;
}

#else

#define REDUCED_TYPE ULNA_FLOAT16

INLINE uint16x4_t vfloat_reduce(vfloat values) {
    return vreinterpret_u16_f16(vcvt_f16_f32(values));
}

#endif

INLINE void vfloat_store_reduced(void *target, vfloat values) {
    vst1_u8(target, vreinterpret_u8_u16(vfloat_reduce(values)));
}

INLINE vfloat vpairs_of(vfloat first, vfloat second) {
    const uint16x4x2_t pairs = vzip_u16(vfloat_reduce(first), vfloat_reduce(second));
    return (vfloat)vcombine_u16(pairs.val[0], pairs.val[1]);
}

#endif
