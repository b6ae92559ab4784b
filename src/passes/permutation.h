/* The algebra of transposes, for the rules that move them. */
#ifndef ULNA_PASSES_PERMUTATION_H
#define ULNA_PASSES_PERMUTATION_H

#include "passes/patterns.h"

/* A result's axis i is its source's axis `axes[i]`. */
typedef struct ulna_permutation {
    int32_t rank;
    int64_t axes[ULNA_MAX_RANK];
} ulna_permutation;

/* The source of a value that a TRANSPOSE makes by a constant permutation; else null. */
ulna_value *ulna_match_transpose(const ulna_value *value, ulna_permutation *permutation);

/* A factor of the element count that lies within one axis on each side of a reshape. */
typedef struct ulna_factor {
    int64_t size; /* more than 1 */
    int32_t source_axis;
    int32_t source_place; /* among the factors, before the transpose */
    int32_t result_axis;
} ulna_factor;

typedef struct ulna_factors {
    int32_t count;
    ulna_factor list[ULNA_MAX_RANK]; /* in the result's order */
} ulna_factors;

/* The source of a value that is made by a transpose and then by its one reader, a reshape that only
 * splits and joins known axes; else null. */
ulna_value *ulna_match_factors(const ulna_value *value, ulna_factors *factors);

bool ulna_same_permutation(const ulna_permutation *a, const ulna_permutation *b);
ulna_permutation ulna_identity_permutation(int32_t rank);
ulna_permutation ulna_inverse_permutation(const ulna_permutation *permutation);

/* Whether only axes of size 1 change their order, so that no byte moves. */
bool ulna_moves_nothing(const ulna_permutation *permutation, const ulna_shape *source);

/* A constant list of the permutation's axes. */
ulna_value *ulna_emit_axes(ulna_rewriter *rewriter, const ulna_permutation *permutation);

ulna_value *ulna_emit_permuted(ulna_rewriter *rewriter, ulna_value *x,
                               const ulna_permutation *permutation);

/* The same by views alone, where the permutation moves nothing. */
ulna_value *ulna_emit_permuted_view(ulna_rewriter *rewriter, ulna_value *x,
                                    const ulna_permutation *permutation);

/* The value that has these factors, with its axes permuted by `order` to give `shape`: the source
 * is split into the factors, which one transpose moves, and joined again. */
ulna_value *ulna_emit_factors(ulna_rewriter *rewriter, ulna_value *source,
                              const ulna_factors *factors, const ulna_permutation *order,
                              const ulna_shape *shape);

#endif
