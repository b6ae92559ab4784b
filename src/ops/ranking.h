/* Putting elements in order: keys that compare as their values do, and a heap of them. */
#ifndef ULNA_OPS_RANKING_H
#define ULNA_OPS_RANKING_H

#include <math.h>
#include <string.h>

#include "graph/elements.h"

#define ULNA_KEY_SIGN (UINT64_C(1) << 63)

/* Keys rise with values. The two zeros have one key, and NaN has the highest. */
static inline uint64_t ulna_real_key(double value) {
    if (isnan(value)) {
        return UINT64_MAX;
    }
    uint64_t bits = 0;
    value += 0; /* turns -0 into 0 */
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (ULNA_KEY_SIGN | (uint64_t)((int64_t)bits >> 63));
}

static inline uint64_t ulna_element_key(const ulna_tensor *tensor, size_t index) {
    if (tensor->type == ULNA_FLOAT32) {
        return ulna_real_key(((const float *)tensor->data)[index]);
    }
    if (ulna_is_float(tensor) || tensor->quantization.count > 1) {
        return ulna_real_key(ulna_tensor_get(tensor, index));
    }
    return (uint64_t)ulna_get_integer(tensor, index) ^
           (tensor->type == ULNA_UINT64 ? 0 : ULNA_KEY_SIGN);
}

typedef struct ulna_ranked {
    uint64_t key;
    size_t index;
} ulna_ranked;

/* Gives the highest key first and, among equals, the lowest index. Taking k of n items costs
 * n + k log n, so nothing is sorted that is not taken. */
typedef struct ulna_heap {
    ulna_ranked *items;
    size_t count;
    /* May be null. For indices whose keys are equal: above 0 if `a` goes first, below if `b` does.
     */
    int (*break_tie)(const void *user, size_t a, size_t b);
    const void *user;
} ulna_heap;

/* Arranges items that were stored in any order. */
void ulna_heap_arrange(ulna_heap *heap);
ulna_ranked ulna_heap_take(ulna_heap *heap);

/* Gives the first item a lower key. */
void ulna_heap_demote(ulna_heap *heap, uint64_t key);

#endif
