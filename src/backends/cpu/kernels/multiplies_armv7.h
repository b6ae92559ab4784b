/* The operations of multiplies_aarch64.h for Armv7, which multiplies only float32 by a lane. */
#ifndef ULNA_KERNELS_MULTIPLIES_ARMV7_H
#define ULNA_KERNELS_MULTIPLIES_ARMV7_H

enum { PENDING_PRODUCTS = 3 };

INLINE void make_room_for_lanes(ulna_type type, size_t rows) {
    (void)type, (void)rows;
}

INLINE vint load_lanes(const void *source, size_t steps) {
    const vint lanes = steps == 1 ? (vint)vld1q_dup_f32(source) : vint_load(source);
    __asm__ volatile("" : : "t"(lanes));
    return lanes;
}

/* A lane must come from the first 16 half registers. */
INLINE vint multiply_lane(ulna_type type, vint sum, vint weights, vint inputs, size_t lane) {
    (void)type;
    if (lane == 0) {
        __asm__ volatile("vmla.f32 %q0, %q1, %e2[0]" : "+w"(sum) : "w"(weights), "t"(inputs));
    } else if (lane == 1) {
        __asm__ volatile("vmla.f32 %q0, %q1, %e2[1]" : "+w"(sum) : "w"(weights), "t"(inputs));
    } else if (lane == 2) {
        __asm__ volatile("vmla.f32 %q0, %q1, %f2[0]" : "+w"(sum) : "w"(weights), "t"(inputs));
    } else {
        __asm__ volatile("vmla.f32 %q0, %q1, %f2[1]" : "+w"(sum) : "w"(weights), "t"(inputs));
    }
    return sum;
}

INLINE vint take_two_bytes(const uint8_t **source) {
    vint bytes;
    __asm__ volatile("vld1.16 {%e0[], %f0[]}, [%1]!" : "=w"(bytes), "+r"(*source) : : "memory");
    return bytes;
}

INLINE int16x8_t multiply_bytes(vint x, vint y, size_t half) {
    int16x8_t products;
    if (half == 0) {
        __asm__ volatile("vmull.s8 %q0, %e1, %e2" : "=w"(products) : "w"(x), "w"(y));
    } else {
        __asm__ volatile("vmull.s8 %q0, %f1, %f2" : "=w"(products) : "w"(x), "w"(y));
    }
    return products;
}

INLINE vint add_products(vint sum, int16x8_t products) {
    __asm__ volatile("vpadal.s16 %q0, %q1" : "+w"(sum) : "w"(products));
    return sum;
}

/* No type that Armv7 is compiled for leads to these five. */
INLINE void swap_halves(vint *a, vint *b) {
    (void)a, (void)b;
    __builtin_unreachable();
}

INLINE void relay_pair(const void *first, const void *second, vint pair[2]) {
    (void)first, (void)second, (void)pair;
    __builtin_unreachable();
}

INLINE vint multiply_pairs(ulna_type type, vint sum, vint inputs, vint weights) {
    (void)type, (void)sum, (void)inputs, (void)weights;
    __builtin_unreachable();
}

INLINE vint add_float16(vint sum, vint term) {
    (void)sum, (void)term;
    __builtin_unreachable();
}

INLINE vfloat widen_float16(vint halves, size_t half) {
    (void)halves, (void)half;
    __builtin_unreachable();
}

#endif
