/* The operations that differ between instruction sets, in plain C. This is the baseline for any
 * processor, and states the contracts that the other sets' headers keep. */
#ifndef ULNA_KERNELS_VECTOR_PORTABLE_H
#define ULNA_KERNELS_VECTOR_PORTABLE_H

enum {
    /* A product's tile keeps its sums in this many registers, and is at most this many vectors
       wide. */
    TILE_SUMS = 8,
    TILE_VECTORS = 2,
    FLOAT_TILE_MOST_VECTORS = 2,
    /* The inputs in a 32-bit group: four bytes, or two widened to 16 bits. */
    DOT_DEPTH = 2,
    DOT_INPUTS_ARE_SIGNED = false,
};

/* Stops the compiler from loading a value again for each use. */
#define KEEP_IN_REGISTER(vector) ((void)0)

/* The first `count` lanes, fewer than all; a load gives zeros after them. */
INLINE vfloat vfloat_load_part(const void *source, size_t count) {
    return (vfloat)vbytes_load_part(source, count * sizeof(float));
}

INLINE void vfloat_store_part(void *target, vfloat value, size_t count) {
    vbytes_store_part(target, (vbytes)value, count * sizeof(float));
}

/* a * b + c, rounded once or twice. */
INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) {
    return a * b + c;
}

INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) {
    return (vfloat)((mask & (vint)if_set) | (~mask & (vint)if_clear));
}

/* A NaN in `x` passes through these two; one in `bound` may or may not. */
INLINE vfloat vfloat_min(vfloat bound, vfloat x) {
    return vfloat_select(bound < x, bound, x);
}

INLINE vfloat vfloat_max(vfloat bound, vfloat x) {
    return vfloat_select(bound > x, bound, x);
}

INLINE vint vint_load_int8(const void *source) {
    const int8_t *values = source;
    return (vint){values[0], values[1], values[2], values[3]};
}

INLINE vint vint_load_uint8(const void *source) {
    const uint8_t *values = source;
    return (vint){values[0], values[1], values[2], values[3]};
}

INLINE vint vint_load_int16(const void *source) {
    int16_t values[LANES];
    memcpy(values, source, sizeof values);
    return (vint){values[0], values[1], values[2], values[3]};
}

#include "vector_fallbacks.h"

/* For values that fit. */
INLINE void vint_store_int16(void *target, vint values) {
    const int16_t shorts[LANES] = {(int16_t)values[0], (int16_t)values[1], (int16_t)values[2],
                                   (int16_t)values[3]};
    memcpy(target, shorts, sizeof shorts);
}

/* x * fraction / 2^31, with halves going up, for a fraction of at least 0. */
INLINE vint vint_multiply_q31(vint x, int32_t fraction) {
    for (size_t lane = 0; lane < LANES; lane++) {
        x[lane] = (int32_t)(((int64_t)x[lane] * fraction + (1 << 30)) >> 31);
    }
    return x;
}

INLINE vint vint_min(vint a, vint b) {
    return (vint)vfloat_select(a < b, (vfloat)a, (vfloat)b);
}

INLINE vint vint_max(vint a, vint b) {
    return (vint)vfloat_select(a > b, (vfloat)a, (vfloat)b);
}

/* Four vectors, in order, as int8: each lane plus the zero point, saturated. */
INLINE vbytes vbytes_narrow(const vint values[4], int32_t zero_point) {
    typedef int32_t all_lanes __attribute__((vector_size(4 * VECTOR_BYTES)));
    vint bounded[4];
    UNROLLED for (size_t index = 0; index < 4; index++) {
        bounded[index] = vint_min(vint_max(values[index], vint_splat(INT8_MIN - zero_point)),
                                  vint_splat(INT8_MAX - zero_point)) +
                         zero_point;
    }
    all_lanes all;
    memcpy(&all, bounded, sizeof all);
    return __builtin_convertvector(all, vbytes);
}

/* Of bytes taken as int8. */
INLINE vbytes vbytes_clamp(vbytes bytes, int8_t lowest, int8_t highest) {
    typedef int8_t vsigned __attribute__((vector_size(VECTOR_BYTES)));
    const vbytes is_low = (vbytes)((vsigned)bytes < lowest);
    const vbytes is_high = (vbytes)((vsigned)bytes > highest);
    return (bytes & ~(is_low | is_high)) | (is_low & (uint8_t)lowest) |
           (is_high & (uint8_t)highest);
}

/* Stores 1, 2 or 4 quarters of a vector, from a multiple of that many. Both numbers are constant.
 */
INLINE void vbytes_store_quarters(void *target, vbytes bytes, size_t first, size_t count) {
    memcpy(target, (const uint8_t *)&bytes + first * LANES, count * LANES);
}

/* Lane i takes lane i ^ distance, for a constant power of two. */
INLINE vint vint_swap_lanes(vint x, size_t distance) {
    return distance == 1 ? (vint){x[1], x[0], x[3], x[2]} : (vint){x[2], x[3], x[0], x[1]};
}

/* A 32-bit group in each lane, in whatever form `vdot` wants it. */
typedef struct vgroups {
    vfloat first;
    vfloat second;
} vgroups;

/* A vector of groups of inputs, or of depthwise weights. */
INLINE vgroups vgroups_load(const void *source) {
    const vint pairs = vint_load(source);
    return (vgroups){vfloat_from_int((vint)((vuint)pairs << 16) >> 16),
                     vfloat_from_int(pairs >> 16)};
}

/* One group of inputs in every lane. */
INLINE vgroups vgroups_splat(const void *source) {
    uint16_t pair[2];
    memcpy(pair, source, sizeof pair);
    return (vgroups){vfloat_splat(pair[0]), vfloat_splat(pair[1])};
}

/* DOT_DEPTH int8 weights for each lane. */
INLINE vgroups vgroups_load_weights(const void *source) {
    const vint pairs = vint_load_int16(source);
    return (vgroups){vfloat_from_int((vint)((vuint)pairs << 24) >> 24),
                     vfloat_from_int(pairs >> 8)};
}

/* Adds each lane's dot product to its sum, exactly and wrapping. Here the products are floats,
 * which hold them exactly, since baseline processors may have no vector multiply for 32-bit
 * integers. */
INLINE vint vdot(vint sums, vgroups inputs, vgroups weights) {
    const vfloat products = inputs.first * weights.first + inputs.second * weights.second;
    return sums + __builtin_convertvector(products, vint);
}

/* Stores the bytes as inputs, in order. */
INLINE void vgroups_store_bytes(void *target, vbytes bytes) {
    typedef uint16_t widened __attribute__((vector_size(2 * VECTOR_BYTES)));
    const widened inputs = __builtin_convertvector(bytes, widened);
    memcpy(target, &inputs, sizeof inputs);
}

/* Stores four vectors of groups: group i holds byte i of each of DOT_DEPTH rows. */
INLINE void vgroups_store_interleaved(void *target, const vbytes *rows) {
    typedef uint32_t groups __attribute__((vector_size(4 * VECTOR_BYTES)));
    const groups pairs =
        __builtin_convertvector(rows[0], groups) | __builtin_convertvector(rows[1], groups) << 16;
    memcpy(target, &pairs, sizeof pairs);
}

#endif
