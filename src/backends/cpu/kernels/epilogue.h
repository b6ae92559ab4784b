/* The float epilogue, which matrix and depthwise kernels share. */
#ifndef ULNA_KERNELS_EPILOGUE_H
#define ULNA_KERNELS_EPILOGUE_H

#include "vector.h"

INLINE vfloat apply_slope(vfloat x, vfloat slope) {
    return vfloat_select(x > 0, x, x * slope);
}

/* Finishes and stores up to a vector of sums that already hold their bias. */
INLINE void finish_floats(const ulna_float_epilogue *epilogue, size_t channel, vfloat sums,
                          const void *residual, void *output, size_t count) {
    if (residual != NULL) {
        sums += vfloat_load_upto(residual, count);
    }
    if (epilogue->slopes != NULL) {
        sums = apply_slope(sums, vfloat_load(epilogue->slopes + channel));
    }
    sums = vfloat_min(vfloat_splat(epilogue->highest),
                      vfloat_max(vfloat_splat(epilogue->lowest), sums));
    vfloat_store_upto(output, sums, count);
}

#endif
