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

/* Checks the window of such a node, and sets its output's shape but for the channels. */
ulna_status ulna_infer_window(const ulna_node *node, ulna_error *error);

/* From `first` up to, but not including, `end`, which is never below it. */
typedef struct ulna_tap_range {
    int64_t first;
    int64_t end;
} ulna_tap_range;

/* The taps of one output place that meet the input. Not for a transposed convolution. */
ulna_tap_range ulna_window_taps(const ulna_window_axis *axis, int64_t place);

/* One axis's factor of a pool's divisor. A window with no tap on the input gives real 0. */
int64_t ulna_pool_divisor(const ulna_window_axis *axis, int64_t place, bool counts_padding);

/* The batch and the place along each axis of an output pixel, counted over the whole output. */
typedef struct ulna_pixel {
    int64_t batch;
    int64_t places[ULNA_MAX_SPATIAL_RANK];
} ulna_pixel;

ulna_pixel ulna_output_pixel(const ulna_geometry *geometry, size_t index);

/* The index of an input pixel's first channel. */
size_t ulna_input_offset(const ulna_geometry *geometry, const ulna_pixel *pixel);

#endif
