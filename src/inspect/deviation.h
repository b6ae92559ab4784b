/* Measuring one tensor against another, and judging the result by docs/numerics.md. */
#ifndef ULNA_INSPECT_DEVIATION_H
#define ULNA_INSPECT_DEVIATION_H

#include <ulna/compare.h>

typedef struct ulna_bound {
    double relative; /* for floats */
    double steps;    /* for integers */
} ulna_bound;

/* The baseline has the tensor's encoding and size. */
ulna_deviation ulna_measure_deviation(const ulna_tensor *tensor, const void *baseline,
                                      ulna_bound bound);

size_t ulna_count_nans(const ulna_tensor *tensor);

#endif
