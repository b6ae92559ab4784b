/* Turning a few planes into pixels and back, with Neon's interleaving loads and stores. */
#ifndef ULNA_KERNELS_PLANES_NEON_H
#define ULNA_KERNELS_PLANES_NEON_H

#include "vector.h"

/* Moves one vector of each plane. The intrinsics have a name for each shape. */
#define REGROUP(bits, lanes, planes)                                                               \
    INLINE void regroup_##planes##_of_##bits(bool makes_pixels, const uint8_t *source,             \
                                             uint8_t *target, ptrdiff_t plane_stride) {            \
        uint##bits##x##lanes##x##planes##_t vectors;                                               \
        if (makes_pixels) {                                                                        \
            UNROLLED for (int plane = 0; plane < (planes); plane++) {                              \
                vectors.val[plane] =                                                               \
                    (uint##bits##x##lanes##_t)vbytes_load(source + plane * plane_stride);          \
            }                                                                                      \
            vst##planes##q_u##bits((void *)target, vectors);                                       \
        } else {                                                                                   \
            vectors = vld##planes##q_u##bits((const void *)source);                                \
            UNROLLED for (int plane = 0; plane < (planes); plane++) {                              \
                vbytes_store(target + plane * plane_stride, (vbytes)vectors.val[plane]);           \
            }                                                                                      \
        }                                                                                          \
    }

/* clang-format off */
#define FOR_SHAPES(X) \
    X(8, 16, 2) X(8, 16, 3) X(8, 16, 4) X(16, 8, 2) X(16, 8, 3) X(16, 8, 4) \
    X(32, 4, 2) X(32, 4, 3) X(32, 4, 4)
/* clang-format on */

FOR_SHAPES(REGROUP)

typedef void (*regroup_function)(bool makes_pixels, const uint8_t *source, uint8_t *target,
                                 ptrdiff_t plane_stride);

/* The last vector may overlap the one before. */
INLINE bool try_regrouping(regroup_function regroup, size_t size, size_t planes, ulna_runs rows) {
    const ptrdiff_t pixel_size = (ptrdiff_t)(planes * size);
    const uint8_t *source = rows.source;
    uint8_t *target = rows.target;
    if (rows.count == planes && rows.target_stride == pixel_size &&
        rows.size * size >= VECTOR_BYTES) {
        const size_t last = rows.size * size - VECTOR_BYTES;
        for (size_t done = 0; done < last; done += VECTOR_BYTES) {
            regroup(true, source + done, target + done * planes, rows.source_stride);
        }
        regroup(true, source + last, target + last * planes, rows.source_stride);
        return true;
    }
    if (rows.size == planes && rows.source_stride == pixel_size &&
        rows.count * size >= VECTOR_BYTES) {
        const size_t last = rows.count * size - VECTOR_BYTES;
        for (size_t done = 0; done < last; done += VECTOR_BYTES) {
            regroup(false, source + done * planes, target + done, rows.target_stride);
        }
        regroup(false, source + last * planes, target + last, rows.target_stride);
        return true;
    }
    return false;
}

#define TRY_SHAPE(bits, lanes, planes)                                                             \
    if (element_size == (bits) / 8 &&                                                              \
        try_regrouping(regroup_##planes##_of_##bits, (bits) / 8, planes, *rows)) {                 \
        return true;                                                                               \
    }

/* Transposes, unless neither side is of pixels with two to four elements. */
INLINE bool transpose_planes(const ulna_runs *rows, size_t element_size) {
    FOR_SHAPES(TRY_SHAPE)
    return false;
}

#endif
