/* Turning a vector of each of a few planes into pixels and back, with Neon's interleaving loads and
 * stores. */
#ifndef ULNA_KERNELS_PLANES_NEON_H
#define ULNA_KERNELS_PLANES_NEON_H

#include "vector.h"

/* The intrinsics have a name and a type for each shape. */
#define FOR_SHAPE(bits, lanes, count, MOVE)                                                        \
    if (size == (bits) / 8 && planes == (count)) {                                                 \
        typedef uint##bits##x##lanes##_t plane;                                                    \
        uint##bits##x##lanes##x##count##_t vectors;                                                \
        MOVE(count##q_u##bits, count)                                                              \
    }
/* clang-format off */
#define FOR_SHAPES(MOVE) \
    FOR_SHAPE(8, 16, 2, MOVE) FOR_SHAPE(8, 16, 3, MOVE) FOR_SHAPE(8, 16, 4, MOVE) \
    FOR_SHAPE(16, 8, 2, MOVE) FOR_SHAPE(16, 8, 3, MOVE) FOR_SHAPE(16, 8, 4, MOVE) \
    FOR_SHAPE(32, 4, 2, MOVE) FOR_SHAPE(32, 4, 3, MOVE) FOR_SHAPE(32, 4, 4, MOVE)
/* clang-format on */

#define TO_PIXELS(shape, count)                                                                    \
    UNROLLED for (int index = 0; index < (count); index++) {                                       \
        vectors.val[index] = (plane)vbytes_load(source + index * stride);                          \
    }                                                                                              \
    vst##shape(pixels, vectors);

#define TO_PLANES(shape, count)                                                                    \
    vectors = vld##shape(pixels);                                                                  \
    UNROLLED for (int index = 0; index < (count); index++) {                                       \
        const plane values = vectors.val[index];                                                   \
        vbytes_store(target + index * stride, (vbytes)values);                                     \
    }

INLINE void store_as_pixels(size_t size, size_t planes, const uint8_t *source, ptrdiff_t stride,
                            void *pixels){FOR_SHAPES(TO_PIXELS)}

INLINE void store_as_planes(size_t size, size_t planes, const void *pixels, uint8_t *target,
                            ptrdiff_t stride) {
    FOR_SHAPES(TO_PLANES)
}

#endif
