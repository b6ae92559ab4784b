/* The float epilogue, which matrix and depthwise kernels share. */
#ifndef ULNA_KERNELS_EPILOGUE_H
#define ULNA_KERNELS_EPILOGUE_H

#include <math.h>

#include "vector.h"

/* Applies the slope and the clamp to some pixels' sums, which each cover `vectors` from `channel`.
 */
INLINE void activate(const ulna_float_epilogue *epilogue, size_t channel, size_t pixels,
                     size_t vectors, vfloat *sums) {
    if (epilogue->slopes != nullptr) {
        UNROLLED for (size_t index = 0; index < pixels * vectors; index++) {
            sums[index] = apply_slope(
                sums[index], vfloat_load(epilogue->slopes + channel + index % vectors * LANES));
        }
    }
    if (epilogue->lowest > -INFINITY) {
        UNROLLED for (size_t index = 0; index < pixels * vectors; index++) {
            sums[index] = vfloat_max(vfloat_splat(epilogue->lowest), sums[index]);
        }
    }
    if (epilogue->highest < INFINITY) {
        UNROLLED for (size_t index = 0; index < pixels * vectors; index++) {
            sums[index] = vfloat_min(vfloat_splat(epilogue->highest), sums[index]);
        }
    }
}

/* Evenly spaced pixels of the output, of which the first `count` exist, at one vector of channels.
 */
typedef struct pixel_run {
    float *output;
    const float *residual;
    size_t offset; /* in both, like the stride in floats */
    size_t stride;
    size_t count;
    size_t channel;
    size_t channels;
} pixel_run;

/* Finishes and stores sums that already hold their bias. */
INLINE void finish_pixels(const ulna_float_epilogue *epilogue, pixel_run run, size_t pixels,
                          vfloat *sums) {
    if (run.residual != nullptr) {
        size_t offset = run.offset;
        UNROLLED for (size_t pixel = 0; pixel < pixels; pixel++) {
            if (pixel < run.count) {
                sums[pixel] += vfloat_load_upto(run.residual + offset, run.channels);
            }
            offset += run.stride;
            KEEP_AS_IS(offset);
        }
    }
    activate(epilogue, run.channel, pixels, 1, sums);
    UNROLLED for (size_t pixel = 0; pixel < pixels; pixel++) {
        if (pixel < run.count) {
            vfloat_store_upto(run.output + run.offset, sums[pixel], run.channels);
        }
        run.offset += run.stride;
        KEEP_AS_IS(run.offset);
    }
}

#endif
