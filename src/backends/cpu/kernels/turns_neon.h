/* One turn of a tile's inner loop on Neon, for the operands that it multiplies by a lane.
 *
 * Neon multiplies by one lane of a register for nothing. So a turn loads several steps of each row
 * at once, and streams the weights past those. That takes every register, and a Cortex-A55 issues
 * in order. So the instructions are held in the order written here, where each load comes well
 * before its use, and no two are neighbours that would merge into a slower pair.
 */
#ifndef ULNA_KERNELS_TURNS_NEON_H
#define ULNA_KERNELS_TURNS_NEON_H

#include "tile_state.h"

enum {
#if defined(__ARM_FEATURE_DOTPROD)
    HAS_DOT_PRODUCT = true,
#else
    HAS_DOT_PRODUCT = false,
#endif
    LOAD_CYCLES = 4,
    MOST_TURN_WEIGHTS = LANES * WIDE_VECTORS,
};

INLINE vint in_order(vint value) {
    KEEP_ORDER(value);
    return value;
}

/* Being volatile, it stays in its place, and is not merged with its neighbour. */
INLINE vint load_in_order(const void *source) {
    typedef vint any_vector __attribute__((aligned(1), may_alias));
    return *(const volatile any_vector *)source;
}

INLINE vint vint_load_low_half(const void *source) {
    return (vint)vcombine_u8(vld1_u8(source), vdup_n_u8(0));
}

/* These multiply half a step at a time, for two vectors of channels. */
INLINE bool goes_by_halves(ulna_type type) {
    return type == ULNA_FLOAT16 || (type == ULNA_INT8 && !HAS_DOT_PRODUCT);
}

/* The registers across a tile that one lane, or one pair of steps, is multiplied by. */
INLINE size_t columns_of(ulna_type type, size_t vectors) {
    return goes_by_halves(type) ? ulna_divide_up(vectors, 2) : vectors;
}

/* A turn's weights are numbered in the order in which they lie. */
INLINE vint load_whole_weights(const tile_state *tile, size_t vectors, size_t number) {
    return load_in_order(tile_weights(tile, VECTOR_BYTES, vectors, number % vectors) +
                         number / vectors * tile_panel_vectors(vectors) * VECTOR_BYTES);
}

INLINE vint load_weights(ulna_type type, const tile_state *tile, size_t vectors, size_t number) {
    if (!goes_by_halves(type)) {
        return load_whole_weights(tile, vectors, number);
    }
    const size_t half_size = VECTOR_BYTES / 2;
    const size_t index = number % columns_of(type, vectors) * 2;
    const uint8_t *source =
        tile_weights(tile, half_size, vectors, index) +
        number / columns_of(type, vectors) * tile_panel_vectors(vectors) * half_size;
    return index + 1 < vectors ? load_in_order(source) : in_order(vint_load_low_half(source));
}

INLINE vint load_inputs(const tile_state *tile, size_t row, size_t steps) {
    return load_lanes(tile->input + tile->offsets[row], steps);
}

/* Takes one step, or a vector of them. The sums have a register for each row and column. */
INLINE void multiply_by_lanes(ulna_type type, const tile_state *tile, size_t steps, size_t rows,
                              size_t vectors, vint *sums) {
    const size_t columns = columns_of(type, vectors);
    const size_t count = (goes_by_halves(type) ? 2 * steps : steps) * columns;
    const size_t lead = ulna_min_size(ulna_max_size(LOAD_CYCLES / rows, 1), count);
    const size_t early_rows = ulna_min_size(rows, LOAD_CYCLES - 1);
    vint inputs[TALLEST_TILE];
    vint weights[MOST_TURN_WEIGHTS];
    make_room_for_lanes(type, rows);
    UNROLLED for (size_t index = 0; index < LOAD_CYCLES; index++) {
        if (index < early_rows) {
            inputs[index] = load_inputs(tile, index, steps);
        }
        if (index < lead) {
            weights[index] = load_weights(type, tile, vectors, index);
        }
    }
    UNROLLED for (size_t number = 0; number < count; number++) {
        UNROLLED for (size_t row = 0; row < rows; row++) {
            vint *sum = &sums[row * columns + number % columns];
            *sum = multiply_lane(type, *sum, weights[number], inputs[row], number / columns);
            if (number == 0 && row + early_rows < rows) {
                inputs[row + early_rows] = load_inputs(tile, row + early_rows, steps);
            }
            if (row == 0 && number + lead < count) {
                weights[number + lead] = load_weights(type, tile, vectors, number + lead);
            }
        }
    }
}

#endif
