/* Turning integer sums into bytes, which matrix and depthwise kernels share. */
#ifndef ULNA_KERNELS_REQUANTIZE_H
#define ULNA_KERNELS_REQUANTIZE_H

#include "vector.h"

/* What an epilogue asks for beyond scaling, as flags that a loop can test quickly. */
typedef struct byte_finish {
    bool is_rectified; /* uint8 from a zero point of 0, which a saturating pack gives as it is */
    bool clamps;       /* converters mostly fold a clamp into the output's scale */
    bool flips;
} byte_finish;

INLINE byte_finish byte_finish_of(const ulna_integer_epilogue *epilogue) {
    byte_finish finish = {.clamps =
                              (epilogue->lowest != INT8_MIN) | (epilogue->highest != INT8_MAX),
                          .flips = epilogue->flip != 0};
#if defined(VECTORS_ARE_DEALT)
    finish.is_rectified = finish.flips & !finish.clamps & (epilogue->zero_point == INT8_MIN);
#endif
    return finish;
}

INLINE vint scale_sums(vint sums, vfloat scales) {
    return vint_from_nearest(vfloat_from_int(sums) * scales);
}

/* Each four vectors of scaled sums give one of bytes. They are in order unless `stay_undealt`. */
INLINE void narrow_steps(const ulna_integer_epilogue *epilogue, byte_finish finish,
                         bool stay_undealt, const vint *steps, size_t count, vbytes *bytes) {
#if defined(VECTORS_ARE_DEALT)
    if (finish.is_rectified) {
        UNROLLED for (size_t index = 0; index < count; index++) {
            const vbytes packed = vbytes_pack_unsigned(steps + 4 * index);
            bytes[index] = stay_undealt ? packed : vbytes_deal(packed);
        }
        return;
    }
    UNROLLED for (size_t index = 0; index < count; index++) {
        const vbytes packed = vbytes_pack(steps + 4 * index, epilogue->zero_point);
        bytes[index] = stay_undealt ? packed : vbytes_deal(packed);
    }
#else
    (void)stay_undealt;
    UNROLLED for (size_t index = 0; index < count; index++) {
        bytes[index] = vbytes_narrow(steps + 4 * index, epilogue->zero_point);
    }
#endif
    if (__builtin_expect(finish.clamps, 0)) {
        UNROLLED for (size_t index = 0; index < count; index++) {
            bytes[index] =
                vbytes_clamp(bytes[index], (int8_t)epilogue->lowest, (int8_t)epilogue->highest);
        }
    }
    if (finish.flips) {
        UNROLLED for (size_t index = 0; index < count; index++) {
            bytes[index] ^= 0x80;
        }
    }
}

#endif
