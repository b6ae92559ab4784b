/* The vector types and operations that every kernel is written over.
 *
 * Arithmetic, comparisons and casts are the compiler's own vector extensions. Each instruction
 * set's header adds what those cannot say, under the contracts that vector_portable.h states.
 * Kernels are compiled with -fwrapv, so integer sums wrap.
 */
#ifndef ULNA_KERNELS_VECTOR_H
#define ULNA_KERNELS_VECTOR_H

#include <string.h>

#include "backends/cpu/kernels.h"
#include "base/arithmetic.h"

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

/* For loops whose bounds are constant once inlined, so that their arrays become registers. */
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* Hides how a value was made, so that the compiler does not make it again some costlier way. */
#define KEEP_AS_IS(integer) __asm__("" : "+r"(integer))

/* A name that is different for each instruction set: ulna_<name>_<set>. */
#define TARGETED(name) TARGETED_FOR(name, ULNA_TARGET)
#define TARGETED_FOR(name, target) TARGETED_PASTE(name, target)
#define TARGETED_PASTE(name, target) ulna_##name##_##target

#if defined(ULNA_TARGET_AVX512)
#define VECTOR_BYTES ((size_t)64)
#elif defined(ULNA_TARGET_AVX2)
#define VECTOR_BYTES ((size_t)32)
#else
#define VECTOR_BYTES ((size_t)16)
#endif
#define LANES (VECTOR_BYTES / 4)

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES))); /* also masks, as 0 or -1 */
typedef uint32_t vuint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vbytes __attribute__((vector_size(VECTOR_BYTES)));

enum { CACHE_LINE = 64 };

/* Hints, which may name any address. */
INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch_for_writing(uintptr_t address) {
    __builtin_prefetch((const void *)address, 1, 3); /* NOLINT(performance-no-int-to-ptr) */
}

/* Copies 1 to 2 * width bytes, at least `width`, as two moves that may overlap. */
INLINE void copy_both_ends(uint8_t *target, const uint8_t *source, size_t size, size_t width) {
    memcpy(target, source, width);
    memcpy(target + size - width, source + size - width, width);
}

/* Copies less than a vector, and less than 32 bytes, without a call. */
INLINE void copy_short(void *target, const void *source, size_t size) {
    if (VECTOR_BYTES > 16 && size >= 16) {
        copy_both_ends(target, source, size, 16);
    } else if (size >= 8) {
        copy_both_ends(target, source, size, 8);
    } else if (size >= 4) {
        copy_both_ends(target, source, size, 4);
    } else if (size >= 2) {
        copy_both_ends(target, source, size, 2);
    } else if (size == 1) {
        memcpy(target, source, 1);
    }
}

INLINE vbytes vbytes_load(const void *source) {
    vbytes value;
    memcpy(&value, source, sizeof value);
    return value;
}

INLINE void vbytes_store(void *target, vbytes value) {
    memcpy(target, &value, sizeof value);
}

INLINE vfloat vfloat_load(const void *source) {
    vfloat value;
    memcpy(&value, source, sizeof value);
    return value;
}

INLINE void vfloat_store(void *target, vfloat value) {
    memcpy(target, &value, sizeof value);
}

INLINE vint vint_load(const void *source) {
    vint value;
    memcpy(&value, source, sizeof value);
    return value;
}

INLINE void vint_store(void *target, vint value) {
    memcpy(target, &value, sizeof value);
}

INLINE vfloat vfloat_splat(float value) {
    return value - (vfloat){};
}

INLINE vint vint_splat(int32_t value) {
    return value + (vint){};
}

INLINE vbytes vbytes_splat(uint8_t value) {
    return value + (vbytes){};
}

INLINE vint vint_splat_from(const void *source) {
    int32_t value = 0;
    memcpy(&value, source, sizeof value);
    return vint_splat(value);
}

INLINE vfloat vfloat_splat_from(const void *source) {
    float value = 0;
    memcpy(&value, source, sizeof value);
    return vfloat_splat(value);
}

INLINE vint vint_lane_numbers(void) {
    vint numbers = {};
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
        numbers[lane] = (int32_t)lane;
    }
    return numbers;
}

INLINE vint vint_first_lanes(size_t count) {
    return vint_lane_numbers() < (int32_t)count;
}

INLINE vfloat vfloat_from_int(vint value) {
    return __builtin_convertvector(value, vfloat);
}

INLINE vfloat vfloat_abs(vfloat value) {
    return (vfloat)((vint)value & INT32_MAX);
}

INLINE vfloat vfloat_copy_sign(vfloat magnitude, vfloat sign) {
    return (vfloat)(((vint)magnitude & INT32_MAX) | ((vint)sign & INT32_MIN));
}

#if !defined(ULNA_TARGET_AVX512)
/* The first `size` bytes, fewer than a vector; a load gives zeros after them. */
INLINE vbytes vbytes_load_part(const void *source, size_t size) {
    uint8_t bytes[VECTOR_BYTES] = {};
    copy_short(bytes, source, size);
    return vbytes_load(bytes);
}

INLINE void vbytes_store_part(void *target, vbytes value, size_t size) {
    uint8_t bytes[VECTOR_BYTES];
    vbytes_store(bytes, value);
    copy_short(target, bytes, size);
}
#endif

#if defined(ULNA_TARGET_AVX512)
#include "vector_avx512.h"
#elif defined(ULNA_TARGET_AVX2)
#include "vector_avx2.h"
#elif defined(__ARM_NEON) && !defined(ULNA_TARGET_PORTABLE)
#include "vector_neon.h"
#else
#include "vector_portable.h"
#endif

#if !defined(ULNA_TARGET_AVX512)
/* x where it is positive, and elsewhere x times the slope. */
INLINE vfloat apply_slope(vfloat x, vfloat slope) {
    return vfloat_select(x > 0, x, x * slope);
}
#endif

#if defined(VECTORS_ARE_DEALT)
INLINE vbytes vbytes_narrow(const vint values[4], int32_t zero_point) {
    return vbytes_deal(vbytes_pack(values, zero_point));
}
#endif

INLINE vint vint_select(vint mask, vint if_set, vint if_clear) {
    return (vint)vfloat_select(mask, (vfloat)if_set, (vfloat)if_clear);
}

/* Lane i takes lane order[i] of `a` followed by `b`. */
INLINE vfloat vfloat_shuffle(vfloat a, vfloat b, vint order) {
#if defined(__clang__)
    /* Clang has no shuffle by a vector of indices, but finds one in this loop. */
    vfloat result = {};
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
        const size_t from = (size_t)order[lane] % (2 * LANES);
        result[lane] = from < LANES ? a[from] : b[from - LANES];
    }
    return result;
#else
    return __builtin_shuffle(a, b, order);
#endif
}

/* The same within one vector. */
INLINE vfloat vfloat_permute(vfloat x, vint order) {
#if defined(ULNA_TARGET_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)order);
#else
    return vfloat_shuffle(x, x, order);
#endif
}

/* Swaps the lanes of `lower` whose numbers have that bit with those of `upper` whose numbers lack
 * it. */
INLINE void exchange_lanes(vfloat *lower, vfloat *upper, size_t bit) {
    const vint lanes = vint_lane_numbers();
    const vint order = lanes + (((lanes & (int32_t)bit) != 0) & (int32_t)(LANES - bit));
    const vfloat first = vfloat_shuffle(*lower, *upper, order);
    *upper = vfloat_shuffle(*lower, *upper, order + (int32_t)bit);
    *lower = first;
}

#define LANE_BITS ((size_t)__builtin_ctz(LANES))

INLINE bool vint_any(vint mask) {
    int32_t any = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        any |= mask[lane];
    }
    return any != 0;
}

/* A whole vector if `count` allows, or else the first `count` lanes or bytes. */
INLINE vfloat vfloat_load_upto(const void *source, size_t count) {
    return __builtin_expect(count >= LANES, 1) ? vfloat_load(source)
                                               : vfloat_load_part(source, count);
}

INLINE vbytes vbytes_load_upto(const void *source, size_t size) {
    return __builtin_expect(size >= VECTOR_BYTES, 1) ? vbytes_load(source)
                                                     : vbytes_load_part(source, size);
}

INLINE void vfloat_store_upto(void *target, vfloat value, size_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        vfloat_store(target, value);
    } else {
        vfloat_store_part(target, value, count);
    }
}

INLINE void vbytes_store_upto(void *target, vbytes value, size_t size) {
    if (__builtin_expect(size >= VECTOR_BYTES, 1)) {
        vbytes_store(target, value);
    } else {
        vbytes_store_part(target, value, size);
    }
}

/* Up to a vector's lanes of int8, uint8, int16 or int32, widened. */
INLINE vint vint_load_widened(ulna_type type, const void *source, size_t count) {
    if (type == ULNA_INT32) {
        return (vint)vfloat_load_upto(source, count);
    }
    uint8_t bytes[VECTOR_BYTES];
    if (__builtin_expect(count < LANES, 0)) {
        vbytes_store(bytes, vbytes_load_part(source, type == ULNA_INT16 ? 2 * count : count));
        source = bytes;
    }
    if (type == ULNA_INT16) {
        return vint_load_int16(source);
    }
    return type == ULNA_INT8 ? vint_load_int8(source) : vint_load_uint8(source);
}

/* Up to a vector's lanes, which must fit int16. */
INLINE void vint_store_shorts(void *target, vint values, size_t count) {
    uint16_t shorts[LANES];
    vint_store_int16(count >= LANES ? target : shorts, values);
    if (count < LANES) {
        copy_short(target, shorts, count * sizeof *shorts);
    }
}

#endif
