/* How the dense method lays out a part's weights. */
#ifndef ULNA_BACKENDS_CPU_DENSE_H
#define ULNA_BACKENDS_CPU_DENSE_H

#include "backends/cpu/products/part.h"

typedef struct ulna_dense_layout {
    ulna_panel_shape panels;
    size_t group_depth;    /* weights a step */
    size_t step_size;      /* bytes a step, for one channel */
    size_t depth;          /* input channels of a group */
    size_t taps_a_segment; /* a whole row of the window where its inputs are contiguous, or 1 */
    size_t segments;
    size_t steps;
    /* Constant int4 weights stay two to a byte, and are unpacked a panel at a time as they are
     * used. */
    bool has_nibbles;
} ulna_dense_layout;

ulna_dense_layout ulna_dense_layout_of(const ulna_part *part);

/* The bytes that so many channels' weights take, unpacked. */
static inline size_t ulna_dense_size(const ulna_dense_layout *layout, size_t channels) {
    return channels * layout->segments * layout->steps * layout->step_size;
}

void ulna_pack_dense(const ulna_part *part, const ulna_packed_group *group);
void ulna_pack_narrow(const ulna_part *part, const ulna_packed_group *group);

#endif
