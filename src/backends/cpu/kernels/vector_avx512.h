/* The operations of vector_portable.h for AVX-512 with VNNI. */
#ifndef ULNA_KERNELS_VECTOR_AVX512_H
#define ULNA_KERNELS_VECTOR_AVX512_H

#include <immintrin.h>

enum {
    TILE_SUMS = 24,
    TILE_VECTORS = 4,
    FLOAT_TILE_MOST_VECTORS = 4,
    DOT_DEPTH = 4,
    DOT_INPUTS_ARE_SIGNED = false,
};

#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))

INLINE vbytes vbytes_load_part(const void *source, size_t size) {
    return (vbytes)_mm512_maskz_loadu_epi8((UINT64_C(1) << size) - 1, source);
}

/* From one byte to a whole vector, with no branch. */
INLINE vbytes vbytes_load_first(const void *source, size_t size) {
    return (vbytes)_mm512_maskz_loadu_epi8(UINT64_MAX >> (VECTOR_BYTES - size), source);
}

INLINE void vbytes_store_part(void *target, vbytes value, size_t size) {
    _mm512_mask_storeu_epi8(target, (UINT64_C(1) << size) - 1, (__m512i)value);
}

INLINE vfloat vfloat_load_part(const void *source, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
}

INLINE void vfloat_store_part(void *target, vfloat value, size_t count) {
    _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), value);
}

INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) {
    enum { FIRST_CHOOSES = 0xCA };
    return (vfloat)_mm512_ternarylogic_epi32((__m512i)mask, (__m512i)if_set, (__m512i)if_clear,
                                             FIRST_CHOOSES);
}

INLINE vfloat apply_slope(vfloat x, vfloat slope) {
    return _mm512_mask_mul_ps(x, _mm512_cmp_ps_mask(x, _mm512_setzero_ps(), _CMP_NGT_UQ), x, slope);
}

INLINE vfloat vfloat_min(vfloat bound, vfloat x) {
    return _mm512_min_ps(bound, x);
}

INLINE vfloat vfloat_max(vfloat bound, vfloat x) {
    return _mm512_max_ps(bound, x);
}

INLINE vfloat vfloat_at_least(vfloat bound, vfloat x) {
    return _mm512_max_ps(x, bound);
}

INLINE vfloat vfloat_sqrt(vfloat x) {
    return _mm512_sqrt_ps(x);
}

INLINE vfloat vfloat_round(vfloat x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vint vint_from_nearest(vfloat x) {
    return (vint)_mm512_cvtps_epi32(x);
}

INLINE vint vint_load_int8(const void *source) {
    return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(source));
}

INLINE vint vint_load_uint8(const void *source) {
    return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128(source));
}

INLINE vint vint_load_int16(const void *source) {
    return (vint)_mm512_cvtepi16_epi32(_mm256_loadu_si256(source));
}

INLINE void vint_store_int16(void *target, vint values) {
    _mm256_storeu_si256(target, _mm512_cvtepi32_epi16((__m512i)values));
}

INLINE vint vint_multiply_q31(vint x, int32_t fraction) {
    const __m512i factor = _mm512_set1_epi32(fraction);
    const __m512i even = _mm512_mul_epi32((__m512i)x, factor) + (1 << 30);
    const __m512i odd = _mm512_mul_epi32(_mm512_srli_epi64((__m512i)x, 32), factor) + (1 << 30);
    return (vint)_mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31),
                                         _mm512_slli_epi64(odd, 1));
}

INLINE vfloat vfloat_load_float16(const void *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}

INLINE void vfloat_store_float16(uint16_t *target, vfloat values) {
    _mm256_storeu_si256((void *)target,
                        _mm512_maskz_cvtps_ph((__mmask16)-1, values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vint vint_min(vint a, vint b) {
    return (vint)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE vint vint_max(vint a, vint b) {
    return (vint)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

/* Packing and zipping work within each 128-bit quarter. Dealing transposes the 4x4 words, which
 * puts a pack's result in order, and a zip's operands. A pack undoes a zip, so a kernel that does
 * both need deal neither. */
#define VECTORS_ARE_DEALT

INLINE vbytes vbytes_deal(vbytes bytes) {
    return (vbytes)_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), (__m512i)bytes);
}

/* Gives four vectors of words the order in which a zip of undealt rows leaves its groups. */
INLINE void vint_deal(vint words[4]) {
    enum { LOW_HALVES = 0x44, HIGH_HALVES = 0xEE, EVEN_QUARTERS = 0x88, ODD_QUARTERS = 0xDD };
    __m512i halves[4];
    UNROLLED for (size_t pair = 0; pair < 2; pair++) {
        const __m512i first = (__m512i)words[2 * pair];
        const __m512i second = (__m512i)words[2 * pair + 1];
        halves[pair] = _mm512_shuffle_i32x4(first, second, LOW_HALVES);
        halves[2 + pair] = _mm512_shuffle_i32x4(first, second, HIGH_HALVES);
    }
    UNROLLED for (size_t first = 0; first < 4; first += 2) {
        words[first] = (vint)_mm512_shuffle_i32x4(halves[first], halves[first + 1], EVEN_QUARTERS);
        words[first + 1] =
            (vint)_mm512_shuffle_i32x4(halves[first], halves[first + 1], ODD_QUARTERS);
    }
}

INLINE vbytes vbytes_pack(const vint values[4], int32_t zero_point) {
    const __m512i zero = _mm512_set1_epi16((int16_t)zero_point);
    const __m512i low = _mm512_packs_epi32((__m512i)values[0], (__m512i)values[1]);
    const __m512i high = _mm512_packs_epi32((__m512i)values[2], (__m512i)values[3]);
    return (vbytes)_mm512_packs_epi16(_mm512_adds_epi16(low, zero), _mm512_adds_epi16(high, zero));
}

/* Saturates to uint8, with no zero point. */
INLINE vbytes vbytes_pack_unsigned(const vint values[4]) {
    return (vbytes)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)values[0], (__m512i)values[1]),
                                       _mm512_packs_epi32((__m512i)values[2], (__m512i)values[3]));
}

INLINE vbytes vbytes_clamp(vbytes bytes, int8_t lowest, int8_t highest) {
    return (vbytes)_mm512_min_epi8(_mm512_max_epi8((__m512i)bytes, _mm512_set1_epi8(lowest)),
                                   _mm512_set1_epi8(highest));
}

INLINE void vbytes_store_quarters(void *target, vbytes bytes, size_t first, size_t count) {
    const __m256i half = first < 2 ? _mm512_castsi512_si256((__m512i)bytes)
                                   : _mm512_extracti64x4_epi64((__m512i)bytes, 1);
    if (count == 4) {
        vbytes_store(target, bytes);
    } else if (count == 2) {
        _mm256_storeu_si256(target, half);
    } else {
        _mm_storeu_si128(target, first % 2 == 0 ? _mm256_castsi256_si128(half)
                                                : _mm256_extracti128_si256(half, 1));
    }
}

INLINE vint vint_swap_lanes(vint x, size_t distance) {
    return (vint)_mm512_permutexvar_epi32((__m512i)(vint_lane_numbers() ^ (int32_t)distance),
                                          (__m512i)x);
}

/* For indices in 16-bit lanes: the table's pair of entries that holds each one's. */
INLINE __m512i look_up_pairs(const uint8_t table[256], __m512i pair_numbers, __mmask32 is_upper) {
    const __m512i lower = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pair_numbers,
                                                    _mm512_loadu_si512(table + 64));
    const __m512i upper = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pair_numbers,
                                                    _mm512_loadu_si512(table + 192));
    return _mm512_mask_blend_epi16(is_upper, lower, upper);
}

INLINE vbytes vbytes_look_up(const uint8_t table[256], vbytes indices) {
    const __m512i both = (__m512i)indices;
    const __m512i even = look_up_pairs(table, _mm512_srli_epi16(both, 1),
                                       _mm512_test_epi16_mask(both, _mm512_set1_epi16(0x80)));
    const __m512i odd =
        look_up_pairs(table, _mm512_srli_epi16(both, 9), _mm512_movepi16_mask(both));
    const __mmask64 odd_places = UINT64_C(0xAAAAAAAAAAAAAAAA);
    const __m512i firsts = _mm512_mask_blend_epi8(odd_places, even, _mm512_slli_epi16(odd, 8));
    const __m512i seconds = _mm512_mask_blend_epi8(odd_places, _mm512_srli_epi16(even, 8), odd);
    return (vbytes)_mm512_mask_blend_epi8(_mm512_test_epi8_mask(both, _mm512_set1_epi8(1)), firsts,
                                          seconds);
}

typedef vint vgroups;

INLINE vgroups vgroups_load(const void *source) {
    return vint_load(source);
}

INLINE vgroups vgroups_splat(const void *source) {
    return vint_splat_from(source);
}

INLINE vgroups vgroups_load_weights(const void *source) {
    return vint_load(source);
}

INLINE vint vdot(vint sums, vgroups inputs, vgroups weights) {
    /* Given the intrinsic, GCC copies and spills the sums of a large tile. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

INLINE void vgroups_store_bytes(void *target, vbytes bytes) {
    vbytes_store(target, bytes);
}

INLINE void vgroups_zip(const vbytes rows[4], vgroups groups[4]) {
    const __m512i low[2] = {_mm512_unpacklo_epi8((__m512i)rows[0], (__m512i)rows[1]),
                            _mm512_unpacklo_epi8((__m512i)rows[2], (__m512i)rows[3])};
    const __m512i high[2] = {_mm512_unpackhi_epi8((__m512i)rows[0], (__m512i)rows[1]),
                             _mm512_unpackhi_epi8((__m512i)rows[2], (__m512i)rows[3])};
    groups[0] = (vgroups)_mm512_unpacklo_epi16(low[0], low[1]);
    groups[1] = (vgroups)_mm512_unpackhi_epi16(low[0], low[1]);
    groups[2] = (vgroups)_mm512_unpacklo_epi16(high[0], high[1]);
    groups[3] = (vgroups)_mm512_unpackhi_epi16(high[0], high[1]);
}

INLINE void vgroups_store_interleaved(void *target, const vbytes *rows) {
    vbytes dealt[4];
    UNROLLED for (size_t row = 0; row < 4; row++) {
        dealt[row] = vbytes_deal(rows[row]);
    }
    vgroups groups[4];
    vgroups_zip(dealt, groups);
    UNROLLED for (size_t index = 0; index < 4; index++) {
        vint_store((vgroups *)target + index, groups[index]);
    }
}

#if defined(__AVX512BF16__)

#define REDUCED_TYPE ULNA_BFLOAT16

/* The three operations of reduced/products.c. This one stores the lanes as 16-bit floats. */
INLINE void vfloat_store_reduced(void *target, vfloat values) {
    _mm256_storeu_si256(target, (__m256i)_mm512_cvtneps_pbh(values));
}

/* Each lane holds both operands' own, as 16-bit floats. */
INLINE vfloat vpairs_of(vfloat first, vfloat second) {
    const vint lanes = vint_lane_numbers();
    return (vfloat)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16),
                                            (__m512i)_mm512_cvtne2ps_pbh(second, first));
}

INLINE vfloat vpairs_dot(vfloat inputs, vfloat weights, vfloat sums) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

#endif

#endif
