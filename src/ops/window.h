/* The geometry of a window sliding over an image, for convolutions and pools. */
#ifndef ULNA_OPS_WINDOW_H
#define ULNA_OPS_WINDOW_H

#include "ops/primitive.h"

/* Output place o with tap k meets input place o * stride + k * dilation - before. In a transposed
 * convolution the input and output swap roles in that sum. */
typedef struct ulna_window_axis {
    int64_t input;
    int64_t output;
    int64_t size;
    int64_t stride;
    int64_t dilation;
    int64_t before;
    int64_t after; /* as stated or implied; the last window may stop short of it, or pass it */
} ulna_window_axis;

enum { ULNA_DEPTH, ULNA_HEIGHT, ULNA_WIDTH };

/* An image with fewer than three spatial axes lacks the outer ones, which have one place. */
typedef struct ulna_geometry {
    int64_t batches;
    int64_t input_channels;
    int64_t output_channels;
    int64_t groups; /* a pool has one for each channel */
    ulna_window_axis axes[ULNA_MAX_SPATIAL_RANK];
} ulna_geometry;

/* Of a fully known CONVOLUTION, TRANSPOSED_CONVOLUTION or POOL. */
ulna_geometry ulna_node_geometry(const ulna_node *node);

#endif
