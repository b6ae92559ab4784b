/* What pools and reductions share: which tensors fold as integers. */
#ifndef ULNA_BACKENDS_CPU_FOLDS_H
#define ULNA_BACKENDS_CPU_FOLDS_H

#include "backends/cpu/chain.h"
#include "ops/reduce.h"

/* Whether the stored integers can be folded as they are, `terms` at a time, in 32 bits. */
static inline bool ulna_folds_as_integers(ulna_fold_function function, const ulna_tensor *x,
                                          const ulna_tensor *y, size_t terms) {
    const bool has_kernel = x->type == ULNA_INT8 || x->type == ULNA_UINT8 || x->type == ULNA_INT16;
    if (function == ULNA_FOLD_SUM) {
        return has_kernel && ulna_sums_exactly(x, y) &&
               terms <= (size_t)INT32_MAX >> ulna_traits(x->type)->bits;
    }
    return has_kernel && x->quantization.count <= 1 &&
           (function == ULNA_FOLD_MINIMUM || function == ULNA_FOLD_MAXIMUM);
}

/* Whether either way gives the result that the reference defines. */
static inline bool ulna_can_fold(ulna_fold_function function, const ulna_tensor *x,
                                 const ulna_tensor *y, size_t terms) {
    const bool must_be_exact =
        ulna_is_plain_integer(x) || (function == ULNA_FOLD_SUM && ulna_sums_exactly(x, y));
    const bool can_store = ulna_type_size(y->type) > 0 && y->type != ULNA_FLOAT64;
    return can_store && (ulna_folds_as_integers(function, x, y, terms)
                             ? !ulna_is_plain_integer(y) || ulna_same_encoding(x, y)
                             : ulna_is_exact_in_float(x) && !must_be_exact);
}

/* The output's encoding with a scale of 1, for values that are counts of its steps already. */
static inline ulna_tensor ulna_in_steps(const ulna_tensor *tensor) {
    static const float ONE = 1;
    ulna_tensor steps = *tensor;
    steps.quantization.scales = &ONE;
    return steps;
}

#endif
