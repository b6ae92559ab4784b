/* Interpolation filters, and blending by their taps. */
#include "ops/taps.h"

#include <math.h>

static double reach_of(const ulna_filter *filter) {
    return (filter->interpolation == ULNA_INTERPOLATE_CUBIC ? 2 : 1) / filter->scale;
}

size_t ulna_most_taps(const ulna_filter *filter) {
    return 2 * (size_t)ceil(reach_of(filter));
}

/* Keys's cubic, or the triangle. */
static double weigh(const ulna_filter *filter, double distance) {
    const double x = fabs(distance) * filter->scale;
    const double a = filter->cubic_coefficient;
    if (filter->interpolation != ULNA_INTERPOLATE_CUBIC) {
        return fmax(1 - x, 0);
    }
    if (x < 1) {
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    }
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

size_t ulna_filter_taps(const ulna_filter *filter, double position, ulna_tap *taps) {
    const int64_t half = (int64_t)ulna_most_taps(filter) / 2;
    const int64_t below = (int64_t)floor(position);
    size_t count = 0;
    for (int64_t place = below - half + 1; place <= below + half; place++) {
        const double weight = weigh(filter, (double)place - position);
        if (weight != 0) {
            taps[count++] = (ulna_tap){place, weight};
        }
    }
    return count;
}

double ulna_blend(const ulna_tensor *x, size_t first, const ulna_axis_taps *axes, size_t count) {
    if (count == 0) {
        return ulna_tensor_get(x, first);
    }
    double sum = 0;
    for (const ulna_tap *tap = axes->taps; tap < axes->taps + axes->count; tap++) {
        sum += tap->weight *
               ulna_blend(x, first + (size_t)tap->place * axes->stride, axes + 1, count - 1);
    }
    return sum;
}
