/* The operations of vector_portable.h for Neon, on AArch64 and on Armv7. */
#ifndef ULNA_KERNELS_VECTOR_NEON_H
#define ULNA_KERNELS_VECTOR_NEON_H

#include <arm_neon.h>

#define VECTORS_ARE_NEON

enum { DOT_DEPTH = 4, DOT_INPUTS_ARE_SIGNED = true };

#define KEEP_IN_REGISTER(vector) ((void)0)

/* Small cores issue in order, and a compiler that is short of registers strings dependent
 * instructions together. This has the value made before that of the next such point. */
#define KEEP_ORDER(vector) __asm__ volatile("" : : "w"(vector))

INLINE vfloat vfloat_load_part(const void *source, size_t count) {
    const float *values = source;
    float32x4_t value = vld1q_lane_f32(values, vdupq_n_f32(0), 0);
    value = count > 1 ? vld1q_lane_f32(values + 1, value, 1) : value;
    return count > 2 ? vld1q_lane_f32(values + 2, value, 2) : value;
}

INLINE void vfloat_store_part(void *target, vfloat value, size_t count) {
    vbytes_store_part(target, (vbytes)value, count * sizeof(float));
}

INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) {
    return vbslq_f32((uint32x4_t)mask, if_set, if_clear);
}

INLINE vfloat vfloat_min(vfloat bound, vfloat x) {
    return vminq_f32(bound, x);
}

INLINE vfloat vfloat_max(vfloat bound, vfloat x) {
    return vmaxq_f32(bound, x);
}

INLINE vint vint_load_int8(const void *source) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((int8x16_t)vint_splat_from(source)))));
}

INLINE vint vint_load_uint8(const void *source) {
    return (vint)vmovl_u16(
        vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)vint_splat_from(source)))));
}

INLINE vint vint_load_int16(const void *source) {
    return vmovl_s16(vreinterpret_s16_u8(vld1_u8(source)));
}

INLINE void vint_store_int16(void *target, vint values) {
    vst1_s16(target, vmovn_s32(values));
}

INLINE vint vint_multiply_q31(vint x, int32_t fraction) {
    return vqrdmulhq_n_s32(x, fraction);
}

INLINE vint vint_min(vint a, vint b) {
    return vminq_s32(a, b);
}

INLINE vint vint_max(vint a, vint b) {
    return vmaxq_s32(a, b);
}

#if defined(__aarch64__)
#include "multiplies_aarch64.h"
#include "vector_aarch64.h"
#else
#include "multiplies_armv7.h"
#include "vector_armv7.h"
#endif

INLINE vbytes vbytes_narrow(const vint values[4], int32_t zero_point) {
    const int16x8_t zero = vdupq_n_s16((int16_t)zero_point);
    const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[0]), values[1]), zero);
    const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[2]), values[3]), zero);
    return (vbytes)vqmovn_high_s16(vqmovn_s16(low), high);
}

INLINE vbytes vbytes_clamp(vbytes bytes, int8_t lowest, int8_t highest) {
    return (vbytes)vminq_s8(vmaxq_s8((int8x16_t)bytes, vdupq_n_s8(lowest)), vdupq_n_s8(highest));
}

INLINE void vbytes_store_quarters(void *target, vbytes bytes, size_t first, size_t count) {
    const uint32_t quarter = ((vuint)bytes)[first];
    const uint64_t half = ((uint64x2_t)bytes)[first / 2];
    if (count == 4) {
        vbytes_store(target, bytes);
    } else if (count == 2) {
        memcpy(target, &half, sizeof half);
    } else {
        memcpy(target, &quarter, sizeof quarter);
    }
}

INLINE vint vint_swap_lanes(vint x, size_t distance) {
    return distance == 1 ? vrev64q_s32(x) : vextq_s32(x, x, 2);
}

/* Without the dot product, this holds the first two bytes of every group and then the last two. */
typedef vint vgroups;

INLINE vgroups vgroups_load(const void *source) {
#if defined(__ARM_FEATURE_DOTPROD)
    return vint_load(source);
#elif defined(__aarch64__)
    const uint8x16_t parted = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (vgroups)vqtbl1q_u8(vbytes_load(source), parted);
#else
    const int16x4x2_t halves = vld2_s16(source);
    return (vgroups)vcombine_s16(halves.val[0], halves.val[1]);
#endif
}

INLINE vgroups vgroups_splat(const void *source) {
    const vint groups = vint_splat_from(source);
    return vgroups_load(&groups);
}

/* Up to four dot products, with no instruction waiting for the one before it. */
INLINE void vdot_each(vint *sums, const vgroups *inputs, const vgroups *weights, size_t count) {
    UNROLLED for (size_t index = 0; index < count; index++) {
        KEEP_ORDER(inputs[index]);
    }
#if defined(__ARM_FEATURE_DOTPROD)
    UNROLLED for (size_t index = 0; index < count; index++) {
        MULTIPLY("sdot %0.4s, %1.16b, %2.16b", sums[index], inputs[index], "w", weights[index]);
    }
#else
    UNROLLED for (size_t half = 0; half < 2; half++) {
        int16x8_t products[4];
        UNROLLED for (size_t index = 0; index < count; index++) {
            products[index] = multiply_bytes(inputs[index], weights[index], half);
        }
        UNROLLED for (size_t index = 0; index < count; index++) {
            sums[index] = add_products(sums[index], products[index]);
        }
    }
#endif
}

INLINE vint vdot(vint sums, vgroups inputs, vgroups weights) {
    vdot_each(&sums, &inputs, &weights, 1);
    return sums;
}

INLINE vgroups vgroups_load_weights(const void *source) {
    return vgroups_load(source);
}

INLINE void vgroups_store_bytes(void *target, vbytes bytes) {
    vbytes_store(target, bytes);
}

INLINE void vgroups_store_interleaved(void *target, const vbytes *rows) {
    const uint8x16x4_t groups = {{rows[0], rows[1], rows[2], rows[3]}};
    vst4q_u8(target, groups);
}

#endif
