/* Putting elements in order: keys that compare as their values do, and a heap of them. */
#ifndef ULNA_OPS_RANKING_H
#define ULNA_OPS_RANKING_H

#include "graph/tensor.h"

/* Keys rise with values. The two zeros have one key, and NaN has the highest. */
uint64_t ulna_real_key(double value);
uint64_t ulna_element_key(const ulna_tensor *tensor, size_t index);

typedef struct ulna_ranked {
    uint64_t key;
    size_t index;
} ulna_ranked;

/* Gives the highest key first and, among equals, the lowest index. Taking k of n items costs
 * n + k log n, so nothing is sorted that is not taken. */
typedef struct ulna_heap {
    ulna_ranked *items;
    size_t count;
    /* May be NULL. For indices whose keys are equal: above 0 if `a` goes first, below if `b` does.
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
