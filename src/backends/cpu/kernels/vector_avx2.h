/* The operations of vector_portable.h for AVX2 with FMA and F16C. */
#ifndef ULNA_KERNELS_VECTOR_AVX2_H
#define ULNA_KERNELS_VECTOR_AVX2_H

#include <immintrin.h>

/* The byte multiply, vpmaddubsw, saturates at 16 bits, so exact products need widened inputs. */
enum {
    TILE_SUMS = 12,
    TILE_VECTORS = 2,
    FLOAT_TILE_MOST_VECTORS = 3,
    DOT_DEPTH = 2,
    DOT_INPUTS_ARE_SIGNED = false,
};

#define KEEP_IN_REGISTER(vector) __asm__("" : "+x"(vector))

INLINE vfloat vfloat_load_part(const void *source, size_t count) {
    return _mm256_maskload_ps(source, (__m256i)vint_first_lanes(count));
}

/* In pieces, because a masked store takes some processors dozens of cycles. */
INLINE void vfloat_store_part(void *target, vfloat value, size_t count) {
    float *next = target;
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(next, rest);
        rest = _mm256_extractf128_ps(value, 1);
        next += 4;
    }
    if (count & 2) {
        memcpy(next, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        next += 2;
    }
    if (count & 1) {
        memcpy(next, &rest, sizeof(float));
    }
}

INLINE vfloat vfloat_fma(vfloat a, vfloat b, vfloat c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vfloat vfloat_select(vint mask, vfloat if_set, vfloat if_clear) {
    return _mm256_blendv_ps(if_clear, if_set, (vfloat)mask);
}

INLINE vfloat vfloat_min(vfloat bound, vfloat x) {
    return _mm256_min_ps(bound, x);
}

INLINE vfloat vfloat_max(vfloat bound, vfloat x) {
    return _mm256_max_ps(bound, x);
}

INLINE vfloat vfloat_at_least(vfloat bound, vfloat x) {
    return _mm256_max_ps(x, bound);
}

INLINE vfloat vfloat_sqrt(vfloat x) {
    return _mm256_sqrt_ps(x);
}

INLINE vfloat vfloat_round(vfloat x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vint vint_from_nearest(vfloat x) {
    return (vint)_mm256_cvtps_epi32(x);
}

INLINE vint vint_load_int8(const void *source) {
    return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(source));
}

INLINE vint vint_load_uint8(const void *source) {
    return (vint)_mm256_cvtepu8_epi32(_mm_loadu_si64(source));
}

INLINE vint vint_load_int16(const void *source) {
    return (vint)_mm256_cvtepi16_epi32(_mm_loadu_si128(source));
}

INLINE void vint_store_int16(void *target, vint values) {
    _mm_storeu_si128(target, _mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                                             _mm256_extracti128_si256((__m256i)values, 1)));
}

INLINE vint vint_multiply_q31(vint x, int32_t fraction) {
    const __m256i factor = _mm256_set1_epi32(fraction);
    const __m256i even = _mm256_mul_epi32((__m256i)x, factor) + (1 << 30);
    const __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64((__m256i)x, 32), factor) + (1 << 30);
    return (vint)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_slli_epi64(odd, 1), 0xAA);
}

INLINE vfloat vfloat_load_float16(const void *source) {
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}

INLINE void vfloat_store_float16(uint16_t *target, vfloat values) {
    _mm_storeu_si128((void *)target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vint vint_min(vint a, vint b) {
    return (vint)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE vint vint_max(vint a, vint b) {
    return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

/* Packing works within each 128-bit half, and dealing puts its result in order. */
#define VECTORS_ARE_DEALT

INLINE vbytes vbytes_deal(vbytes bytes) {
    return (vbytes)_mm256_permutevar8x32_epi32((__m256i)bytes,
                                               _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE vbytes vbytes_pack(const vint values[4], int32_t zero_point) {
    const __m256i zero = _mm256_set1_epi16((int16_t)zero_point);
    const __m256i low = _mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]);
    const __m256i high = _mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]);
    return (vbytes)_mm256_packs_epi16(_mm256_adds_epi16(low, zero), _mm256_adds_epi16(high, zero));
}

INLINE vbytes vbytes_pack_unsigned(const vint values[4]) {
    return (vbytes)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]),
                                       _mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]));
}

INLINE vbytes vbytes_clamp(vbytes bytes, int8_t lowest, int8_t highest) {
    return (vbytes)_mm256_min_epi8(_mm256_max_epi8((__m256i)bytes, _mm256_set1_epi8(lowest)),
                                   _mm256_set1_epi8(highest));
}

INLINE void vbytes_store_quarters(void *target, vbytes bytes, size_t first, size_t count) {
    const __m128i half = first < 2 ? _mm256_castsi256_si128((__m256i)bytes)
                                   : _mm256_extracti128_si256((__m256i)bytes, 1);
    const int64_t quarter = half[first % 2];
    if (count == 4) {
        vbytes_store(target, bytes);
    } else if (count == 2) {
        _mm_storeu_si128(target, half);
    } else {
        memcpy(target, &quarter, sizeof quarter);
    }
}

INLINE vint vint_swap_lanes(vint x, size_t distance) {
    if (distance == 4) {
        return (vint)_mm256_permute2x128_si256((__m256i)x, (__m256i)x, 1);
    }
    return (vint)(distance == 2 ? _mm256_shuffle_epi32((__m256i)x, _MM_SHUFFLE(1, 0, 3, 2))
                                : _mm256_shuffle_epi32((__m256i)x, _MM_SHUFFLE(2, 3, 0, 1)));
}

/* A shuffle looks up 16 entries, or gives 0 where the index's top bit is set. */
INLINE __m256i look_up_sixteen(const uint8_t *entries, __m256i indices) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)entries)),
                               indices);
}

INLINE vbytes vbytes_look_up(const uint8_t table[256], vbytes indices) {
    __m256i found[8];
    UNROLLED for (size_t part = 0; part < 8; part++) {
        found[part] = look_up_sixteen(table + 16 * part, (__m256i)indices) |
                      look_up_sixteen(table + 128 + 16 * part, (__m256i)(indices ^ 0x80));
    }
    /* Bits 6, 5 and 4 each halve the candidates. */
    UNROLLED for (int bit = 1; bit <= 3; bit++) {
        const __m256i takes_upper = _mm256_slli_epi16((__m256i)indices, bit);
        const int half = 8 >> bit;
        UNROLLED for (int part = 0; part < half; part++) {
            found[part] = _mm256_blendv_epi8(found[part], found[part + half], takes_upper);
        }
    }
    return (vbytes)found[0];
}

typedef vint vgroups;

INLINE vgroups vgroups_load(const void *source) {
    return vint_load(source);
}

INLINE vgroups vgroups_splat(const void *source) {
    return vint_splat_from(source);
}

INLINE vgroups vgroups_load_weights(const void *source) {
    return (vint)_mm256_cvtepi8_epi16(_mm_loadu_si128(source));
}

INLINE vint vdot(vint sums, vgroups inputs, vgroups weights) {
    sums += (vint)_mm256_madd_epi16((__m256i)inputs, (__m256i)weights);
    /* Compilers otherwise gather the products first, and spill them. */
    KEEP_IN_REGISTER(sums);
    return sums;
}

INLINE void vgroups_store_bytes(void *target, vbytes bytes) {
    __m256i *next = target;
    _mm256_storeu_si256(next, _mm256_cvtepu8_epi16(_mm256_castsi256_si128((__m256i)bytes)));
    _mm256_storeu_si256(next + 1,
                        _mm256_cvtepu8_epi16(_mm256_extracti128_si256((__m256i)bytes, 1)));
}

INLINE void vgroups_store_interleaved(void *target, const vbytes *rows) {
    /* Unpacking works within each 128-bit half, so the bytes are first dealt to the halves. */
    const __m256i deal = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    const __m256i first = _mm256_permutevar8x32_epi32((__m256i)rows[0], deal);
    const __m256i second = _mm256_permutevar8x32_epi32((__m256i)rows[1], deal);
    const __m256i low = _mm256_unpacklo_epi8(first, second);
    const __m256i high = _mm256_unpackhi_epi8(first, second);
    const __m256i zero = _mm256_setzero_si256();
    __m256i *next = target;
    _mm256_storeu_si256(next, _mm256_unpacklo_epi8(low, zero));
    _mm256_storeu_si256(next + 1, _mm256_unpackhi_epi8(low, zero));
    _mm256_storeu_si256(next + 2, _mm256_unpacklo_epi8(high, zero));
    _mm256_storeu_si256(next + 3, _mm256_unpackhi_epi8(high, zero));
}

/* Here reduced/products.c multiplies pairs of int16, and its sums are int32 in a float's place. */
#define REDUCED_TYPE ULNA_INT16

INLINE void vfloat_store_reduced(void *target, vfloat values) {
    vint_store_int16(target, vint_from_nearest(values));
}

INLINE vfloat vpairs_of(vfloat first, vfloat second) {
    return (vfloat)((vint_from_nearest(first) & UINT16_MAX) |
                    (vint)((vuint)vint_from_nearest(second) << 16));
}

INLINE vfloat vpairs_dot(vfloat inputs, vfloat weights, vfloat sums) {
    return (vfloat)vdot((vint)sums, (vgroups)inputs, (vgroups)weights);
}

#endif
