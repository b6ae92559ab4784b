/* Measuring one tensor against another. */
#include "inspect/deviation.h"

#include <math.h>
#include <string.h>

#include "graph/tensor.h"

/* What each element may err by on top of the relative bound, since some tensors are all but zero.
 */
static const double ABSOLUTE_BOUND = 1e-6;

size_t ulna_count_nans(const ulna_tensor *tensor) {
    const size_t count = ulna_is_float(tensor) ? ulna_shape_count(&tensor->shape) : 0;
    size_t nans = 0;
    for (size_t index = 0; index < count; index++) {
        nans += isnan(ulna_tensor_get(tensor, index)) != 0;
    }
    return nans;
}

static double largest_step(ulna_tensor actual, ulna_tensor expected) {
    actual.quantization = expected.quantization = (ulna_quantization){};
    double steps = 1; /* They differ, if only in bits that a double cannot hold. */
    for (size_t index = 0, count = ulna_shape_count(&actual.shape); index < count; index++) {
        steps =
            fmax(steps, fabs(ulna_tensor_get(&actual, index) - ulna_tensor_get(&expected, index)));
    }
    return steps;
}

ulna_deviation ulna_measure_deviation(const ulna_tensor *tensor, const void *baseline,
                                      ulna_bound bound) {
    ulna_deviation result = {.is_measured = true, .nan_count = ulna_count_nans(tensor)};
    if (memcmp(tensor->data, baseline, ulna_tensor_size(tensor)) == 0) {
        return result;
    }
    ulna_tensor expected = *tensor;
    expected.data = (void *)baseline;
    const size_t count = ulna_shape_count(&tensor->shape);
    double error_squares = 0;
    double squares = 0;
    for (size_t index = 0; index < count; index++) {
        const double got = ulna_tensor_get(tensor, index);
        const double wanted = ulna_tensor_get(&expected, index);
        if (isfinite(got) && isfinite(wanted)) {
            error_squares += (got - wanted) * (got - wanted);
            squares += wanted * wanted;
            result.largest = fmax(result.largest, fabs(got - wanted));
        } else if (got != wanted && !(isnan(got) && isnan(wanted))) {
            result.largest = INFINITY;
            result.diverges = true;
        }
    }
    result.relative = error_squares == 0 ? 0 : sqrt(error_squares / squares);
    if (ulna_is_float(tensor)) {
        result.diverges |= sqrt(error_squares) >
                           bound.relative * sqrt(squares) + ABSOLUTE_BOUND * sqrt((double)count);
    } else {
        result.steps = largest_step(*tensor, expected);
        result.diverges = result.steps > bound.steps;
    }
    return result;
}
