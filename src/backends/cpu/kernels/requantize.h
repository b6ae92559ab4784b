/* Turning integer sums into bytes, which matrix and depthwise kernels share. */
#ifndef ULNA_KERNELS_REQUANTIZE_H
#define ULNA_KERNELS_REQUANTIZE_H

#include "vector.h"

/* Four vectors of sums give a vector of int8, which is not yet bounded. */
INLINE vbytes requantize(const ulna_integer_epilogue *epilogue, const vint sums[4],
                         const vfloat scales[4]) {
    vint steps[4];
    UNROLLED for (size_t index = 0; index < 4; index++) {
        steps[index] = vint_from_nearest(vfloat_from_int(sums[index]) * scales[index]);
    }
    return vbytes_narrow(steps, epilogue->zero_point);
}

/* Converters mostly fold a clamp into the output's scale, which leaves nothing to do. */
INLINE bool needs_bounding(const ulna_integer_epilogue *epilogue) {
    return (epilogue->lowest != INT8_MIN) | (epilogue->highest != INT8_MAX) | (epilogue->flip != 0);
}

INLINE vbytes bound(const ulna_integer_epilogue *epilogue, vbytes bytes) {
    return vbytes_clamp(bytes, (int8_t)epilogue->lowest, (int8_t)epilogue->highest) ^
           epilogue->flip;
}

#endif
