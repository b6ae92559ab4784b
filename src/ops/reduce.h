/* What every back end's reductions and average pools share. */
#ifndef ULNA_OPS_REDUCE_H
#define ULNA_OPS_REDUCE_H

#include "ops/primitive.h"

/* A bit for each axis that a fully known REDUCE runs over. */
uint32_t ulna_reduced_axes(const ulna_node *node);

/* Where x and y each have one scale, a sum or a mean adds (q - zero) exactly in integers, and gives
 * ulna_round_and_clamp((float)sum * ulna_sum_scale). A sum's divisor is 1. */
static inline bool ulna_sums_exactly(const ulna_tensor *x, const ulna_tensor *y) {
    return x->quantization.count == 1 && y->quantization.count == 1 &&
           ulna_traits(x->type)->bits <= 16;
}

float ulna_sum_scale(const ulna_tensor *x, const ulna_tensor *y, int64_t divisor);

/* Stores such a result. */
void ulna_store_sum(const ulna_tensor *y, size_t index, int64_t sum, float scale);

#endif
