/* Interpolation as weighted taps along each axis, for resizing and sampling. */
#ifndef ULNA_OPS_TAPS_H
#define ULNA_OPS_TAPS_H

#include "ops/primitive.h"

typedef struct ulna_tap {
    int64_t place;
    double weight;
} ulna_tap;

/* A linear or cubic filter. `scale`, at most 1, widens it. */
typedef struct ulna_filter {
    ulna_interpolation interpolation;
    double cubic_coefficient;
    double scale;
} ulna_filter;

size_t ulna_most_taps(const ulna_filter *filter);

/* The taps that have any weight for a sample at `position`, wherever they fall. Gives their count.
 */
size_t ulna_filter_taps(const ulna_filter *filter, double position, ulna_tap *taps);

typedef struct ulna_axis_taps {
    const ulna_tap *taps;
    size_t count;
    size_t stride; /* of the tensor along this axis */
} ulna_axis_taps;

/* The weighted sum over every combination of one tap from each axis, from x's element `first`. */
double ulna_blend(const ulna_tensor *x, size_t first, const ulna_axis_taps *axes, size_t count);

/* One axis of a fully known RESIZE. */
typedef struct ulna_resize_axis {
    const ulna_resize_attributes *resize;
    int64_t input;
    int64_t output;
    double extent; /* input * scale, which `output` rounds */
    ulna_filter filter;
    size_t most_taps;
} ulna_resize_axis;

ulna_resize_axis ulna_resize_axis_of(const ulna_node *node, int32_t axis);

/* The taps of an output place: at least one, all within the input, in rising order of place (a
 * place may repeat), with weights that sum to 1. Gives their count. */
size_t ulna_resize_taps(const ulna_resize_axis *axis, int64_t place, ulna_tap *taps);

#endif
